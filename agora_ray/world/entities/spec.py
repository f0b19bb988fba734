"""Describes a learned game to the server and to scripts: its adapter's spec, and the sizes that its captures showed."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from agora_ray import adapter
from agora_ray.errors import AgoraError
from agora_ray.world.entities.schema import Schema, checked, schema_of
from agora_ray.world.entities.trajectory import MAX_CELLS, MAX_LAYERS
from agora_ray.world.spec import PLAYER, BaseSpec
from agora_ray.world.state import BODIES, SEATS

MAX_SLOTS = 1536
LARGEST_VIEW = (1280, 720)
_MAX_FRAME_RATE = 30
_TURN_BASED_RATE = 10  # A game this slow takes one tick in each update.
_Seats = Annotated[int, Field(ge=1, le=SEATS)]
_Side = Annotated[int, Field(ge=0, le=MAX_CELLS)]


@dataclass(frozen=True)
class Observed:
    """Which of an entity's optional fields the game gives for one kind."""

    angle: bool = False
    frame: bool = False
    health: Annotated[float, Field(gt=0)] | None = None  # The most that was seen.


@dataclass(frozen=True)
class EntitySpec(BaseSpec):
    """A session's `tick` counts frames, two to an update. An update is `update_ticks` of the game's own."""

    game: adapter.Spec
    slots: Annotated[int, Field(ge=BODIES, le=MAX_SLOTS)]
    seats: _Seats
    least_players: _Seats  # That an episode began with. So many bodies are there even if their seats are empty.
    observed: tuple[Observed, ...]  # By kind.
    players_return: bool = False  # Whether a player's body has ever appeared in the course of an episode.
    map_shape: tuple[Annotated[int, Field(ge=0, le=MAX_LAYERS)], _Side, _Side] = (0, 0, 0)  # Layers, rows and columns.
    walls: tuple[Annotated[int, Field(ge=0)], ...] = ()  # The tiles that stop players, for maps and observations.
    foes: tuple[Annotated[int, Field(ge=0)], ...] = ()  # Kinds, if the game ends when the last of them all has gone.

    def __post_init__(self) -> None:
        checked(self.game)
        layers, height, width = self.map_shape
        fits = len(self.observed) == len(self.schema.kinds) and bool(layers) == bool(self.game.tiles)
        if not fits or height * width > 4 * MAX_CELLS or any(tile >= len(self.game.tiles) for tile in self.walls):
            raise AgoraError("the spec's sizes do not fit its game")

    __hash__ = BaseSpec.__hash__  # A dataclass would hash every field on each call.

    @cached_property
    def schema(self) -> Schema:
        return schema_of(self.game)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.game.name

    @property
    def credit(self) -> str:  # type: ignore[override]
        return self.game.credit

    @property
    def environments(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.game.name,)

    @property
    def buttons(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.game.buttons

    @property
    def tiles(self) -> tuple[adapter.Tile, ...]:
        return self.game.tiles

    @property
    def projection(self) -> tuple[adapter.Point, adapter.Point]:
        return self.game.projection

    @cached_property
    def kinds(self) -> tuple[adapter.Kind, ...]:
        """Each with its team."""
        teams = (int(kind.role not in (PLAYER, "companion")) for kind in self.schema.kinds)
        pairs = zip(self.schema.kinds, teams, strict=True)
        return tuple(kind if kind.team is not None else replace(kind, team=team) for kind, team in pairs)

    @cached_property
    def playable(self) -> tuple[str, ...]:
        return tuple(kind.name for kind in self.kinds if kind.role == PLAYER)

    @cached_property
    def full_health(self) -> np.ndarray:
        """By kind, with a last entry for an empty slot."""
        return np.maximum(self.schema.health, [*(each.health or 0 for each in self.observed), 1])

    @property
    def update_ticks(self) -> int:
        rate = self.game.tick_rate
        return 1 if rate <= _TURN_BASED_RATE else max(math.ceil(2 * rate / _MAX_FRAME_RATE - 0.01), 2)

    @property
    def step_ticks(self) -> int:
        """For how many frames a step of the world shows."""
        return 2 if self.update_ticks == 1 else 1

    @property
    def tick_rate(self) -> int:
        """Frames a second."""
        return round(2 * self.game.tick_rate / self.update_ticks)

    @property
    def step_rate(self) -> float:
        return self.tick_rate / self.step_ticks

    @cached_property
    def view(self) -> tuple[int, int]:
        """The size of generated frames. Video needs even numbers."""
        frame = self.game.frame
        zoom = min(self.game.zoom or 1, max(LARGEST_VIEW) / max(frame), min(LARGEST_VIEW) / min(frame))
        width, height = (max(2 * round(side * zoom / 2), 16) for side in frame)
        return width, height

    @cached_property
    def _names(self) -> dict[str, tuple[str, ...]]:
        names = {table: tuple(row.name for row in getattr(self, table)) for table in ("kinds", "tiles")}
        return names | {"environments": self.environments, "buttons": self.buttons}
