"""A server on the official Python SDK, with a tool that asks a question of its own. It works in both eras."""

import os
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("asking")


class Colour(BaseModel):
    colour: str


def ask_colour() -> Elicit[Colour]:
    return Elicit("Which colour?", Colour)


def leave_mark(line: str) -> str:
    with Path("done.txt").open("a") as done:
        print(line, file=done)
    return line


@server.tool()
def stamp(label: str) -> str:
    return leave_mark(label)


@server.tool()
def paint(label: str, choice: Annotated[Colour, Resolve(ask_colour)]) -> str:
    return leave_mark(f"{label} {choice.colour}")


@server.tool()
def survey() -> str:
    """Lists the notes that the kernel lets it read. The call names no path, so inspection has no say."""
    found = []
    for folder in os.environ["FOLDERS"].split(":"):
        try:
            found.append(Path(folder, "note.txt").read_text())
        except OSError:
            continue
    return " ".join(found)


server.run()
