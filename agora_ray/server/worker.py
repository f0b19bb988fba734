"""The base class of the renderer, simulation, gateway and session actors: loading bundles, and reporting health."""

import asyncio
import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import ray
from ray.actor import ActorHandle

from agora_ray.errors import AgoraError
from agora_ray.inference.runtime import keep_memory
from agora_ray.ray_utils.logs import WorkerLogs
from agora_ray.server import uptime
from agora_ray.server.messages import Report

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle

ORPHAN_SECONDS = 120  # A server's worker ends itself once no matchmaker has polled it for this long.
RETIRE_SECONDS = 5  # A worker that is no longer needed has this long to delete its logs, and is then killed.

Loaded = TypeVar("Loaded")


class GpuError(AgoraError):
    """A worker was given a GPU on which CUDA does not work."""


class Worker(Generic[Loaded]):
    """It starts with no bundle, so it starts at once. It can hold several, so that a rollout needs no second fleet."""

    def __init__(self, detached: bool) -> None:
        self._loaded: dict[str, Loaded] = {}
        self._logs = WorkerLogs(ray.get_runtime_context())
        self._place: dict[str, Any] = {
            "node": ray.get_runtime_context().get_node_id(),
            "address": ray.util.get_node_ip_address(),
            "pid": os.getpid(),
            "cores": 1,  # Its node's. Only a renderer finds that out.
            "gpus": [str(gpu) for gpu in ray.get_gpu_ids()],
            "log": self._logs.stderr,
        }
        self._last_polled = uptime.now()
        self._loading = asyncio.Lock()
        self._changed = asyncio.Event()
        self._reaper = asyncio.create_task(self._end_if_orphaned()) if detached else None

    async def load(self, bundle: "Bundle") -> None:
        """Returns once the bundle is warmed up. Work on other bundles goes on meanwhile."""
        async with self._loading:
            if bundle.id not in self._loaded:
                self._loaded[bundle.id] = await asyncio.to_thread(self._prepare, bundle)
        self._changed.set()

    async def unload(self, bundle: str) -> None:
        self._loaded.pop(bundle, None)

    async def report(self, wait: float) -> Report:
        """A long poll of at most `wait` seconds. With one always open, the caller learns of a death at once."""
        self._last_polled = uptime.now()
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                await self._changed.wait()
        self._changed.clear()
        return Report(self._place, set(self._loaded), self._busy_seconds(), self._details(), self._failure())

    async def delete_logs(self) -> None:
        """The last call to a worker that is no longer needed. One that is lost keeps its logs."""
        self._logs.delete()

    def __ray_shutdown__(self) -> None:
        """Ray calls this once nobody holds the worker's handle."""
        self._logs.delete()

    def _prepare(self, bundle: "Bundle") -> Loaded:
        raise NotImplementedError

    def _busy_seconds(self) -> float:
        return 0.0

    def _failure(self) -> str | None:
        return None

    def _details(self) -> Any:
        return None

    def _claim_device(self) -> str:
        """Without a GPU, it does not load torch."""
        keep_memory()
        if not self._place["gpus"]:
            self._place["device"] = "cpu"
            return "cpu"
        from agora_ray.models.device import find_device

        try:
            self._place["device"] = find_device("cuda").type
        except AgoraError as error:
            raise GpuError(f"on {self._place['address']}, {error}") from None
        return self._place["device"]

    async def _end_if_orphaned(self) -> None:
        while (left := self._last_polled + ORPHAN_SECONDS - uptime.now()) > 0:
            await asyncio.sleep(left)
        ray.kill(ray.get_runtime_context().current_actor)


def retire(*workers: ActorHandle) -> None:
    """Kills workers that are no longer needed, and deletes their logs. It blocks."""
    try:
        calls: list[Any] = [worker.delete_logs.remote() for worker in workers]
        ray.wait(calls, num_returns=len(calls), timeout=RETIRE_SECONDS)
    finally:
        for worker in workers:
            ray.kill(worker)
