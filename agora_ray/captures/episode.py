"""One recorded episode, and its file."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.files import replacing
from agora_ray.world.outcome import Outcome
from agora_ray.world.prefix import TICKS_PER_UPDATE, build_prefix
from agora_ray.world.spec import Spec
from agora_ray.world.state import State
from agora_ray.world.tables import Tables


@dataclass(frozen=True)
class Clip:
    """Consecutive updates of one seat's view."""

    tick: int  # The row of the episode's states that the first frame shows.
    seat: int
    origins: np.ndarray  # [updates, 2]
    frames: np.ndarray  # uint8 [updates, T, H, W, 3]

    def ticks(self, states: State, update: int) -> State:
        first = self.tick + update * TICKS_PER_UPDATE
        return states[first : first + TICKS_PER_UPDATE]

    def prefixes(self, t: Tables, states: State) -> np.ndarray:
        """[updates, T, TOKENS, FIELDS]"""
        return np.stack([build_prefix(t, self.ticks(states, i), self.seat, at) for i, at in enumerate(self.origins)])


@dataclass(frozen=True)
class Episode:
    """Row i of `states` has the controls held on that tick, and row i of `outcomes` what came of them."""

    segment: str
    states: State
    outcomes: Outcome
    clips: tuple[Clip, ...]


def write_episode(path: Path, episode: Episode) -> None:
    arrays = {"segment": np.array(episode.segment)}
    arrays |= {f"state/{name}": getattr(episode.states, name) for name in State.__annotations__}
    arrays |= {f"outcome/{name}": column for name, column in episode.outcomes._asdict().items()}
    arrays["clips"] = np.array([(clip.tick, clip.seat) for clip in episode.clips], np.int32).reshape(-1, 2)
    for index, clip in enumerate(episode.clips):
        # With rows outermost, a row lies within deflate's reach of the same row of the frame before.
        arrays |= {f"origins/{index}": clip.origins, f"frames/{index}": np.moveaxis(clip.frames, 2, 0)}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.array(array, order="C"))


def read_episode(path: Path, spec: Spec, frames: bool = True) -> Episode:
    with _opened(path) as arrays:
        states = State.empty(spec, len(arrays["state/tick"]))
        for name in State.__annotations__:
            states.records[name] = arrays[f"state/{name}"]
        clips = tuple(
            Clip(tick, seat, arrays[f"origins/{index}"], np.moveaxis(arrays[f"frames/{index}"], 0, 2))
            for index, (tick, seat) in enumerate(arrays["clips"].tolist() if frames else ())
        )
        outcomes = Outcome(*(arrays[f"outcome/{name}"] for name in Outcome._fields))
        return Episode(str(arrays["segment"]), states, outcomes, clips)


def read_segment(path: Path) -> str:
    with _opened(path) as arrays:
        return str(arrays["segment"])


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise AgoraError(f"{path} is damaged ({error}): delete it, and `agora record` will make it again") from error
