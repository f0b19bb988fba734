"""Takes frames from a run's videos, and checks them against its tables."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from agora_ray.data.adapters import RecordedFrame, check_shape
from agora_ray.data.captures.boxes import scaled_size
from agora_ray.data.captures.scenes import PackedFrame
from agora_ray.data.diagnostics.alignment import UNRELATED, check_alignment, is_blank
from agora_ray.data.diagnostics.checks import VIEW_SIDE, spread
from agora_ray.data.diagnostics.notes import Note, SceneView
from agora_ray.data.importer import video, video_lag
from agora_ray.data.importer.faults import Faults
from agora_ray.data.importer.runs import Run
from agora_ray.errors import AgoraError
from agora_ray.world.entities.schema import Schema
from agora_ray.world.entities.spec import LARGEST_VIEW

CLIP_FRAMES = 4
_SLACK = 1  # Seconds by which a video's length may differ from the tables'.
_FULL_RATE = 30  # Frames a second.
_ALIGNED_VIEWS = 20


class ViewReader:
    """Reads one video or folder of frames. `player` is the id that it is named for, and `lag` the spec's."""

    def __init__(self, schema: Schema, lag: int, run: Run, path: Path, player: str | None, faults: Faults) -> None:
        self._schema, self._spec, self._lag, self._run = schema, schema.spec, lag, run
        self._path, self._player, self._faults = path, player, faults
        self._info = video.probe(path)
        for text in self._info.notes:
            faults.note(path, text)
        self._size = self._stored_size()
        self._check_length()

    def read(self, count: int) -> list[SceneView]:
        """Adds about `count` frames to the run's episodes, in short clips. Returns smaller ones to check."""
        ticks = self._usable_ticks()
        clips = [ticks[start : start + CLIP_FRAMES] for start in range(0, len(ticks), CLIP_FRAMES)]
        kept = {tick for clip in spread(clips, math.ceil(count / CLIP_FRAMES)) for tick in clip}
        compared = video_lag.ticks_to_compare(self._spec, ticks)
        wanted, views = sorted(kept | compared), []
        small = scaled_size(self._spec, min(VIEW_SIDE, max(self._spec.frame)))
        frames = video.frames_at(self._path, (tick + self._lag for tick in wanted), self._spec.tick_rate)
        for tick, pixels in zip(wanted, frames, strict=True):
            if pixels is None:
                continue
            if pixels.shape[1::-1] != self._info.size:
                raise AgoraError("its frames differ in size")
            episode, own_tick, players = self._run.moments[tick]
            player = players[self._player] if self._player else next(iter(players.values()))
            view = SceneView(episode, own_tick, player, _resized(pixels, small))
            if tick in compared:
                views.append(view)
            if is_blank(view.pixels):
                self._faults.note(self._path, "frames that are black, or of one plain colour, are left out")
            elif tick in kept:
                episode.frames.append(PackedFrame.of(RecordedFrame(own_tick, player, _resized(pixels, self._size))))
        return views

    def misfit(self, views: list[SceneView]) -> Note | None:
        """The likeliest cause, if the views do not fit the tables."""
        views = [each for each in views if not is_blank(each.pixels)] or views
        found = check_alignment(self._schema, spread(views, _ALIGNED_VIEWS))
        if found and found.text != UNRELATED:
            return found
        early, late = (self._lag + each for each in video_lag.find_lags(self._schema, views))
        if early == late == self._lag:
            return found
        text = f"the tables fit better with a video_lag of {early}"
        if early != late:
            text = f"the lag goes from about {early} ticks to {late}: check tick_rate, and that no frames were dropped"
        # Another run's video fits some lag best too, by chance.
        if found and check_alignment(self._schema, spread(list(_delayed(views, late - self._lag)), _ALIGNED_VIEWS)):
            return found if early == late else replace(found, text=f"{found.text}. Or {text}")
        return Note(text)

    def _stored_size(self) -> tuple[int, int]:
        """With square pixels, and no larger than a generated frame."""
        (width, height), aspect = self._info.size, self._info.pixel_aspect
        try:
            check_shape(self._spec, width * aspect, height)
        except AgoraError:
            if aspect == 1 or abs(width * self._spec.frame[1] / (height * self._spec.frame[0]) - 1) > 0.02:
                raise
            self._faults.note(self._path, f"its flag for non-square pixels is ignored, since {width}x{height} fits")
            aspect = 1
        size = width * aspect, height
        scale = min(1, max(LARGEST_VIEW) / max(size), min(LARGEST_VIEW) / min(size))
        return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)

    def _check_length(self) -> None:
        rate, frames, seconds = self._spec.tick_rate, self._info.frames, self._info.seconds
        wanted = len(self._run.ticks) + self._lag
        ticks = f"{len(self._run.ticks)} ticks" + (f" and a lag of {self._lag}" if self._lag else "")
        if not seconds and abs(frames - wanted) > _SLACK * rate:
            raise AgoraError(f"it has {frames} pictures for {ticks}: write one on each tick, or correct video_lag")
        if seconds and abs(seconds - wanted / rate) > _SLACK:
            raise AgoraError(
                f"it lasts {seconds:.1f} s, and {ticks} at {rate:g} a second last {wanted / rate:.1f} s: correct the "
                "spec's tick_rate or video_lag, or trim it, unless it is the video of another run"
            )
        if seconds and frames / seconds < 0.95 * min(rate, _FULL_RATE):
            text = (
                f"with {frames / seconds:.3g} frames a second, some ticks have no frame, and brief poses may be missed"
            )
            self._faults.note(self._path, text)

    def _usable_ticks(self) -> list[int]:
        """From the run's first: those that a frame shows while its player lives."""
        moments, player = self._run.moments, self._player
        if player is not None and not any(player in each.players for each in moments.values()):
            raise AgoraError(f"it is named for {player!r}, which is no player's id")
        if player is None and not self._spec.camera and any(len(each.players) > 1 for each in moments.values()):
            raise AgoraError("the camera follows one of several players: name the view for that one, as view-ID")
        shown = (self._info.shown_ticks(self._spec.tick_rate) - self._lag).tolist()
        if not (ticks := [tick for tick in shown if tick in moments and player in (None, *moments[tick].players)]):
            raise AgoraError("no frame of it falls on a tick on which its player lives: check video_lag")
        return ticks


def _resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.HAMMING))


def _delayed(views: list[SceneView], lag: int) -> Iterator[SceneView]:
    for view in views:
        trajectory, tick = view.episode.trajectory, view.tick - lag
        if 0 <= tick < len(trajectory) and view.player in trajectory.id[trajectory.rows_of(tick)]:
            yield view._replace(tick=tick)
