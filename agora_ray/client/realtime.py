"""Drives a real-time world. A thread follows its updates for as long as a policy or a recording needs them."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ray.actor import ActorHandle

from agora_ray.client.archive import Origin
from agora_ray.client.driver import CLOSED, Models, WorldDriver
from agora_ray.client.policies import CheckedPolicy, SlotActions, query_policies
from agora_ray.client.recording import Recording
from agora_ray.client.script_client import RETRY_SECONDS, ScriptClient
from agora_ray.errors import AgoraError, ApiError
from agora_ray.ray_utils.calls import ask_blocking
from agora_ray.server.session.saves import open_world
from agora_ray.server.session.script_inputs import Transition
from agora_ray.server.worker import retire
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnyState

_HEARTBEAT_SECONDS = 1


class ActorWorldHandle:
    """A world in a SessionActor of the script's own."""

    def __init__(self, session: str, actor: ActorHandle, seats: list[int]) -> None:
        self.session, self.seats, self._actor = session, seats, actor
        self.names: dict[int, str | None] = {}

    def poll(self, **call: Any) -> dict[str, Any]:
        return self.ask("poll_script", self.session, True, **call)

    def edit(self, edit: str, *arguments: Any) -> Any:
        return self.ask("edit", self.session, edit, arguments)["slot"]

    def join(self, kind: str | None, name: str | None) -> int:
        seat = self.edit("join", kind)
        self.seats = sorted([*self.seats, seat])
        self.names[seat] = name
        return seat

    def leave(self, seat: int) -> None:
        self.edit("leave", seat)
        self.seats = [each for each in self.seats if each != seat]

    def close(self) -> None:
        retire(self._actor)

    def ask(self, method: str, /, *arguments: Any, **options: Any) -> Any:
        died = "this session's process has died: create another"
        return ask_blocking(getattr(self._actor, method), *arguments, seconds=RETRY_SECONDS, died=died, **options)


class ServerWorldHandle:
    """A server's session. With `keep`, it runs for as long as the script polls it, even with nobody seated."""

    def __init__(self, server: ScriptClient, session: str, room: str, tickets: Mapping[int, str], keep: bool) -> None:
        self.server, self.session, self.room = server, session, room
        self._tickets, self._keep = dict(tickets), keep

    @property
    def seats(self) -> list[int]:
        return sorted(self._tickets)

    def poll(self, **call: Any) -> dict[str, Any]:
        tickets = list(self._tickets.values())
        answer = self.server.call("poll_script", session=self.session, tickets=tickets, keep=self._keep, call=call)
        for seat, ticket in self._tickets.copy().items():
            if ticket in tickets and ticket not in answer["kept"]:
                self._tickets.pop(seat, None)
        return answer

    def edit(self, edit: str, *arguments: Any) -> Any:
        return self.server.call("edit", retry_seconds=0, session=self.session, edit=edit, arguments=arguments)["slot"]

    def join(self, kind: str | None, name: str | None) -> int:
        answer = self.server.call("seat", retry_seconds=0, session=self.session, name=name, kind=kind)
        seat, ticket = answer["seats"][0]
        self._tickets[seat] = ticket
        return seat

    def leave(self, seat: int) -> None:
        self.server.call("leave", tickets=[self._tickets.pop(seat)])

    def close(self) -> None:
        with suppress(AgoraError):  # The seats expire anyway.
            self.server.call("leave", retry_seconds=0, tickets=list(self._tickets.values()))


class RealtimeDriver(WorldDriver):
    def __init__(self, models: Models, origin: Origin, handle: ActorWorldHandle | ServerWorldHandle) -> None:
        super().__init__(models, origin)
        self.handle = handle
        self.latest: Transition | None = None  # The newest update, while the thread is following the world.
        self._script_id = secrets.token_hex(6)
        self._policy_errors: list[Exception] = []
        self._wakeup = threading.Event()
        self._updated = threading.Condition()
        self._handover = threading.Lock()
        self._thread = threading.Thread(target=self._follow, name=f"agora session {handle.session}", daemon=True)
        self._thread.start()

    @property
    def seats(self) -> list[int]:
        return self.handle.seats

    def world(self) -> AnyState:
        return open_world(self.spec, self._poll_now()["world"])[0]

    def edit(self, edit: str, *arguments: Any) -> Any:
        self.check()
        return self.handle.edit(edit, *arguments)

    def join(self, kind: str | None, name: str | None) -> int:
        self.check()
        seat = self.handle.join(kind, name)
        deadline = time.monotonic() + RETRY_SECONDS
        # A server adds the seat's body a moment after it answers.
        while isinstance(self.handle, ServerWorldHandle) and seat not in dict(self._poll_now()["names"]):
            if time.monotonic() > deadline:
                raise AgoraError("the server gave a seat but no body: try again")
            time.sleep(0.05)
        return seat

    def leave(self, seat: int) -> None:
        self.handle.leave(seat)

    def control(self, slot: int, policy: CheckedPolicy | None) -> None:
        super().control(slot, policy)
        self._wakeup.set()

    def record(self) -> Recording:
        recording = super().record()
        self._wakeup.set()
        return recording

    def wait(self, until: Callable[[], object], seconds: float = RETRY_SECONDS) -> None:
        """Blocks until the condition holds. It raises if the world makes no update for `seconds`."""
        with self._updated:
            while not (until() or self.ended or self._policy_errors):
                if not self._updated.wait(seconds):
                    raise AgoraError("the world is standing still, as it does while none of its players is connected")
        self.check()

    def move_to(self, server: ScriptClient) -> ServerWorldHandle:
        """Hands the world over to a server, between two updates. The script keeps its seats."""
        with self._handover:
            if isinstance(self.handle, ActorWorldHandle):
                old = self.handle
                names = [old.names.get(seat) or f"Bot {seat + 1}" for seat in range(self.spec.first_agent)]
                try:
                    new = server.call("host", retry_seconds=0, world=old.ask("hand_over"), names=names)
                except BaseException:
                    old.ask("run")
                    raise
                self.handle = ServerWorldHandle(server, new["session"], new["room"], dict(new["seats"]), keep=True)
                old.close()
        self._poll_now()
        return self.handle

    def check(self) -> None:
        super().check()
        if self._policy_errors:
            error = self._policy_errors.pop()
            raise AgoraError(f"a policy raised {error!r}, and was taken off its body") from error

    def release(self) -> None:
        """Tells the thread to close the world. It does not wait, so the garbage collector may call it."""
        self.ended = self.ended or CLOSED
        self._wakeup.set()

    def close(self) -> None:
        self.release()
        if threading.current_thread() is not self._thread:
            self._thread.join(5)

    def _poll_now(self) -> dict[str, Any]:
        self.check()
        with self._handover:
            return self.handle.poll(script="", actions=[], since=None, wait=False)

    def _follow(self) -> None:
        actions: SlotActions = {}
        while not self.ended:
            self._wakeup.clear()
            handle = self.handle
            try:
                if self.policies or self.recordings() or actions:
                    actions = self._follow_once(handle, actions)
                else:
                    self.latest = None
                    if isinstance(handle, ServerWorldHandle):
                        handle.poll(script=self._script_id, actions=[], since=None, wait=False)
                    self._wakeup.wait(0 if self.ended else _HEARTBEAT_SECONDS)
            except Exception as error:
                # The script's own actor answers 503 while it hands its world over, and is then replaced.
                unavailable = isinstance(handle, ActorWorldHandle) and getattr(error, "status", 0) == 503
                with self._handover:
                    if handle is self.handle and not unavailable and not self.ended:
                        self.ended = str(error) if isinstance(error, ApiError) else f"{CLOSED} ({error!r})"
        WorldDriver.close(self)
        with suppress(Exception):  # Ray may have been shut down already.
            self.handle.close()
        with self._updated:
            self._updated.notify_all()

    def _follow_once(self, handle: ActorWorldHandle | ServerWorldHandle, actions: SlotActions) -> SlotActions:
        """Sends the actions, records the updates that come back, and returns the policies' next actions."""
        starts = [int(recording._cuts[0].tick[0]) for recording in self.recordings()]
        since = int(self.latest.ticks.tick[-1]) if self.latest else min(starts, default=None)
        answer = handle.poll(script=self._script_id, actions=list(actions.items()), since=since, wait=True)
        for packed in answer["passages"]:
            self.latest = Transition.unpack(self.spec, packed)
            self.add_to_recordings(self.latest)
        if answer["passages"] and self.latest:
            state = self.latest.ticks[TICKS_PER_UPDATE - 1]
            actions = {}
            for slot, policy in self.policies.items():
                try:
                    if slot >= self.spec.first_agent or slot in handle.seats:
                        actions |= query_policies(self.spec, state, {slot: policy})
                except Exception as error:
                    self.control(slot, None)
                    self._policy_errors.append(error)
            with self._updated:
                self._updated.notify_all()
        return actions if self.policies else {}
