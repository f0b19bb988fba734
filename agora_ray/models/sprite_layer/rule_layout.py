"""The layout of a world with rule tables, whose spec lists every pose, its box and its layer."""

from typing import NamedTuple

import numpy as np

from agora_ray.models.sprite_layer.layout import Located
from agora_ray.models.sprite_layer.placements import Placements
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import SEATS, State
from agora_ray.world.view import CameraTarget, PixelBox, Poses, Viewport, box_at, camera_for, joined

_OVERLAP = 0.04  # Tiles by which one's picture may reach into the next.


class RuleShown(NamedTuple):
    things: Poses
    tiles: bytes
    corner: np.ndarray
    clock: int
    seed: int
    environment: int
    players: int


class RuleLayout:
    """A picture is a pose. Entities are one group and tiles another, and a sprite's `foot` gives the whole order."""

    entity_groups, tint_count = 1, 0

    def __init__(self, spec: WorldSpec, viewport: Viewport) -> None:
        self.spec, self.camera, self.view = spec, camera_for(spec, viewport), viewport.size
        self.sizes, self.families = self.camera.size, self.camera.look
        self.contexts, self.depths = SEATS + 1 + len(spec.environments), [0.0] * 3
        moving = self.camera.tables.tile_cover[self.camera.tables.tile_period > 0]
        self._is_ground = (self.camera.layer == 0) & ~np.isin(self.camera.look, moving)  # By pose: flat and still.

    def show(self, states: State, row: int, target: CameraTarget) -> RuleShown:
        view = self.camera.things(states, row), states.tiles[row].tobytes(), self.camera.origin(states, row, target)
        players = min(states.seated[row].sum(), SEATS)  # A larger party counts as a full one of the usual size.
        numbers = states.tick[row], states.seed[row], states.environment[row], players
        return RuleShown(*view, *map(int, numbers))

    def corner(self, shown: RuleShown) -> np.ndarray:
        return shown.corner

    def draw_list(self, shown: RuleShown) -> Placements:
        box = box_at(shown.corner, self.view)
        tiles = self.camera.floors(shown.tiles, box), self.camera.covers(shown.tiles, box, shown.clock)
        return self._placed(joined(*tiles, shown.things), box)

    def foreground(self, shown: RuleShown) -> tuple[bytes, Placements]:
        box = box_at(shown.corner, self.view)
        covers = self.camera.covers(shown.tiles, box, shown.clock)
        return shown.tiles, self._placed(joined(covers.where(~self._is_ground[covers.pose]), shown.things), box)

    def ground(self, key: bytes, box: PixelBox) -> Placements:
        covers = self.camera.covers(key, box, 0)
        return self._placed(joined(self.camera.floors(key, box), covers.where(self._is_ground[covers.pose])), box)

    def opacity_limits(self, picture: int) -> np.ndarray | None:
        """What lies flat on a tile stays on it, and a floor fills it."""
        camera = self.camera
        if camera.layer[picture]:
            return None
        pixels = np.moveaxis(np.indices(self.sizes[picture][::-1])[::-1], 0, -1) + 0.5 - camera.anchor[picture]
        off_middle = np.abs(pixels @ camera.unprojection).max(-1)
        is_floor = camera.look[picture] in camera.tables.tile_ground
        return np.stack([(off_middle <= 0.5) & is_floor, off_middle < 0.5 + _OVERLAP]).astype(np.float32)

    def tints(self, shown: RuleShown) -> tuple[int, ...]:
        return ()

    def tiles(self, shown: RuleShown, box: PixelBox) -> Located:
        both = joined(self.camera.floors(shown.tiles, box), self.camera.covers(shown.tiles, box, shown.clock))
        return Located(both.pose, both.place, both.source == -2)

    def entities(self, shown: RuleShown) -> Located:
        return Located(*shown.things)

    def context(self, shown: RuleShown) -> tuple[int, int]:
        return shown.players, SEATS + 1 + shown.environment

    def _placed(self, poses: Poses, box: PixelBox) -> Placements:
        corner = poses.place - self.camera.anchor.take(poses.pose, 0) - box[:2]
        (left, top), (width, height) = corner.T, self.sizes.take(poses.pose, 0).T
        seen = (left > -width) & (top > -height) & (left < box[2] - box[0]) & (top < box[3] - box[1])
        poses, corner = poses.where(seen), corner.compress(seen, 0)
        size, upright = self.sizes.take(poses.pose, 0), np.full(len(corner), np.nan)
        group = (poses.source < 0).astype(int)
        return Placements(poses.pose, corner, size, upright, corner, group, self.camera.depth(poses), poses.source)
