"""FastMCP's proxy on stdio, for the server at the URL that is its argument."""

import asyncio
import sys

from fastmcp import Client
from fastmcp.server import create_proxy


async def main() -> None:
    # With a client that is connected already, all calls share one session.
    async with Client(sys.argv[1]) as client:
        await create_proxy(client).run_async(show_banner=False, log_level="error")


asyncio.run(main())
