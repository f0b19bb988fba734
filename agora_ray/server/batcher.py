"""Dynamic batching: gathers the calls that arrive while a model is busy into its next batch."""

import asyncio
import math
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from agora_ray.server import uptime

MAX_FAILURES = 5  # So many in a row count as a hang. After some errors on a GPU, every job fails.

Job = TypeVar("Job")
Result = TypeVar("Result")


class Batcher(Generic[Job, Result]):
    """It never waits to fill a batch. `run` has a thread of its own, so that the actor keeps taking calls meanwhile."""

    def __init__(self, run: Callable[[list[Job]], Sequence[Result]], background: bool = False) -> None:
        """In the `background`, it gets only the processor time that nothing else wants."""
        self._run = run
        self._waiting: deque[tuple[Job, Future[Result]]] = deque()
        self._newest: dict[str, Future[Result]] = {}
        self._thread = ThreadPoolExecutor(1, initializer=os.nice, initargs=(19 if background else 0,))
        self._began: float | None = None
        self._failures = 0
        self.failure: str | None = None  # What the last job to fail raised.
        self.late = False  # Whether a job was superseded between the last batch and the current one.

    def busy_seconds(self) -> float:
        """How long the current batch has been running. Infinite for a model that keeps failing."""
        if self._failures >= MAX_FAILURES:
            return math.inf
        began = self._began  # Read once, since the other thread resets it.
        return 0.0 if began is None else uptime.now() - began

    async def submit(self, job: Job) -> Result:
        return await asyncio.wrap_future(self._enqueue(job))

    async def supersede(self, series: str, job: Job) -> None:
        """Cancels the series' last job, if that has not begun. Returns once this one is done or cancelled in turn."""
        if last := self._newest.get(series):
            last.cancel()
        future = self._newest[series] = self._enqueue(job)
        outcome = asyncio.wrap_future(future)
        await asyncio.wait([outcome])
        if self._newest.get(series) is future:
            del self._newest[series]
        if not outcome.cancelled():
            outcome.result()

    def _enqueue(self, job: Job) -> Future[Result]:
        future: Future[Result] = Future()
        self._waiting.append((job, future))
        self._thread.submit(self._drain)
        return future

    def _drain(self) -> None:
        taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
        batch = [(job, future) for job, future in taken if future.set_running_or_notify_cancel()]
        self.late |= len(batch) < len(taken)
        if batch:
            self._began = uptime.now()
            self._run_batch(batch)
            self._began, self.late = None, False

    def _run_batch(self, batch: list[tuple[Job, Future[Result]]]) -> None:
        try:
            results = list(zip(batch, self._run([job for job, _ in batch]), strict=True))
        except Exception as error:
            if len(batch) == 1:
                self._failures += 1
                self.failure = repr(error)
                batch[0][1].set_exception(error)
            else:  # One bad job must not fail the others.
                for each in batch:
                    self._run_batch([each])
        else:
            self._failures = 0
            for (_, future), result in results:
                future.set_result(result)
