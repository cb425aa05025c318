"""An agent on the official Python client, whose user agrees to every question. It prints each, and the last reply.

python agent.py MODEL_URL MCP_URL TIMEOUT_MS PROMPT
"""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

import httpx
from mcp import ClientSession, McpError, types
from mcp.client.streamable_http import streamable_http_client

model_url, mcp_url, timeout_ms, prompt = sys.argv[1:]


async def agree(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    print("The user is asked:", params.message)
    return types.ElicitResult(action="accept", content={"confirm": True})


@asynccontextmanager
async def connect() -> AsyncIterator[ClientSession]:
    timeout = timedelta(milliseconds=int(timeout_ms))
    async with (
        streamable_http_client(mcp_url) as (read, write, _),
        ClientSession(read, write, read_timeout_seconds=timeout, elicitation_callback=agree) as session,
    ):
        await session.initialize()
        yield session


async def call(session: ClientSession, name: str, arguments: dict[str, Any]) -> str:
    try:
        result = await session.call_tool(name, arguments)
    except McpError as error:
        return repr(error)
    return "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))


def tool_result(use: dict[str, Any], text: str) -> dict[str, Any]:
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use["id"], "content": text}]}


async def converse(model: httpx.AsyncClient, messages: list[dict[str, Any]]) -> None:
    async with connect() as session:
        tools = [{"name": tool.name, "input_schema": tool.inputSchema} for tool in (await session.list_tools()).tools]
        while True:
            reply = await model.post("/v1/messages", json={"tools": tools, "messages": messages})
            [block] = reply.json()["content"]
            if block["type"] == "text":
                print(block["text"])
                return
            messages.append({"role": "assistant", "content": [block]})
            messages.append(tool_result(block, await call(session, block["name"], block["input"])))


async def main() -> None:
    messages: list[dict[str, Any]] = [{"role": "user", "content": prompt}]
    async with httpx.AsyncClient(base_url=model_url, timeout=None) as model:
        done = False
        while not done:
            try:
                await converse(model, messages)
                done = True
            except* httpx.TransportError as errors:
                # A refused connection ends this client's whole session, so the agent opens another.
                if messages[-1]["role"] == "assistant":
                    messages.append(tool_result(messages[-1]["content"][0], repr(errors)))
                await asyncio.sleep(1)


asyncio.run(main())
