"""A server on the official Python SDK: official.py PORT

/mcp speaks both eras, /legacy only the older one, and /sse only the deprecated HTTP+SSE.
"""

import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("official", log_level="WARNING")


@server.tool()
async def add(a: int, b: int, context: Context) -> int:
    await context.report_progress(1, 2)
    return a + b


@server.resource("motto://today")
def motto() -> str:
    return "Measure twice"


@server.prompt()
def review(code: str) -> str:
    return f"Review {code}"


streamable, deprecated = server.streamable_http_app(), server.sse_app()


async def app(scope, receive, send):
    if scope.get("path") == "/legacy":
        modern = (b"mcp-protocol-version", b"2026-07-28")
        headers = [header for header in scope["headers"] if header != modern]
        scope = {**scope, "path": "/mcp", "headers": headers}
    await (deprecated if scope.get("path") == "/sse" else streamable)(scope, receive, send)


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
