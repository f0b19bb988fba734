"""Reads a request's address, token and body within limits, and turns an ApiError into a response."""

import io
import ipaddress
import time
from collections.abc import Mapping
from functools import lru_cache

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import HTTPConnection

from agora_ray.errors import ApiError
from agora_ray.server.http.access import bearer_token
from agora_ray.server.rate_limits import TokenBucket

NO_STORE = {"Cache-Control": "no-store"}
BAD_OPERATOR_KEY = 401, "bad_key", "this needs the key that was in AGORA_OPERATOR_KEY when the server started"
_MAX_CLIENT = 64
_ADDRESSES = 100_000  # The most addresses whose rates are remembered.


def client_address(host: str) -> str:
    """The address that limits are counted by. An IPv6 household has a whole /64, which counts as one address."""
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return host
    return str(address.ipv4_mapped or int(address) >> 64)


class TicketRateLimit:
    """A token bucket for each address, which may spend a minute's tickets at once."""

    def __init__(self, per_minute: int, what: str = "tickets") -> None:
        self._per_minute, self._what = per_minute, what
        self._bucket = lru_cache(_ADDRESSES)(lambda address: TokenBucket(per_minute / 60, per_minute))

    def admit(self, address: str) -> None:
        if not self._bucket(address).spend(time.monotonic()):
            message = f"one address may ask for {self._per_minute} {self._what} a minute: wait a little"
            raise ApiError(429, "too_many", message)


def require_token(request: Request, what: str) -> str:
    if not (secret := bearer_token(request.headers)):
        raise ApiError(401, "unauthorized", f"send {what} as `Authorization: Bearer ...`")
    return secret


def client_name(connection: HTTPConnection) -> str:
    """By this a client can tell, from its ticket, that another has taken over its seat."""
    return connection.query_params.get("client", "")[:_MAX_CLIENT]


async def read_body(request: Request, limit: int) -> bytes:
    too_large = 413, "too_large", f"the body may have at most {limit} bytes"
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise ApiError(*too_large)
    body = io.BytesIO()
    async for chunk in request.stream():
        body.write(chunk)
        if body.tell() > limit:
            raise ApiError(*too_large)
    return body.getvalue()


def error_response(error: ApiError, headers: Mapping[str, str] | None = None) -> Response:
    headers = dict(headers or {})
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if error.status in (429, 503):
        headers["Retry-After"] = "2"
    return JSONResponse(error.body(), error.status, headers)
