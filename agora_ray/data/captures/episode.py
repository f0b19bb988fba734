"""A recorded episode, and the reading and writing of its .npz file."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from agora_ray.errors import AgoraError
from agora_ray.files import write_file
from agora_ray.inference.format_1.windows import VIEW, follow
from agora_ray.world.outcome import Outcome
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import State
from agora_ray.world.tables import tables
from agora_ray.world.view import TICKS_PER_UPDATE

_FRAMES, _STILLS = "frames/", "stills"
_JPEG_QUALITY = 95  # PNG would take three times the room, and ten times as long to write.
_DAMAGE = OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile, zlib.error, Image.DecompressionBombError


@dataclass(frozen=True)
class RecordedClip:
    """Consecutive frames of one seat's view, a whole number of updates."""

    tick: int  # The row of the episode's states that the first frame shows.
    seat: int
    length: int
    frame: Callable[[int], np.ndarray]  # Reads or draws one, uint8 [height, width, 3].
    step_ticks: int = 1  # For how many frames each row of the states is shown.

    @property
    def updates(self) -> int:
        return self.length // TICKS_PER_UPDATE

    def row(self, frame: int) -> int:
        return self.tick + frame // self.step_ticks

    def ticks(self, states: State, update: int) -> State:
        return states[np.array([self.row(update * TICKS_PER_UPDATE + index) for index in range(TICKS_PER_UPDATE)])]

    def frames(self) -> np.ndarray:
        return np.stack([self.frame(index) for index in range(self.length)])


class Stills(NamedTuple):
    """Staged states that no play led to, and a clip with a frame of each."""

    states: State
    clip: RecordedClip


@dataclass(frozen=True)
class Episode:
    """Row i of `states` has the controls held on that tick, and row i of `outcomes` what came of them."""

    segment: str
    states: State
    outcomes: Outcome
    clips: tuple[RecordedClip, ...]


def write_episode(path: Path, episode: Episode, stills: Stills | None = None) -> None:
    arrays = {"segment": np.array(episode.segment)}
    arrays |= _columns("state", episode.states)
    arrays |= {f"outcome/{name}": column for name, column in episode.outcomes._asdict().items()}
    arrays["clips"] = np.array([(clip.tick, clip.seat, clip.length) for clip in episode.clips], np.int32).reshape(-1, 3)
    clips = {str(number): clip for number, clip in enumerate(episode.clips)}
    if stills:
        clips[_STILLS] = stills.clip
        arrays |= _columns(_STILLS, stills.states) | {"stills_seat": np.array(stills.clip.seat)}
    for name, clip in clips.items():
        for index in range(clip.length):
            Image.fromarray(clip.frame(index)).save(file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY, subsampling=0)
            arrays[f"{_FRAMES}{name}/{index}"] = np.frombuffer(file.getvalue(), np.uint8)
    write_arrays(path, arrays)


def _columns(prefix: str, states: State) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": getattr(states, name) for name in State.__annotations__}


def _read_states(arrays: Mapping[str, np.ndarray], prefix: str, spec: WorldSpec) -> State:
    states = State.empty(spec, len(arrays[f"{prefix}/tick"]))
    for name in State.__annotations__:
        states.records[name] = arrays[f"{prefix}/{name}"]
    return states


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            np.save(member := io.BytesIO(), np.array(array, order="C"))
            method = zipfile.ZIP_STORED if name.startswith(_FRAMES) else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), member.getvalue(), method, compresslevel=1)
    write_file(path, packed.getvalue())


def read_episode(path: Path, spec: WorldSpec, size: tuple[int, int] | None = None) -> Episode:
    """Its frames stay on disk until they are asked for. Any that is not of that `size` is then refused."""
    with opened(path) as arrays:
        states, clips = _read_states(arrays, "state", spec), []
        for number, (tick, seat, *length) in enumerate(arrays["clips"].tolist()):
            if length:
                frame = partial(_read_frame, path, size, number)
                clips.append(RecordedClip(tick, seat, length[0], frame, spec.step_ticks))
            else:
                _check_size(path, VIEW, size)
                clips.append(_format_1_clip(path, spec, states, number, tick, seat, len(arrays[f"origins/{number}"])))
        outcomes = Outcome(*(arrays[f"outcome/{name}"] for name in Outcome._fields))
        return Episode(str(arrays["segment"]), states, outcomes, tuple(clips))


def read_stills(path: Path, spec: WorldSpec, size: tuple[int, int]) -> Stills | None:
    """Apart from the episode, since only the sprites are fitted to them. Format 1 has none."""
    with opened(path) as arrays:
        if "stills_seat" not in arrays:
            return None
        states, frame = _read_states(arrays, _STILLS, spec), partial(_read_frame, path, size, _STILLS)
        return Stills(states, RecordedClip(0, int(arrays["stills_seat"]), len(states), frame))


def _read_frame(path: Path, size: tuple[int, int] | None, clip: int | str, index: int) -> np.ndarray:
    with opened(path) as arrays:
        packed = io.BytesIO(arrays[f"{_FRAMES}{clip}/{index}"].tobytes())
        with Image.open(packed, formats=["JPEG"]) as picture:
            _check_size(path, picture.size, size)
            return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def _check_size(path: Path, found: tuple[int, int], wanted: tuple[int, int] | None) -> None:
    if wanted and found != wanted:
        sizes = "{}x{}, and its folder's are {}x{}".format(*found, *wanted)
        raise AgoraError(f"{path} has a frame of {sizes}: delete it, and `agora record` will make it again")


def _format_1_clip(
    path: Path, spec: WorldSpec, states: State, number: int, tick: int, seat: int, updates: int
) -> RecordedClip:
    """Format 1 holds a larger window for each frame, from which its view is cropped."""
    clip = RecordedClip(tick, seat, updates * TICKS_PER_UPDATE, np.zeros, spec.step_ticks)
    cameras = [follow(tables(spec), clip.ticks(states, update), seat) for update in range(updates)]

    def frame(index: int) -> np.ndarray:
        update, within = divmod(index, TICKS_PER_UPDATE)
        with opened(path) as arrays:
            return cameras[update].crop(np.moveaxis(arrays[f"{_FRAMES}{number}"][:, update], 0, 1))[within].copy()

    return replace(clip, frame=frame)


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
    except _DAMAGE as error:
        raise AgoraError(f"{path} is damaged ({error}): delete it, and `agora record` will make it again") from error
