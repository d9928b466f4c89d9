"""A LangChain tool, served by langchain-mcp-adapters. It knows nothing of toolcrib."""

from langchain_core.tools import tool
from langchain_mcp_adapters.tools import to_fastmcp
from mcp.server.fastmcp import FastMCP


@tool
def initials(name: str) -> str:
    """Gives the initials of a name."""
    return "".join(word[0].upper() for word in name.split())


FastMCP("chain", tools=[to_fastmcp(initials)]).run()
