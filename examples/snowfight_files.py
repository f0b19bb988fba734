"""Plays Snowfight with random controls, and writes each run as an engine would: four tables and a video.

    python examples/snowfight_files.py files --runs 8

docs/own-files.md describes the files. Nothing that writes them uses agora-ray.
"""

import argparse
import csv
import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
from snowfight import FRAME, Snowfight

TILES = np.array(["snow", "rock", "drift"])


def play(seed, ticks):
    """The tables by name, and a frame for each tick. A run ends early if the child falls."""
    game, rng, frames = Snowfight(), np.random.default_rng([seed, 1]), []
    game.reset(seed)
    entities = [("tick", "id", "kind", "x", "y", "angle", "health")]
    actions = [("tick", "id", "move_x", "move_y", "throw")]
    tiles, changes = TILES[game.tiles].tolist(), [("tick", "x", "y", "tile")]
    for tick in range(ticks):
        # First the world as it is on this tick, and as it is drawn...
        for thing in (game.child, *game.snowmen, *game.snowballs):
            numbers = thing.at.real, thing.at.imag, np.angle(thing.way, deg=True)
            entities.append((tick, thing.id, thing.kind, *np.round(numbers, 5).tolist(), thing.health))
        frames.append(game.frame(game.child.id))
        if game.child.health <= 0:  # This tick is written too, so that the fall is learned.
            break

        # ...then what is held from this tick to the next.
        if tick == 0 or rng.random() < 0.1:
            way = np.exp(0.25j * np.pi * rng.integers(8)) * (rng.random() < 0.85)
            move, throw = np.round([way.real, way.imag], 5).tolist(), rng.random() < 0.3
        actions.append((tick, game.child.id, *move, int(throw)))
        before = game.tiles.copy()
        game.step({game.child.id: SimpleNamespace(move=move, buttons=["throw"] * throw)})
        changes += [(tick + 1, x, y, TILES[game.tiles[y, x]]) for y, x in np.argwhere(game.tiles != before)]
    return {"entities": entities, "actions": actions, "tiles": tiles, "tile_changes": changes}, frames


def write_run(folder, tables, frames):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    with av.open(folder / "view.mp4", "w") as video:
        stream = video.add_stream("libx264", 30, {"crf": "14", "preset": "veryfast"})
        stream.width, stream.height = FRAME
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        video.mux(stream.encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=8)
    parser.add_argument("--ticks", type=int, default=600, help="the most in a run")
    parser.add_argument("--seed", type=int, default=0, help="of the first run")
    parser.add_argument("--spec", action="store_true", help="also write the finished spec.json")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    # The folder may hold your own game's files, so nothing in it is replaced.
    for seed in range(given.seed, given.seed + given.runs):
        if (run := given.folder / f"run-{seed}").exists():
            print(f"{run} exists, and is left as it is")
            continue
        with tempfile.TemporaryDirectory(prefix=".", dir=given.folder) as scratch:
            write_run(draft := Path(scratch, run.name), *play(seed, given.ticks))
            draft.rename(run)
    if given.spec and (given.folder / "spec.json").exists():
        print(f"{given.folder / 'spec.json'} exists, and is left as it is")
    elif given.spec:
        (given.folder / "spec.json").write_text(json.dumps({"format": 1, **asdict(Snowfight.spec)}, indent=1))
