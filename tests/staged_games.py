"""Games that are learned whole, built by hand, in which nothing happens but what a test writes into the state."""

from typing import Any

import numpy as np

from agora_ray.adapter import Kind, Spec, Tile
from agora_ray.world.entities.engine import Births, EntityEngine, TickOutcome
from agora_ray.world.entities.rules import EntityRules
from agora_ray.world.entities.schema import HEALTH, X, Y
from agora_ray.world.entities.spec import EntitySpec, Observed
from agora_ray.world.entities.state import EntityState, Starts
from agora_ray.world.state import BODIES

COIN = Kind("coin", (16, 16))
FROG_AT, COIN_AT = (100, 60), (160, 60)


def court(seats: int = 2, **changes: Any) -> EntitySpec:
    """No tiles, a fixed camera, a score for each frog, and no health."""
    frog = Kind("frog", (24, 24), role="player", aims=True, attributes=("score",))
    fields = {"buttons": ("jump",), "attributes": ("time_left",), "camera": (300, 100)} | changes
    return EntitySpec(Spec("Court", (600, 200), (frog, COIN), **fields), BODIES, seats, 1, (Observed(), Observed()))


def cave(**changes: Any) -> EntitySpec:
    """One seat, tiles, a camera that follows, a tall picture, and a frog with 9 points of health."""
    frog = Kind("frog", (24, 24), role="player", attributes=("wood", "stone"))
    game = Spec("Cave", (200, 400), (frog, COIN), tiles=(Tile("air"), Tile("rock")), tile=20, **changes)
    return EntitySpec(game, BODIES, 1, 1, (Observed(health=9), Observed()), map_shape=(1, 6, 10), walls=(1,))


class StagedGame:
    """A frog for each of `players`, and a coin."""

    def __init__(self, spec: EntitySpec, players: int = 1) -> None:
        kind = np.array([0, 1, spec.schema.world_kind])
        values = np.zeros((3, spec.schema.columns), np.float32)
        values[:2, [X, Y]], values[:, HEALTH] = (FROG_AT, COIN_AT), spec.full_health[kind]
        starts = Starts(np.array([3]), kind, values, np.zeros((1, *spec.map_shape), np.uint16), values)
        self.spec, self.rules = spec, EntityRules(spec, starts)
        self.state = self.rules.new_world(0)
        self.buttons: list[int] = []  # Those that the first body held, tick by tick.
        self._engine = EntityEngine(self.rules, self._predict, np.full(3, np.inf))
        for seat in range(players):
            self.rules.join(self.state, seat)

    def set(self, slot: int, **attributes: float) -> None:
        """Slot -1 is the world."""
        row = self.state.rows[0, slot]
        for name, value in attributes.items():
            row["values"][self.spec.schema.carried[row["kind"]][name]] = value

    def update(self) -> EntityState:
        return self._engine.update(self.state)

    def _predict(self, rows: np.ndarray, *_: np.ndarray) -> TickOutcome:
        self.buttons.append(int(rows["buttons"][0]))
        never, none = np.zeros(len(rows), bool), np.zeros(0, int)
        births = Births(none, none, rows["values"][:0])
        return TickOutcome(rows["values"].copy(), never, never, births, np.zeros((0, 5), int), none)
