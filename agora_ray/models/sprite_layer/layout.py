"""What the picture's networks need to know of a game. Each of the two kinds of world has a layout."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import numpy as np

from agora_ray.models.sprite_layer.placements import Placements
from agora_ray.world.view import CameraTarget, PixelBox


class Located(NamedTuple):
    """Tiles or entities, for the prefix."""

    pose: np.ndarray
    place: np.ndarray  # [N, 2], in the pixels of the whole map.
    id: np.ndarray  # The same for an entity from tick to tick. For a tile, whether it is above the lowest layer.


class Layout(Protocol):
    """`shown` is what one frame is drawn from. It has a `clock` and a `seed`, and the rest is the layout's own."""

    view: tuple[int, int]
    sizes: np.ndarray  # [pictures, 2]
    families: np.ndarray  # By pose: its look, kind or tile.
    contexts: int  # How many values `context` can give.
    entity_groups: int  # The groups of `Placements` below this are entities.
    depths: list[float]  # To start with. See `Placements.order`.
    tint_count: int

    def show(self, states: Any, row: int, target: CameraTarget) -> Any: ...

    def corner(self, shown: Any) -> np.ndarray:
        """The frame's top left pixel, in those of the whole map."""

    def draw_list(self, shown: Any) -> Placements:
        """All the sprites in view."""

    def foreground(self, shown: Any) -> tuple[Hashable, Placements]:
        """A key for the ground, or None if that cannot be cached, and the other sprites."""

    def ground(self, key: Any, box: PixelBox) -> Placements:
        """From the box's corner."""

    def opacity_limits(self, picture: int) -> np.ndarray | None:
        """[2, h, w]: the least and the most that its pixels can have, if the geometry says."""

    def tints(self, shown: Any) -> tuple[int, ...]:
        """The colour matrices that apply to the frame, in turn."""

    def tiles(self, shown: Any, box: PixelBox) -> Located:
        """At least those in the box."""

    def entities(self, shown: Any) -> Located: ...

    def context(self, shown: Any) -> tuple[int, int]:
        """What the camera's token and the roster's say."""
