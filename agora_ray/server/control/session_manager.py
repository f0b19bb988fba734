"""Keeps each session's world running on a session worker, and wired to the workers that serve it."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ray.exceptions import RayError, RayTaskError

from agora_ray.ray_utils.calls import cause_of
from agora_ray.server import uptime
from agora_ray.server.control.registry import WorkerRecord
from agora_ray.server.control.routing import Router
from agora_ray.server.control.supervisor import Supervisor
from agora_ray.server.events import Events
from agora_ray.server.matchmaking.lobby import Lobby
from agora_ray.server.matchmaking.tickets import SessionRecord
from agora_ray.server.messages import Wiring
from agora_ray.server.store.writer import JournalWriter

HUNG_SECONDS = 2.5  # A world whose worker is this late goes on from its last save, if a spare is ready.
_HAND_OVER_SECONDS = 2


class SessionManager:
    def __init__(
        self,
        lobby: Lobby,
        saves: dict[str, Any],
        environments: Sequence[str],
        supervisor: Supervisor,
        writer: JournalWriter,
        events: Events,
    ) -> None:
        self._environments = environments
        self.saves = saves  # Each session's latest world.
        self._sessions, self._registry = lobby.sessions, supervisor.registry
        self._supervisor, self._writer, self._events = supervisor, writer, events
        self._wired: dict[str, Wiring] = {}  # What each worker was last sent.
        self._moves: dict[str, asyncio.Task[None]] = {}  # By session.

    def on_report(self, worker: WorkerRecord, session_id: str, world: dict[str, Any]) -> None:
        worker.session_id = session_id
        session = self._sessions.get(session_id)
        if session and session.worker is None:  # The worker has outlived the last matchmaker.
            session.worker = worker.name
        if session and session.worker == worker.name and session_id not in self._moves:
            self.save(session_id, world)

    def reconcile(self, router: Router) -> int:
        """Returns how many sessions are waiting for a spare worker."""
        registry = self._registry
        for session_id in self.saves.keys() - self._sessions.keys():
            self._delete_save(session_id)
            self._events.emit("session_ended", session=session_id)
        for worker in registry.select("session"):
            if worker.session_id and worker.session_id not in self._moves:
                session = self._sessions.get(worker.session_id)
                if session is None or session.worker != worker.name:
                    self._supervisor.stop(worker)
        self._wired = {name: wiring for name, wiring in self._wired.items() if name in registry.workers}

        waiting = 0
        for session in self._sessions.values():
            if not session.played or session.id in self._moves:
                continue
            current = registry.get(session.worker)
            lost = current is None or current.late_seconds >= HUNG_SECONDS
            if lost or (current and registry.is_leaving(current)):
                if spare := router.choose_session_worker(session, urgent=lost):
                    spare.session_id, session.worker = session.id, spare.name
                    self._moves[session.id] = asyncio.create_task(self._move(session, current, spare))
                    continue
                waiting += 1
            if current:
                self._wire(session, current)
        return waiting

    def save(self, session_id: str, world: dict[str, Any]) -> None:
        if session := self._sessions.get(session_id):
            session.environment = self._environments[world["environment"]]
        if world != self.saves.get(session_id):
            self.saves[session_id] = world
            self._writer.put(f"world/{session_id}", world)

    async def stop_all(self) -> None:
        """Stops every session's clock, and saves its world as it stands."""
        await asyncio.gather(*self._moves.values())
        workers = {session: self._registry.get(session.worker) for session in self._sessions.values()}
        await asyncio.gather(*(self._stop_and_save(session, worker) for session, worker in workers.items() if worker))

    async def _move(self, session: SessionRecord, old: WorkerRecord | None, new: WorkerRecord) -> None:
        try:
            handed_over = old and old.late_seconds < HUNG_SECONDS and await self._stop_and_save(session, old)
            if old and handed_over:
                self._supervisor.stop(old)
            elif old:
                self._supervisor.kill(old, "it hung")
            saved = self.saves.get(session.id)
            actor = self._supervisor.handles[new.name]
            async with uptime.timeout(self._registry.pool.hang_seconds):
                await actor.open.remote(session.id, session.bundle, secrets.randbits(32), session.environment, saved)
            self._wire(session, new)
            event = "session_moved" if handed_over else "session_restored" if saved else "session_started"
            self._events.emit(event, session=session.id, node=new.node, tick=saved["tick"] if saved else 0)
            self._events.counters["sessions_restored",] += event == "session_restored"
        except RayTaskError as error:  # The save is at fault, and would be again. The players keep their seats.
            self._events.emit("world_lost", session=session.id, cause=cause_of(error))
            self._delete_save(session.id)
            self._supervisor.stop(new)
        except (RayError, TimeoutError, KeyError):  # The last is for a worker that has been lost meanwhile.
            self._supervisor.kill(new, "it could not open a world")
        finally:
            del self._moves[session.id]

    async def _stop_and_save(self, session: SessionRecord, worker: WorkerRecord) -> bool:
        """Returns whether the worker answered."""
        with suppress(RayError, TimeoutError, KeyError):
            async with uptime.timeout(_HAND_OVER_SECONDS):
                self.save(session.id, await self._supervisor.handles[worker.name].hand_over.remote())
            return True
        return False

    def _delete_save(self, session_id: str) -> None:
        self.saves.pop(session_id, None)
        self._writer.put(f"world/{session_id}", None)

    def _wire(self, session: SessionRecord, worker: WorkerRecord) -> None:
        live = self._supervisor.handles
        simulation = session.simulation if session.simulation in live else None
        assigned = {seat: ticket.renderer for seat, ticket in session.seats.items() if ticket.renderer}
        renderers = {seat: name for seat, name in assigned.items() if name in live}
        used = (ticket.gateway for ticket in session.tickets.values() if ticket.gateway)
        gateways = {self._supervisor.actor_name(name): live[name] for name in used if name in live}
        wiring = Wiring(session.players, simulation, renderers, frozenset(gateways))
        if wiring != self._wired.get(worker.name):
            actors = {name: live[name] for name in (simulation, *renderers.values()) if name}
            # The version is the time, so that it also rises from one matchmaker to the next.
            live[worker.name].wire.remote(time.time_ns(), wiring, actors | gateways)
            if worker.name not in self._wired:
                live[worker.name].run.remote()
            self._wired[worker.name] = wiring
