"""Relays messages between a WebSocket and a gateway, for clients that WebRTC cannot reach."""

import asyncio
import time
from contextlib import suppress

from fastapi import WebSocket, WebSocketDisconnect
from ray.actor import ActorHandle

from agora_ray.errors import ApiError
from agora_ray.ray_utils.calls import ask
from agora_ray.server.http.matchmaker_client import Matchmaker
from agora_ray.server.http.requests import client_name
from agora_ray.server.protocol import MAX_INPUT_BYTES, parse_greeting
from agora_ray.server.rate_limits import MESSAGE_BURST, MESSAGES_PER_SECOND, TokenBucket

_PULL_TIMEOUT = 5


async def relay(socket: WebSocket, matchmaker_client: Matchmaker, session: str, seat: int) -> None:
    """By now the greeting has arrived: `connection_limits.buffer` has waited for it."""
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            token, codec = parse_greeting(await _next_message(socket))
            arguments = token, session, seat, codec, client_name(socket)
            connection, gateway = await matchmaker_client.call("accept_websocket", *arguments)
            tasks = [asyncio.create_task(pump(socket, gateway, connection)) for pump in (_send, _receive)]
            try:
                await next(asyncio.as_completed(tasks))
            finally:
                for task in tasks:
                    task.cancel()
                gateway.dismiss.remote([connection], [])
        except ApiError as error:
            await socket.send_json(error.body())
        await socket.close()


async def _next_message(socket: WebSocket) -> str | bytes:
    event = await socket.receive()
    if event["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    message = event.get("text") or event.get("bytes") or ""
    if len(message) > MAX_INPUT_BYTES:
        raise ApiError(413, "too_large", f"a message may have at most {MAX_INPUT_BYTES} bytes")
    return message


async def _send(socket: WebSocket, gateway: ActorHandle, connection: str) -> None:
    while (messages := await ask(gateway.pull.remote(connection), _PULL_TIMEOUT)) is not None:
        for message in messages:
            await (socket.send_text(message) if isinstance(message, str) else socket.send_bytes(message))


async def _receive(socket: WebSocket, gateway: ActorHandle, connection: str) -> None:
    rate_limit = TokenBucket(MESSAGES_PER_SECOND, MESSAGE_BURST)
    while rate_limit.spend(time.monotonic()):
        gateway.push.remote(connection, await _next_message(socket))
    raise ApiError(429, "too_many", f"a connection may send {MESSAGES_PER_SECOND} messages a second")
