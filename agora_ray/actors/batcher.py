"""Gathers the calls that arrive while a model is busy into its next batch."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


class Batcher(Generic[Job, Result]):
    """No job waits for company. `run` has a thread of its own, so that the actor keeps taking calls meanwhile."""

    def __init__(self, run: Callable[[list[Job]], Sequence[Result]]) -> None:
        self._run = run
        self._waiting: deque[tuple[Job, Future[Result]]] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._began: float | None = None

    def busy_seconds(self) -> float:
        """How long the present batch has been running."""
        began = self._began
        return 0.0 if began is None else time.monotonic() - began

    async def submit(self, job: Job) -> Result:
        future: Future[Result] = Future()
        self._waiting.append((job, future))
        self._thread.submit(self._drain)
        return await asyncio.wrap_future(future)

    def _drain(self) -> None:
        taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
        batch = [(job, future) for job, future in taken if future.set_running_or_notify_cancel()]
        if not batch:
            return
        self._began = time.monotonic()
        try:
            results = list(zip(batch, self._run([job for job, _ in batch]), strict=True))
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in results:
                future.set_result(result)
        self._began = None
