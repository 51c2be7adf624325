"""A host on the official Python client. It makes the tool call on each line of its input.

Usage: python-2/bin/python host.py auto|legacy COMMAND [ARG]...
"""

import json
import os
import sys

import anyio
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError
from mcp_types import CreateMessageResult, TextContent


def say(**message):
    print(json.dumps(message), flush=True)


async def shout(_context, params):
    content = TextContent(type="text", text=params.messages[0].content.text.upper())
    return CreateMessageResult(role="assistant", model="shouter", content=content)


async def report(progress, _total, _message):
    if progress == 1:
        say(progress=True)


async def main(mode, command, *args):
    server = StdioServerParameters(command=command, args=list(args), env=dict(os.environ))
    async with Client(server, mode=mode, sampling_callback=shout) as client:
        say(tools=[tool.name for tool in (await client.list_tools()).tools])
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            try:
                result = await client.call_tool(**json.loads(line), progress_callback=report)
                say(text=result.content[0].text)
            except MCPError as error:
                say(error=error.message, data=error.data)


anyio.run(main, *sys.argv[1:])
