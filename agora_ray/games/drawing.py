"""Draws a view of a world with a game's own sprites."""

from collections.abc import Callable
from functools import cache

import numpy as np

from agora_ray.world.compositing import GroundCache, Patch, blend
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import State
from agora_ray.world.view import CameraTarget, Poses, Viewport, box_at, camera_for, joined

SpriteSheets = Callable[[str, int, int], np.ndarray]


class SpriteDrawer:
    """`sprites(look, facing, frame)` gives premultiplied RGBA, float [h, w, 4], in the look's box times the zoom."""

    def __init__(self, spec: WorldSpec, viewport: Viewport, sprites: SpriteSheets) -> None:
        self.camera, self._sprites = camera_for(spec, viewport), sprites
        self._patch, self._ground = cache(self._make_patch), GroundCache(self._draw_ground)

    def draw(self, states: State, row: int, target: CameraTarget) -> np.ndarray:
        """uint8 [height, width, 3]"""
        camera, tiles = self.camera, states.tiles[row].tobytes()
        origin, size = camera.origin(states, row, target), camera.viewport.size
        poses = joined(camera.covers(tiles, box_at(origin, size), int(states.tick[row])), camera.things(states, row))
        self._ground.fill(canvas := np.empty((*size[::-1], 3), np.uint16), tiles, origin)
        self._composite(canvas, poses, origin)
        return canvas.astype(np.uint8)

    def picture(self, pose: int) -> np.ndarray:
        """uint8 [h, w, 4]"""
        index = self.camera.look[pose]
        look = self.camera.spec.looks[index]
        facing, frame = divmod(int(pose - self.camera.first_pose[index]), look.frames)
        return np.rint(255 * self._sprites(look.name, facing, frame)).astype(np.uint8)

    def _make_patch(self, pose: int) -> Patch:
        return Patch.of(self.picture(pose))

    def _draw_ground(self, tiles: bytes, corner: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        self._composite(
            canvas := np.zeros((*size[::-1], 3), np.uint16), self.camera.floors(tiles, box_at(corner, size)), corner
        )
        return canvas.astype(np.uint8)

    def _composite(self, canvas: np.ndarray, poses: Poses, origin: np.ndarray) -> None:
        corners = poses.place - self.camera.anchor[poses.pose] - origin
        seen = ((corners > -self.camera.size[poses.pose]) & (corners < canvas.shape[1::-1])).all(1)
        order = np.argsort(self.camera.depth(poses), kind="stable")
        order = order[seen[order]]
        for pose, (x, y) in zip(poses.pose[order].tolist(), corners[order].tolist(), strict=True):
            blend(canvas, self._patch(pose), x, y)
