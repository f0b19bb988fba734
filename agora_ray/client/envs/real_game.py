"""Runs a real game behind the interface of its learned copy, so that environments can use either."""

from collections.abc import Hashable, Sequence

import numpy as np
from PIL import Image

from agora_ray import adapter
from agora_ray.data.adapters import AdapterGame, check_frame
from agora_ray.data.controllers import RANDOM, ways_to_compare
from agora_ray.data.transitions.statistics import fit_spec, measure, pick_starts
from agora_ray.errors import AgoraError
from agora_ray.models.dynamics.tiles import padded
from agora_ray.world.entities.engine import Births, EntityEngine, TickOutcome
from agora_ray.world.entities.rows import points, pressed
from agora_ray.world.entities.rules import EntityRules
from agora_ray.world.entities.schema import ANGLE
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.trajectory import TrajectoryWriter, filled
from agora_ray.world.game import Split
from agora_ray.world.state import SEATS
from agora_ray.world.steering import SteeredRollout
from agora_ray.world.view import CameraTarget
from agora_ray.world.worlds import AnyRules, AnyState, join_states

_PROBES = 4  # Episodes from which a game's sizes are taken, if no bundle gives them.


class RealGame:
    """It holds one world, which `restart` begins. Then `rules` makes the state that goes with it."""

    bundle_id = "(the real game)"
    rules: AnyRules

    def __init__(self, game: adapter.Adapter, spec: EntitySpec | None, teleport: np.ndarray | None) -> None:
        self._source = source = AdapterGame(game)
        if spec is None or teleport is None:
            way = ways_to_compare(source.schema.spec, {})[RANDOM]
            probes = [source.play(Split.SHIPPED, (0, number), way)[0] for number in range(_PROBES)]
            statistics = measure(source.schema, probes)
            spec, teleport = fit_spec(source.schema, probes, statistics, spare=4), statistics.teleport
        elif spec.game != source.schema.spec:
            raise AgoraError(f"{source.schema.spec.name} is not the game of this bundle, which is of {spec.name}")
        self._spec, self._teleport = spec, teleport
        self.restart(0)

    def restart(self, seed: int) -> None:
        self._source.game.reset(seed % 2**31)
        self._writer = TrajectoryWriter(self._spec.schema)
        self._writer.add_scene(self._source.game.scene())
        self._spec = self._spec_for_start()
        self.rules = rules = EntityRules(self._spec, pick_starts(self._spec, [self._writer.finish()]))
        self._engine = EntityEngine(rules, self._tick, self._teleport)

    def rollout(self, worlds: AnyState, steering: np.ndarray) -> AnyState:
        if steering["held"][..., SEATS:].any():
            raise AgoraError("a real game's agents cannot be steered: let only seats learn")
        rollout = SteeredRollout(worlds, steering)
        for state, held in rollout:
            rollout.ticks.append(self._engine.update(state, held))  # type: ignore[arg-type]
        return join_states(rollout.ticks)

    def render(self, history_key: str, ticks: AnyState, targets: Sequence[CameraTarget]) -> list[np.ndarray]:
        """Only the last tick can be drawn. A player who has gone sees what another does, or else black."""
        players, clips = self._players(), []
        for target in targets:
            frame = np.zeros((*self._spec.view[::-1], 3), np.uint8)
            if players:
                player = players.get(int(ticks.id[-1, int(target.real)]), next(iter(players.values())))
                pixels = check_frame(self._spec.game, self._source.game.frame(player))
                frame = np.asarray(Image.fromarray(pixels).resize(self._spec.view, Image.Resampling.BOX))
            clips.append(np.stack([frame] * len(ticks)))
        return clips

    def _spec_for_start(self) -> EntitySpec:
        return self._spec

    def _players(self) -> dict[int, Hashable]:
        """The writer numbers entities as the state does."""
        return {self._writer.id_of(player): player for player in self._writer.players}

    def _tick(
        self, rows: np.ndarray, world: np.ndarray, timers: np.ndarray, tiles: np.ndarray, keys: np.ndarray
    ) -> TickOutcome:
        schema, writer = self._spec.schema, self._writer
        controls = dict.fromkeys(writer.players, adapter.Controls())
        players = self._players()
        for row in rows[schema.is_player[rows["kind"]]]:
            held = tuple(
                name for name, down in zip(schema.spec.buttons, pressed(schema, row["buttons"]), strict=True) if down
            )
            move, aim = (schema.to_screen(complex(row[name])) for name in ("move", "aim"))
            controls[players[row["id"]]] = adapter.Controls(move, aim, held)
        newest = writer.newest_id
        self._source.step(writer, controls)
        writer.add_scene(self._source.game.scene())
        scene = writer.last_rows()
        ids, kind, given = scene[:, 0], scene[:, 1].astype(int), scene[:, 2:]
        matches = rows["id"][:, None] == ids
        after, goes = given[matches.argmax(1)], ~matches.any(1)
        step = points(after) - points(rows["values"])
        heading = np.where(np.abs(step) > 0.01 * schema.pixel, np.angle(step, deg=True) % 360, rows["values"][:, ANGLE])
        values = np.where(goes[:, None], rows["values"], filled(schema, rows["kind"], after, heading))
        goes[-1], new = writer.over, ids > newest
        births = Births(np.full(new.sum(), len(rows) - 1), kind[new], filled(schema, kind[new], given[new]))
        now = padded(schema, writer.tiles, self._spec.map_shape)[None]
        changes = np.column_stack([np.argwhere(now != tiles), now[now != tiles]])
        return TickOutcome(values, goes, np.zeros(len(rows), bool), births, changes, np.zeros(0, int))
