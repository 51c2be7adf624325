"""A server on Python `mcp` 2.x with resources, prompts, subscriptions and questions for its client.

Usage: git/bin/python features.py
"""

import os
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve, Sample
from mcp_types import (
    Completion,
    CompletionArgument,
    CreateMessageResult,
    ListRootsResult,
    SamplingMessage,
    TextContent,
)
from pydantic import BaseModel

server = MCPServer("features", log_level="WARNING")


class Person(BaseModel):
    name: str
    age: int = 36


@server.resource("note://pid")
def pid() -> str:
    return str(os.getpid())


@server.resource("bytes://{word}")
def spelled(word: str) -> bytes:
    return word.encode()


@server.prompt()
def greet(who: str) -> str:
    return f"Greet {who}."


@server.completion()
async def complete(_ref: object, argument: CompletionArgument, _context: object) -> Completion:
    return Completion(values=[name for name in ("Ada", "Bob") if name.startswith(argument.value)])


@server.tool()
async def touch(ctx: Context) -> str:
    await ctx.notify_resource_updated("note://pid")
    return "touched"


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(pid)
    await ctx.notify_tools_changed()
    return "grown"


@server.tool()
async def work(ctx: Context) -> str:
    await ctx.report_progress(1, 2, "half")
    await ctx.debug("quiet")
    await ctx.error("loud")
    return "worked"


def ask_person() -> Elicit[Person]:
    return Elicit("Who are you?", Person)


def ask_model(person: Annotated[Person, Resolve(ask_person)]) -> Sample:
    content = TextContent(type="text", text=f"{person.name} is {person.age}")
    return Sample([SamplingMessage(role="user", content=content)], max_tokens=10)


def ask_roots() -> ListRoots:
    return ListRoots()


@server.tool()
def interview(
    said: Annotated[CreateMessageResult, Resolve(ask_model)],
    roots: Annotated[ListRootsResult, Resolve(ask_roots)],
) -> str:
    assert isinstance(said.content, TextContent)
    return f"{said.content.text} in {roots.roots[0].uri}"


if __name__ == "__main__":
    server.run()
