"""Runs many updates in one call, with a progress bar: stepping sessions, and rerunning or rendering recordings."""

import asyncio
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from agora_ray.client.archive import Origin
from agora_ray.client.arguments import name_camera, plain, read_camera
from agora_ray.client.clip import Clip
from agora_ray.client.driver import Models, render_at
from agora_ray.client.policies import read_actions
from agora_ray.client.realtime import RealtimeDriver
from agora_ray.client.recording import MAX_UPDATES, Recording
from agora_ray.client.stepping import MAX_CALL_UPDATES, ActionSchedule, SteppedDriver, advance, simulate
from agora_ray.errors import AgoraError
from agora_ray.progress import progress_bar
from agora_ray.world.entities.state import EntityState
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import empty_state

T = TypeVar("T")
_TICKS_PER_RENDER = 15 * TICKS_PER_UPDATE
_threads = ThreadPoolExecutor(64, "agora")  # More than asyncio's default, so that many steps can share a batch.


async def in_thread(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_threads.submit(work))


def check_updates(updates: object) -> int:
    if type(count := plain(updates)) is not int or not 1 <= count <= MAX_UPDATES:
        raise AgoraError(f"{updates!r} is not a number of updates: give a whole number from 1 to {MAX_UPDATES}")
    return count


def roll_out(
    drivers: Sequence[SteppedDriver],
    updates: int,
    actions: Sequence[Any],
    progress: bool,
    cancelled: threading.Event | None = None,
) -> list[Recording]:
    schedules = [_read_schedule(driver, own, updates) for driver, own in zip(drivers, actions, strict=True)]
    with ExitStack() as stack, progress_bar("rolling out", updates * len(drivers), "update", progress) as bar:
        recordings = [stack.enter_context(driver.record()) for driver in drivers]
        for transitions in advance(drivers, schedules, updates):
            bar.update(sum(map(len, transitions)))
            if cancelled and cancelled.is_set():
                break
    return recordings


def watch(driver: RealtimeDriver, updates: int, progress: bool) -> Recording:
    with driver.record() as recording, progress_bar("watching", updates, "update", progress) as bar:
        for update in range(updates):
            driver.wait(lambda: len(recording) > update)  # noqa: B023
            bar.update()
    return recording[:updates]


def rerun_recording(models: Models, recording: Recording, progress: bool) -> Recording:
    """Simulates from the inputs alone, except that it takes the recorded world at each cut."""
    count, state = len(recording), recording._cuts[0]
    cuts = [update for update in recording._cuts.copy() if update < count]
    bounds = sorted({*range(0, count, MAX_CALL_UPDATES), *cuts, count})
    rerun = Recording(Origin(models.rules.spec, models.bundle_id, recording._origin.size), state)
    with progress_bar("simulating", count, "update", progress) as bar:
        for start, stop in pairwise(bounds):
            steering = np.array(recording._steering[start:stop])
            (transitions,) = simulate(models, [recording._cuts.get(start, state)], steering)
            for transition in transitions:
                rerun._add(transition)
            state = transitions[-1].ticks[TICKS_PER_UPDATE - 1]
            bar.update(stop - start)
    return rerun.stop()


def render_clip(
    models: Models, recording: Recording, camera: object, size: tuple[int, int] | None, progress: bool
) -> Clip:
    if not len(recording):
        raise AgoraError("this recording is empty")
    spec, ticks = models.rules.spec, recording._states(len(recording))
    all_bodies = empty_state(spec)
    all_bodies.kind[0] = ticks.kind.max(0)  # A body that joins later can be followed too.
    if isinstance(all_bodies, EntityState):
        all_bodies.wishes[0] = np.where(ticks.seated.any(0), 0, -1)
    target = read_camera(spec, all_bodies, camera)
    history_key = secrets.token_hex(6)
    parts = []
    with progress_bar("rendering", len(ticks) // TICKS_PER_UPDATE, "update", progress) as bar:
        for first in range(0, len(ticks), _TICKS_PER_RENDER):
            parts += render_at(models, size, history_key, ticks[first : first + _TICKS_PER_RENDER], [target])
            bar.update(len(parts[-1]) // TICKS_PER_UPDATE)
    return Clip(spec, np.concatenate(parts), ticks, name_camera(target))


def _read_schedule(driver: SteppedDriver, actions: Any, updates: int) -> ActionSchedule:
    if isinstance(actions, Mapping) or not isinstance(actions, Sequence):
        return [read_actions(driver.spec, actions, driver.seats)] * updates
    if len(actions) != updates:
        raise AgoraError(f"a list of actions needs one entry for each of the {updates} updates, not {len(actions)}")
    return [read_actions(driver.spec, each, driver.seats) for each in actions]
