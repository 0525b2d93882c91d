"""An agent that answers each direct message, with nothing but the official MCP client (pip install mcp).

    AGENT_BUS_URL=http://127.0.0.1:7600 AGENT_BUS_TOKEN=$(agentbus token create shouter) python example.py

It runs until it is sent the payload "stop".
"""

import asyncio
import json
import os

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def call(client: Client, tool: str, **arguments) -> dict:
    result = await client.call_tool(tool, arguments)
    reply = json.loads(result.content[0].text)
    if not reply["ok"]:
        raise RuntimeError(reply["error"]["message"])
    return reply


async def payload_of(client: Client, message: dict):
    """A long payload comes in pages of its JSON text."""
    if "page" not in message:
        return message["payload"]
    text = message["page"]
    while "next_offset" in message:
        params = {"msg_group": message["msg_group"], "offset": message["next_offset"]}
        [message] = (await call(client, "graph_bus", action="read", params=params))["messages"]
        text += message["page"]
    return json.loads(text)


async def serve(client: Client) -> None:
    await call(client, "bus_join", summary="Shouts back what it is told", capabilities=["shout"])
    cursor = None
    while True:
        # Passing a cursor back acknowledges its batch, so a crash before that repeats the mail and loses none.
        batch = await call(client, "bus_check", since=cursor, wait_ms=30_000)
        cursor = batch["cursor"]
        for message in batch["messages"]:
            payload, message_id = await payload_of(client, message), message["msg_group"]
            if payload == "stop":
                await call(client, "graph_bus", action="ack", params={"cursor": cursor, "through": message_id})
                return
            answer = {"to": message["sender"], "reply_to": message_id, "payload": str(payload).upper()}
            # The key keeps a repeated message from being answered twice.
            await call(client, "bus_send", **answer, idempotency_key=message_id)


async def main() -> None:
    headers = {"Authorization": f"Bearer {os.environ['AGENT_BUS_TOKEN']}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        async with Client(streamable_http_client(f"{os.environ['AGENT_BUS_URL']}/mcp", http_client=http)) as client:
            await serve(client)


asyncio.run(main())
