"""The official Python SDK client with a user who answers forms and opens folders. Prints what each call led to.

Usage: answering_client.py legacy|auto '{"command": [...], "steps": [{"tool", "arguments", "answer", "root"}, ...]}'
"""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters, types


async def main(mode: str, job: dict[str, Any]) -> None:
    step = job["steps"][0]
    questions: list[str] = []

    async def list_roots(_context: Any) -> types.ListRootsResult:
        return types.ListRootsResult(roots=[types.Root(uri=Path(step["root"]).as_uri())])

    async def elicit(_context: Any, params: Any) -> types.ElicitResult:
        questions.append(params.message)
        if "approve" in params.requested_schema["properties"]:
            return types.ElicitResult(**step["answer"])
        return types.ElicitResult(action="accept", content={"colour": "red"})

    server = StdioServerParameters(command=job["command"][0], args=job["command"][1:])
    async with Client(server, mode=mode, list_roots_callback=list_roots, elicitation_callback=elicit) as client:
        await client.list_tools()
        stateless = client.protocol_version >= "2026"
        calls = []
        for following in job["steps"]:
            moved = following["root"] != step["root"]
            step, questions = following, []
            if moved and not stateless:
                await client.send_roots_list_changed()
            result = await client.call_tool(step["tool"], step["arguments"])
            calls.append({"questions": questions, "refused": result.is_error, "text": result.content[0].text})
    print(json.dumps({"stateless": stateless, "calls": calls}))


asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
