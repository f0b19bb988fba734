"""A Serve replica's client for the matchmaker. Serve restarts the replica, and the replica watches the matchmaker."""

import asyncio
from typing import Any, Protocol

import ray
from ray.actor import ActorHandle
from ray.exceptions import ActorDiedError

from agora_ray.errors import ApiError
from agora_ray.ray_utils.calls import no_answer, translate_errors
from agora_ray.server import uptime
from agora_ray.server.actors.matchmaker import RESTARTING
from agora_ray.server.control.script_api import REPEATABLE_CALLS
from agora_ray.server.control.supervisor import START_SECONDS
from agora_ray.server.http.site import Site

_RESTART_SECONDS = 25  # How long a request waits for a matchmaker that is restarting.


class Matchmaker(Protocol):
    """What the routes call. The methods are those of `MatchmakerActor`."""

    async def call(self, method: str, *arguments: object, seconds: float = ...) -> Any: ...


class MatchmakerClient:
    def __init__(self, matchmaker: ActorHandle, site: Site) -> None:
        self.orphaned = False  # Whether the matchmaker has died and will not be restarted.
        self._matchmaker, self._site = matchmaker, site

    async def call(self, method: str, *arguments: object, seconds: float = _RESTART_SECONDS) -> Any:
        """Retries across a restart, for up to `seconds`. A call that is not idempotent runs at most once."""
        repeatable = method != "script" or arguments[0] in REPEATABLE_CALLS
        deadline = uptime.now() + seconds
        while uptime.now() < deadline:
            if not repeatable:  # Do not spend its one try on a matchmaker that is still restarting.
                await self.call("health", seconds=deadline - uptime.now())
            unanswered = no_answer(repeatable)
            try:
                with translate_errors(unanswered):
                    async with uptime.timeout(deadline - uptime.now()):
                        return await getattr(self._matchmaker, method).remote(*arguments)
            except ApiError as error:
                # A matchmaker that answers RESTARTING has not run the call.
                retry = repeatable if error is unanswered else error.code == RESTARTING
                if not retry:
                    raise
            await asyncio.sleep(0.25)
        raise no_answer()

    async def watch(self) -> None:
        """Kills a matchmaker that hangs, so that Ray restarts it as it does one that dies."""
        timeout: float = START_SECONDS
        while True:
            reference: ray.ObjectRef = self._matchmaker.check.remote(self._site.public_url, self._site.local_url)
            call: asyncio.Future[None] = asyncio.ensure_future(reference)
            for _ in range(int(timeout)):  # A second at a time, so that a pause of this process counts as one.
                if not call.done():
                    await asyncio.wait([call], timeout=1)
            timeout = START_SECONDS
            if not call.done():
                call.cancel()
                ray.kill(self._matchmaker, no_restart=False)
            elif call.exception() is None:
                timeout = self._site.config.pool.hang_seconds
            else:
                self.orphaned = isinstance(call.exception(), ActorDiedError)
            await asyncio.sleep(1)
