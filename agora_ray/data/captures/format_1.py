"""Reads format 1's captures of a game that has an adapter or files: its states as scenes, and its clips as frames."""

from collections.abc import Hashable
from pathlib import Path

import numpy as np

from agora_ray import adapter
from agora_ray.data.adapters import RecordedFrame
from agora_ray.data.captures.episode import read_episode
from agora_ray.data.captures.scenes import PackedFrame, SceneEpisode
from agora_ray.world.entities.schema import Schema, schema_of
from agora_ray.world.entities.trajectory import TrajectoryWriter
from agora_ray.world.scenes import game_of, scene_of
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import SEATS, State


def read_as_scenes(path: Path, spec: WorldSpec, frames: bool) -> SceneEpisode:
    episode, schema = read_episode(path, spec), schema_of(game_of(spec))
    states, writer = episode.states, TrajectoryWriter(schema)
    ids: list[dict[int, int]] = []  # By row and seat.
    playing = np.flatnonzero(states.present[:, :SEATS].any(1))
    start = int(playing[0]) if len(playing) and playing[0] < len(states) - 1 else 0
    for row in range(start, len(states)):
        _add_scene(spec, schema, writer, states[row])
        ids.append(
            {
                seat: writer.id_of(int(states.id[row, seat]))
                for seat in np.flatnonzero(states.present[row, :SEATS]).tolist()
            }
        )
        if writer.over and len(writer) > 1:
            break
    packed = []
    for clip in episode.clips if frames else ():
        for index in range(0, clip.length, spec.step_ticks):
            tick = clip.row(index) - start
            if 0 <= tick < len(ids) and clip.seat in ids[tick]:
                packed.append(PackedFrame.of(RecordedFrame(tick, ids[tick][clip.seat], clip.frame(index))))
    return SceneEpisode(episode.segment, writer.finish(), packed)


def _add_scene(spec: WorldSpec, schema: Schema, writer: TrajectoryWriter, state: State) -> None:
    scene, controls = scene_of(spec, state), dict[Hashable, adapter.Controls]()
    for slot in np.flatnonzero(state.present[0]).tolist():
        held = tuple(name for bit, name in enumerate(spec.buttons) if state.buttons[0, slot] >> bit & 1)
        move, aim = (schema.to_screen(complex(each[0, slot])) for each in (state.move, state.aim))
        controls[int(state.id[0, slot])] = adapter.Controls(move, aim, held)
    writer.add_scene(scene)
    writer.add_controls(controls)
