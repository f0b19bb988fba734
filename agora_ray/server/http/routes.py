"""The HTTP routes, for players and for operators. They are stateless, and call the matchmaker."""

import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, FastAPI, Request, Response, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from agora_ray.bundle.archive import MAX_ARCHIVE_BYTES
from agora_ray.errors import ApiError
from agora_ray.server.http import access, requests
from agora_ray.server.http.matchmaker_client import Matchmaker
from agora_ray.server.http.metrics import exposition
from agora_ray.server.http.middleware import AccessMiddleware
from agora_ray.server.http.requests import NO_STORE, read_body, require_token
from agora_ray.server.http.site import Site
from agora_ray.server.http.websocket_relay import relay
from agora_ray.server.matchmaking.tickets import new_ticket_id
from agora_ray.server.protocol import MAX_OFFER_BYTES, MAX_SCRIPT_BYTES, MAX_TICKET_BYTES, parse_scale, parse_script

PAGE = Path(__file__).parents[1] / "page"
WHEP = "/v1/sessions/{session}/seats/{seat}/whep"
SOCKET = "/v1/sessions/{session}/seats/{seat}/socket"
_PROBE_SECONDS = 8
_ROLLOUT_SECONDS = 600


def create_api(matchmaker: Matchmaker, info: Site) -> FastAPI:
    api = FastAPI(openapi_url=None, redirect_slashes=False)
    ticket_limit = requests.TicketRateLimit(info.config.matchmaking.tickets_per_minute)
    room_limit = requests.TicketRateLimit(info.config.matchmaking.tickets_per_minute, "rooms")
    api.mount("/static", StaticFiles(directory=PAGE))
    api.include_router(_operator_routes(matchmaker, info))
    for kind in (ApiError, HTTPException, RequestValidationError):
        api.add_exception_handler(kind, _handle_error)

    def ticket_response(request: Request, ticket: dict[str, Any], status: int) -> Response:
        if ticket["state"] == "matched":
            place = {"session": ticket["session"], "seat": ticket.pop("place")}
            prefix = _prefix(request, info)
            ticket |= {"whep_url": prefix + WHEP.format(**place), "socket_url": prefix + SOCKET.format(**place)}
            ticket["ice_servers"] = info.ice_servers(time.time())
        return JSONResponse(ticket, status, NO_STORE)

    @api.get("/")
    async def page() -> Response:
        return FileResponse(PAGE / "index.html")

    @api.get("/healthz")
    async def health() -> Response:
        await matchmaker.call("health", seconds=_PROBE_SECONDS)
        return JSONResponse({"status": "ok"})

    @api.get("/metrics")
    async def metrics(request: Request) -> Response:
        keyed = access.has_key(request.headers, info.keys.metrics, info.keys.operator)
        if not keyed and not access.is_from_this_machine(request.scope):
            code = "bad_key" if access.bearer_token(request.headers) else "unauthorized"
            cure = "scrape 127.0.0.1 on the server's machine, or send the key that was in its AGORA_METRICS_KEY"
            raise ApiError(401, code, f"metrics are private: {cure}")
        figures = await matchmaker.call("figures", seconds=_PROBE_SECONDS)
        return Response(exposition(figures), media_type="text/plain; version=0.0.4")

    @api.get("/v1/world")
    async def world() -> Response:
        return JSONResponse(await matchmaker.call("world", info.public_url))

    def admit(request: Request, limit: requests.TicketRateLimit) -> str:
        """Returns its address. A backend's tickets are for players elsewhere, so that has none."""
        if info.keys.ticket is None:
            limit.admit(address := requests.client_address(request.client.host if request.client else ""))
            return address
        if not access.has_key(request.headers, info.keys.ticket):
            raise ApiError(401, "bad_key", "only this server's own site gives out tickets: join from there")
        return ""

    @api.api_route("/v1/room", methods=["GET", "PUT"])
    async def room(request: Request, name: str = "") -> Response:
        admit(request, room_limit)
        choice = await read_body(request, MAX_TICKET_BYTES) if request.method == "PUT" else None
        return JSONResponse(await matchmaker.call("room", name, choice), headers=NO_STORE)

    @api.post("/v1/tickets")
    async def submit(request: Request) -> Response:
        address = admit(request, ticket_limit)
        ticket = await matchmaker.call("submit", new_ticket_id(), await read_body(request, MAX_TICKET_BYTES), address)
        return ticket_response(request, ticket, 201 if ticket["state"] == "matched" else 202)

    @api.api_route("/v1/tickets/{ticket}", methods=["GET", "DELETE"])
    async def poll_or_cancel(request: Request, ticket: str) -> Response:
        return ticket_response(request, await matchmaker.call("ticket", ticket, request.method == "DELETE"), 200)

    @api.post(WHEP)
    async def connect(request: Request, session: str, seat: int) -> Response:
        token = require_token(request, "the ticket's token")
        if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/sdp":
            raise ApiError(415, "not_sdp", "send the offer with `Content-Type: application/sdp`")
        offer = (await read_body(request, MAX_OFFER_BYTES)).decode(errors="replace")
        connection, answer = await matchmaker.call(
            "connect", token, session, seat, offer, requests.client_name(request)
        )
        location = f"{_prefix(request, info)}{WHEP.format(session=session, seat=seat)}/{connection}"
        return Response(answer, 201, {"Location": location} | NO_STORE, "application/sdp")

    @api.api_route(WHEP, methods=["GET", "HEAD"])
    @api.api_route(WHEP + "/{connection}", methods=["GET", "HEAD"])
    async def whep_probe() -> Response:
        """WHEP wants an empty success here, by which players tell an endpoint from other URLs."""
        return Response(media_type="application/sdp")

    @api.delete(WHEP + "/{connection}")
    async def leave(request: Request, session: str, seat: int, connection: str) -> Response:
        await matchmaker.call("leave", require_token(request, "the ticket's token"), session, seat, connection)
        return Response()

    @api.websocket(SOCKET)
    async def websocket(socket: WebSocket, session: str, seat: int) -> None:
        await relay(socket, matchmaker, session, seat)

    # Outside FastAPI's own layers, so that even a 500 has its CORS headers.
    api.middleware_stack = AccessMiddleware(api.build_middleware_stack(), info.prefix, info.access)
    return api


def _operator_routes(matchmaker: Matchmaker, info: Site) -> APIRouter:
    """The routes that need the operator key."""

    async def check_key(request: Request) -> None:
        require_token(request, "the operator key")
        if not access.has_key(request.headers, info.keys.operator):
            raise ApiError(*requests.BAD_OPERATOR_KEY)

    routes = APIRouter(prefix="/v1", dependencies=[Depends(check_key)])

    @routes.get("/status")
    async def status() -> Response:
        return JSONResponse(await matchmaker.call("status"), headers=NO_STORE)

    @routes.get("/sessions")
    async def sessions() -> Response:
        return JSONResponse({"sessions": (await matchmaker.call("status"))["sessions"]}, headers=NO_STORE)

    @routes.put("/scale")
    async def scale(request: Request) -> Response:
        players = parse_scale(await read_body(request, MAX_TICKET_BYTES))
        await matchmaker.call("scale", players)
        return JSONResponse({"players": players})

    @routes.api_route("/drains/{node}", methods=["PUT", "DELETE"])
    async def drain(request: Request, node: str) -> Response:
        return JSONResponse({"node": await matchmaker.call("drain", node, request.method == "DELETE")})

    @routes.api_route("/rollout", methods=["POST", "DELETE"])
    async def roll_out(request: Request) -> Response:
        packed = await read_body(request, MAX_ARCHIVE_BYTES) if request.method == "POST" else None
        return JSONResponse({"bundle": await matchmaker.call("roll_out", packed, seconds=_ROLLOUT_SECONDS)}, 202)

    @routes.post("/scripts/{call}")
    async def script(request: Request, call: str) -> Response:
        """Private to the Python API."""
        arguments = parse_script(await read_body(request, MAX_SCRIPT_BYTES))
        return JSONResponse(await matchmaker.call("script", call, arguments), headers=NO_STORE)

    return routes


def _handle_error(request: Request, error: Exception) -> Response:
    """Gives FastAPI's own errors the same form as the routes'."""
    headers = getattr(error, "headers", None)
    if isinstance(error, HTTPException) and error.status_code == 405:
        error = ApiError(405, "wrong_method", f"this route does not take {request.method}")
    elif not isinstance(error, ApiError):
        error = ApiError(404, "not_found", "there is no such route")
    return requests.error_response(error, headers)


def _prefix(request: Request, info: Site) -> str:
    """The path under which this client reaches the routes."""
    mounted = quote(request.scope.get("root_path", ""))
    direct = access.is_address(access.host_name(request.headers)) and not access.is_forwarded(request.headers)
    # The public path works for all clients, except that Serve passes on only what lies under its `route_prefix`.
    return mounted if info.public_url is None or (mounted and direct) else info.prefix
