"""Writes files as an engine would: Snowfight's, through the example, and a simpler game's in other layouts."""

import csv
import json
import runpy
import sys
from fractions import Fraction
from functools import cache
from pathlib import Path
from unittest import mock

import av
import numpy as np
from PIL import Image
from typer.testing import CliRunner

from agora_ray.cli import app
from agora_ray.data.importer.convert import import_files

ROOT = Path(__file__).parents[3]
with mock.patch.object(sys, "path", [str(ROOT / "examples"), *sys.path]):
    EXAMPLE = runpy.run_path(str(ROOT / "examples/snowfight_files.py"))
play = cache(EXAMPLE["play"])


def agora(*arguments):
    """Runs a command in this process. Returns its JSON, and lets its error through."""
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    answer = json.loads(done.stdout)
    assert done.exit_code == bool(answer.get("faults"))
    return answer


def notes(folder):
    found = agora("captures", "check", folder)
    assert not found["faults"]
    return [note.removeprefix(f"{folder}/") for note in found["notes"]]


def faults(folder):
    found = agora("captures", "check", folder)["faults"]
    return [(Path(fault["file"]).name, fault["row"], fault["cause"]) for fault in found]


def imported(folder):
    captures = import_files(folder, folder / "captures", print)
    return captures.spec, list(map(captures.read, captures.episodes()))


def documented_spec():
    return json.loads((ROOT / "docs/own-files.md").read_text().split("```json\n")[1].split("```")[0])


def write_spec(folder, spec):
    (folder / "spec.json").write_text(json.dumps(spec))


def write_tables(folder, tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)


def write_view(path, frames, rate=30, codec="libx264", pixels="yuv420p", flag=lambda stream: None, **options):
    if not path.suffix:
        path.mkdir()
        for number, frame in enumerate(frames):
            Image.fromarray(frame).save(path / f"frame{number}.png", compress_level=1)
        return
    with av.open(path, "w") as video:
        usual = {"preset": "ultrafast", "crf": "12"} if codec == "libx264" else {}
        stream = video.add_stream(codec, Fraction(rate), usual | options)
        stream.height, stream.width, stream.pix_fmt = *frames[0].shape[:2], pixels
        flag(stream)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        video.mux(stream.encode())


def delayed(frames, lag):
    """Keeps the length, so that only the content of the frames shows the lag."""
    return [frames[index] for index in np.clip(np.arange(len(frames)) - lag, 0, len(frames) - 1)]


def snowfight(folder, seed=1, ticks=30, **spec):
    """One run, with the finished spec."""
    EXAMPLE["write_run"](folder, *play(seed, ticks))
    write_spec(folder, documented_spec() | spec)
    return folder


class Walkers:
    """Walkers on mottled ground, with no tiles, no buttons and no agents. Its unit is a pixel."""

    FRAME, SIZE = (148, 108), 12
    COLOURS = (255, 0, 0), (0, 0, 255)

    def __init__(self, ticks, players=1, rate=30, fixed=False, seed=0):
        self.fixed, self.rate = fixed, rate
        ways = np.exp(0.5j * np.pi * np.random.default_rng(seed).integers(4, size=(ticks, players))).round()
        self.moves = ways.repeat(rate // 5, 0)[:ticks]
        self.points = np.full((ticks, players), complex(*self.FRAME) / 2) + 24 * np.arange(players)
        for tick in range(1, ticks):
            point = self.points[tick - 1] + self.moves[tick - 1] * 60 / rate
            self.points[tick] = point.real.clip(6, self.FRAME[0] - 6) + 1j * point.imag.clip(6, self.FRAME[1] - 6)
        mottle = np.random.default_rng(0).integers(60, 160, (40, 40, 1), np.uint8)
        self.ground = mottle.repeat(12, 0).repeat(12, 1).repeat(3, 2)

    @property
    def spec(self):
        kinds = [{"name": "walker", "size": [self.SIZE] * 2, "role": "player", "steering": "four"}]
        place = {"camera": [side / 2 for side in self.FRAME]} if self.fixed else {"bounds": [0, 0, *self.FRAME]}
        return {"format": 1, "name": "Yard", "frame": self.FRAME, "kinds": kinds, "tick_rate": self.rate} | place

    @property
    def tables(self):
        entities = [(tick, f"p{n}", "walker", at.real, at.imag) for (tick, n), at in np.ndenumerate(self.points)]
        actions = [(tick, f"p{n}", way.real, way.imag) for (tick, n), way in np.ndenumerate(self.moves)]
        return {
            "entities": [("tick", "id", "kind", "x", "y"), *entities],
            "actions": [("tick", "id", "move_x", "move_y"), *actions],
        }

    def frames(self, player=0):
        (width, height), half, frames = self.FRAME, self.SIZE // 2, []
        for points in self.points + complex(width, height):
            picture = self.ground.copy()
            for at, colour in zip(points, self.COLOURS, strict=False):
                picture[int(at.imag) - half : int(at.imag) + half, int(at.real) - half : int(at.real) + half] = colour
            corner = complex(width, height) if self.fixed else points[player] - complex(width, height) / 2
            frames.append(picture[int(corner.imag) :, int(corner.real) :][:height, :width].copy())
        return frames

    def write(self, folder, lag=0):
        write_tables(folder, self.tables)
        write_spec(folder, self.spec)
        several = self.points.shape[1] > 1 and not self.fixed
        for player in range(self.points.shape[1] if several else 1):
            view = folder / (f"view-p{player}.mp4" if several else "view.mp4")
            write_view(view, delayed(self.frames(player), lag), self.rate)
        return folder
