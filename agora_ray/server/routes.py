"""The HTTP routes. They hold nothing that lasts: the matchmaker does."""

import hashlib
import hmac
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from ray.actor import ActorHandle
from starlette.exceptions import HTTPException

from agora_ray.actors.calls import ask
from agora_ray.protocol import MAX_OFFER_BYTES, MAX_TICKET_BYTES, Refusal
from agora_ray.server.metrics import exposition

PAGE = Path(__file__).parent / "page"
WHEP = "/v1/sessions/{session}/seats/{seat}/whep"
_SECRET = {"Cache-Control": "no-store"}


@dataclass(frozen=True)
class Site:
    public_url: str | None = None
    operator_digest: bytes | None = None  # Not the key itself, since Serve stores a deployment's arguments.


def digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()


class _Page(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        """Has browsers check their copies, so that an upgrade cannot mix old modules with new ones."""
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def create_api(matchmaker: ActorHandle, site: Site) -> FastAPI:
    api = FastAPI(openapi_url=None, redirect_slashes=False)
    api.mount("/static", _Page(directory=PAGE))
    for kind in (Refusal, HTTPException, RequestValidationError):
        api.add_exception_handler(kind, _refuse)

    @api.get("/")
    async def page() -> Response:
        return FileResponse(PAGE / "index.html", headers={"Cache-Control": "no-cache"})

    @api.get("/healthz")
    async def health() -> Response:
        await ask(matchmaker.health.remote())
        return JSONResponse({"status": "ok"})

    @api.get("/metrics")
    async def metrics() -> Response:
        return Response(exposition(await ask(matchmaker.figures.remote())), media_type="text/plain; version=0.0.4")

    @api.get("/v1/world")
    async def world() -> Response:
        return JSONResponse(await ask(matchmaker.world.remote(site.public_url)))

    @api.post("/v1/tickets")
    async def submit(request: Request) -> Response:
        ticket = await ask(matchmaker.submit.remote(await _body(request, MAX_TICKET_BYTES)))
        return _ticket(ticket, 201 if ticket["state"] == "matched" else 202)

    @api.api_route("/v1/tickets/{ticket}", methods=["GET", "DELETE"])
    async def follow(request: Request, ticket: str) -> Response:
        return _ticket(await ask(matchmaker.ticket.remote(ticket, request.method == "DELETE")), 200)

    @api.post(WHEP)
    async def connect(request: Request, session: str, seat: int) -> Response:
        token = _bearer(request, "the ticket's token")
        if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/sdp":
            raise Refusal(415, "not_sdp", "send the offer with `Content-Type: application/sdp`")
        offer = (await _body(request, MAX_OFFER_BYTES)).decode(errors="replace")
        connection, answer = await ask(matchmaker.connect.remote(token, session, seat, offer))
        location = f"{WHEP.format(session=session, seat=seat)}/{connection}"
        return Response(answer, 201, {"Location": location} | _SECRET, "application/sdp")

    @api.delete(WHEP + "/{connection}")
    async def leave(request: Request, session: str, seat: int, connection: str) -> Response:
        await ask(matchmaker.leave.remote(_bearer(request, "the ticket's token"), session, seat, connection))
        return Response()

    @api.get("/v1/sessions")
    async def sessions(request: Request) -> Response:
        key = _bearer(request, "the operator key")
        if not (site.operator_digest and hmac.compare_digest(digest(key), site.operator_digest)):
            raise Refusal(401, "bad_key", "this needs the key that was in AGORA_OPERATOR_KEY when the server started")
        return JSONResponse(await ask(matchmaker.sessions.remote()), headers=_SECRET)

    return api


def _ticket(ticket: dict[str, Any], status: int) -> Response:
    if ticket["state"] == "matched":
        ticket["whep_url"] = WHEP.format(**ticket)
    return JSONResponse(ticket, status, _SECRET)


def _bearer(request: Request, what: str) -> str:
    scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not credential.strip():
        raise Refusal(401, "unauthorized", f"send {what} as `Authorization: Bearer ...`")
    return credential.strip()


async def _body(request: Request, limit: int) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise Refusal(413, "too_large", f"the body may have at most {limit} bytes")
    return body


def _refuse(request: Request, error: Exception) -> Response:
    headers = dict(getattr(error, "headers", None) or {})
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, HTTPException) and error.status_code == 405:
        refusal = Refusal(405, "wrong_method", f"this route does not take {request.method}")
    else:
        refusal = Refusal(404, "not_found", "there is no such route")
    headers |= {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}.get(refusal.status, {})
    return JSONResponse(refusal.body(), refusal.status, headers)
