"""Records episodes in Ray tasks, which send their files back so that no shared folder is needed."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import ray

from agora_ray.bundle import Bundle
from agora_ray.data.captures import recorder
from agora_ray.data.captures.folder import AnyCaptures
from agora_ray.data.sources import open_source
from agora_ray.errors import AgoraError
from agora_ray.files import write_file
from agora_ray.ray_utils.calls import cause_of


@ray.remote
def _record(
    game: str, captures: AnyCaptures, seed: int, batch: recorder.Plan, bundle: Bundle | None
) -> dict[int, bytes]:
    source = open_source(game)
    if not source.has_spec(captures.spec):
        raise AgoraError(f"a worker has another version of {game}")
    learned = None
    if bundle:
        from agora_ray.inference.simulator import Simulator  # Only this needs torch.

        learned = Simulator(bundle).engine
    with tempfile.TemporaryDirectory() as folder:
        scratch = replace(captures, path=Path(folder))
        written = source.write(scratch, seed, batch, learned)
        return {number: scratch.episode_path(seed, number).read_bytes() for number in written}


def record_on_ray(
    game: str,
    captures: AnyCaptures,
    episodes: int,
    seed: int,
    done: Callable[[int], None],
    bundle: Bundle | None,
    workers: int,
) -> None:
    """Writes the episodes that are missing, as one process would. `done` is told how many the folder has."""
    batches = recorder.missing(open_source(game).segments, captures, episodes, seed, workers)
    finished = episodes - sum(map(len, batches))
    done(finished)
    captures_ref, bundle_ref = ray.put(captures), ray.put(bundle)
    calls = (_record.remote(game, captures_ref, seed, batch, bundle_ref) for batch in batches)
    running = list(islice(calls, workers))
    while running:
        (ready,), running = ray.wait(running)
        try:
            files = ray.get(ready)
        except ray.exceptions.RayError as error:
            raise AgoraError(f"a worker could not record ({cause_of(error)}); what was finished is kept") from None
        for number, data in files.items():
            write_file(captures.episode_path(seed, number), data)
        finished += len(files)
        done(finished)
        running += islice(calls, 1)
