"""Makes calls through the official Python SDK client, and prints what came back as JSON.

Usage: client.py legacy|auto '{"command": [...], "calls": [[TOOL, ARGUMENTS], ...]}'
"""

import asyncio
import json
import sys
from typing import Any

from mcp import Client, StdioServerParameters


async def main(mode: str, job: dict[str, Any]) -> None:
    server = StdioServerParameters(command=job["command"][0], args=job["command"][1:])
    async with Client(server, mode=mode) as client:
        tools = (await client.list_tools()).tools
        results = [await client.call_tool(name, arguments) for name, arguments in job["calls"]]
        report = {"stateless": client.protocol_version >= "2026", "tools": tools, "results": results}
    print(json.dumps(report, default=lambda model: model.model_dump(mode="json", by_alias=True, exclude_none=True)))


asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
