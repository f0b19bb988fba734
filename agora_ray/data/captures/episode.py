"""A recorded episode, and the reading and writing of its .npz file."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.files import write_file
from agora_ray.world.outcome import Outcome
from agora_ray.world.prefix import TICKS_PER_UPDATE, WINDOW, build_prefix
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import State
from agora_ray.world.tables import Tables

WHOLE_WINDOW = (0, 0, *WINDOW)


@dataclass(frozen=True)
class RecordedClip:
    """Consecutive updates of one seat's view."""

    tick: int  # The row of the episode's states that the first frame shows.
    seat: int
    origins: np.ndarray  # [updates, 2]
    frames: np.ndarray  # uint8 [updates, T, H, W, 3]
    step_ticks: int = 1  # For how many frames each row of the states is shown.
    covered: tuple[int, ...] = WHOLE_WINDOW  # The box of the windows that the game drew. The rest is black.

    def ticks(self, states: State, update: int) -> State:
        frames = update * TICKS_PER_UPDATE + np.arange(TICKS_PER_UPDATE)
        return State.join([states[row] for row in (self.tick + frames // self.step_ticks).tolist()])

    def prefixes(self, tables: Tables, states: State) -> np.ndarray:
        """[updates, T, TOKENS, FIELDS]"""
        origins = enumerate(self.origins)
        return np.stack([build_prefix(tables, self.ticks(states, i), self.seat, origin) for i, origin in origins])


@dataclass(frozen=True)
class Episode:
    """Row i of `states` has the controls held on that tick, and row i of `outcomes` what came of them."""

    segment: str
    states: State
    outcomes: Outcome
    clips: tuple[RecordedClip, ...]


def write_episode(path: Path, episode: Episode) -> None:
    arrays = {"segment": np.array(episode.segment)}
    arrays |= {f"state/{name}": getattr(episode.states, name) for name in State.__annotations__}
    arrays |= {f"outcome/{name}": column for name, column in episode.outcomes._asdict().items()}
    arrays["clips"] = np.array([(clip.tick, clip.seat) for clip in episode.clips], np.int32).reshape(-1, 2)
    for index, clip in enumerate(episode.clips):
        # Pixel rows go outermost, so that deflate's 32 KB window reaches the same row of the previous frame.
        arrays |= {f"origins/{index}": clip.origins, f"frames/{index}": np.moveaxis(clip.frames, 2, 0)}
        if clip.covered != WHOLE_WINDOW:
            arrays[f"covered/{index}"] = np.array(clip.covered)
    write_arrays(path, arrays)


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.array(array, order="C"))
    write_file(path, packed.getvalue())


def read_episode(path: Path, spec: WorldSpec, frames: bool = True) -> Episode:
    with opened(path) as arrays:
        states = State.empty(spec, len(arrays["state/tick"]))
        for name in State.__annotations__:
            states.records[name] = arrays[f"state/{name}"]
        clips = []
        for index, (tick, seat) in enumerate(arrays["clips"].tolist() if frames else ()):
            windows = np.moveaxis(arrays[f"frames/{index}"], 0, 2)
            covered = tuple(map(int, arrays.get(f"covered/{index}", WHOLE_WINDOW)))
            clips.append(RecordedClip(tick, seat, arrays[f"origins/{index}"], windows, spec.step_ticks, covered))
        outcomes = Outcome(*(arrays[f"outcome/{name}"] for name in Outcome._fields))
        return Episode(str(arrays["segment"]), states, outcomes, tuple(clips))


def read_segment(path: Path) -> str:
    with opened(path) as arrays:
        return str(arrays["segment"])


def has_clips(path: Path) -> bool:
    with opened(path) as arrays:
        return len(arrays["clips"]) > 0


@contextmanager
def opened(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise AgoraError(f"{path} is damaged ({error}): delete it, and `agora record` will make it again") from error
