"""What a frame is drawn from, and the list of sprites that it comes to."""

from typing import NamedTuple

import numpy as np

BACKDROP, OVERLAY = -1, -2  # The groups of what lies behind all else, and of a HUD.


class Shown(NamedTuple):
    """What one frame is drawn from."""

    kind: np.ndarray  # By entity.
    values: np.ndarray
    age: np.ndarray
    mode_age: np.ndarray
    status_age: np.ndarray  # Ticks since its health or an attribute changed.
    step: np.ndarray  # Its last, as a complex number.
    tiles: np.ndarray  # [layers, y, x]
    clock: int
    camera: np.ndarray  # [2]: the point in the middle, in the game's units.
    status: np.ndarray  # What a HUD may show: the viewer's health and attributes, and then the world's attributes.
    mode: int  # The viewer's.
    id: np.ndarray  # By entity.
    seed: int = 0


class Placements(NamedTuple):
    """One row for each sprite, in no order."""

    picture: np.ndarray
    corner: np.ndarray  # [sprites, 2]: where its box begins in the frame. Only one that turns has a fraction.
    size: np.ndarray
    turn: np.ndarray  # In degrees, clockwise. NaN for one that lies on whole pixels.
    pivot: np.ndarray  # [sprites, 2]: the point of its box about which it turns.
    group: np.ndarray  # Its kind, or after those its layer of tiles, or `BACKDROP` or `OVERLAY`.
    foot: np.ndarray  # How low on the screen it stands.
    source: np.ndarray  # Its place among the entities, or in the flattened tiles.

    def take(self, rows: np.ndarray) -> "Placements":
        return Placements(*(column[rows] for column in self))

    def are_entities(self, entity_groups: int) -> np.ndarray:
        return (self.group >= 0) & (self.group < entity_groups)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The whole pixels that hold each sprite."""
        if np.isnan(self.turn).all():
            return self.corner.astype(int), (self.corner + self.size).astype(int)
        radians = np.radians(np.nan_to_num(self.turn))[:, None]
        cos, sin = np.cos(radians), np.sin(radians)
        off_pivot = self.size / 2 - self.pivot
        middle = self.corner + self.pivot + cos * off_pivot + sin * off_pivot[:, ::-1] * (-1, 1)
        half = (np.abs(cos) * self.size + np.abs(sin) * self.size[:, ::-1]) / 2
        return np.floor(middle - half).astype(int), np.ceil(middle + half).astype(int)

    def within(self, least: np.ndarray | int, most: np.ndarray | tuple[int, int]) -> "Placements":
        starts, ends = self.bounds()
        return self.take(np.all((ends > least) & (starts < most), axis=1))

    def mask(self, corner: np.ndarray | int, size: np.ndarray | tuple[int, int]) -> np.ndarray:
        """bool [height, width]: what their bounds cover of a crop."""
        mask = np.zeros((size[1], size[0]), bool)
        starts, ends = ((each - corner).clip(min=0).tolist() for each in self.bounds())
        for (left, top), (right, bottom) in zip(starts, ends, strict=True):
            mask[top:bottom, left:right] = True
        return mask

    def order(self, depths: np.ndarray) -> np.ndarray:
        """From back to front. `depths` is by group, and ends with whether the newer is in front, and not the lower."""
        depth = np.append(depths, (np.inf, -np.inf))[self.group]  # The overlay's and the backdrops'.
        return np.lexsort((np.where(depths[-1] * (self.group >= 0), self.source, self.foot), depth))

    def turn_matrix(self, row: int, start: np.ndarray) -> np.ndarray:
        """[2, 3]: from a point of a patch that begins at `start` in the frame, to that of the picture."""
        cos, sin = np.cos(np.radians(self.turn[row])), np.sin(np.radians(self.turn[row]))
        back = np.array([[cos, sin], [-sin, cos]])
        return np.column_stack([back, back @ (start - self.corner[row] - self.pivot[row]) + self.pivot[row]])
