"""Models made of ellipsoids, cones and faceted blocks, ray-cast through the game's camera.

A model's axes are x forward, y to its right and z up, in pixels. The camera's are right, down and nearer.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import Canvas, Colour, ramp, rgb

Point = tuple[float, float, float] | np.ndarray
_CAMERA = np.array([[1, 0, 0], [0, 0.5, -0.866], [0, 0.866, 0.5]])
_KEY = np.array([-0.52, -0.66, 0.54], np.float32)
_GLINT = np.array([-0.3, -0.38, 0.875], np.float32)
_FAR = -1e3
_SAMPLES = 2


def turn(yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> np.ndarray:
    """In degrees: roll tips z to the right, then pitch tips it forward, then yaw turns forward to the right."""
    (a, b), (c, d), (e, f) = ((math.cos(t), math.sin(t)) for t in map(math.radians, (yaw, pitch, roll)))
    return np.array([[a, -b, 0], [b, a, 0], [0, 0, 1]]) @ [[c, -d * f, d * e], [0, e, f], [-d, -c * f, c * e]]


@dataclass(frozen=True)
class _Solid:
    """A unit shape placed in the camera's space: a ball unless it has a `taper` or `planes`."""

    centre: np.ndarray
    axes: np.ndarray
    colour: np.ndarray
    glow: float
    taper: float | None = None  # A cone from radius 1 at z = -1 to this at z = 1.
    planes: np.ndarray | None = None  # [face, 3]: the points p with planes @ p <= 1.

    def reach(self) -> np.ndarray:
        if self.planes is not None:
            return np.abs(self.axes).sum(1)
        if self.taper is not None:
            return np.hypot(self.axes[:, 0], self.axes[:, 1]) + np.abs(self.axes[:, 2])
        return np.sqrt((self.axes**2).sum(1))

    def cast(self, origin: np.ndarray, ray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest depth along `ray` from each of `origin` [h, w, 3], and the normal, in the unit shape's space."""
        if self.planes is not None:
            slope = self.planes @ ray
            slope[np.abs(slope) < 1e-7] = 1e-7
            depths = (1 - origin @ self.planes.T) / slope
            front = depths[..., slope > 0]
            depth = front.min(-1)
            hit = depth >= depths[..., slope < 0].max(-1)
            return np.where(hit, depth, _FAR), self.planes[slope > 0][front.argmin(-1)]
        if self.taper is None:
            a, b = ray @ ray, origin @ ray
            square = b * b - a * (np.einsum("hwc,hwc->hw", origin, origin) - 1)
            depth = (np.sqrt(np.maximum(square, 0)) - b) / a
            return np.where(square > 0, depth, _FAR), origin + depth[..., None] * ray
        x, y, z = origin.transpose(2, 0, 1)
        flare = (self.taper - 1) / 2
        radius = 1 + flare * (z + 1)
        a = ray[0] ** 2 + ray[1] ** 2 - (flare * ray[2]) ** 2 + 1e-9
        b = x * ray[0] + y * ray[1] - radius * flare * ray[2]
        square = b * b - a * (x * x + y * y - radius * radius)
        depth = (np.sqrt(np.maximum(square, 0)) - b) / a
        normal = origin + depth[..., None] * ray
        depth = np.where((square > 0) & (np.abs(normal[..., 2]) <= 1), depth, _FAR)
        normal[..., 2] = -flare * (1 + flare * (normal[..., 2] + 1))
        if abs(ray[2]) > 1e-6:
            end = math.copysign(1, ray[2])
            cap = (end - z) / ray[2]
            capped = np.hypot(x + cap * ray[0], y + cap * ray[1]) <= 1 + flare * (end + 1)
            depth[capped], normal[capped] = cap[capped], (0, 0, end)
        return depth, normal


class Model:
    """Collects solids, each placed in the innermost `at`, and draws them."""

    def __init__(self, heading: float = 45.0) -> None:
        self._axes, self._origin = _CAMERA @ turn(heading), np.zeros(3)
        self._solids: list[_Solid] = []
        self._lamps: list[tuple[np.ndarray, float, np.ndarray]] = []

    @contextmanager
    def at(
        self, place: Point = (0, 0, 0), yaw: float = 0, pitch: float = 0, roll: float = 0, scale: Point | float = 1.0
    ) -> Iterator[None]:
        outer = self._axes, self._origin
        self._axes, self._origin = self._axes @ turn(yaw, pitch, roll) * scale, self._origin + self._axes @ place
        yield
        self._axes, self._origin = outer

    def ball(self, centre: Point, radii: Point | float, colour: Colour, glow: float = 0.0) -> None:
        self._solids.append(_Solid(self._origin + self._axes @ centre, self._axes * radii, rgb(colour), glow))

    def cone(self, a: Point, b: Point, wide: float, narrow: float, colour: Colour, glow: float = 0.0) -> None:
        half = np.subtract(b, a) / 2
        x, y, z = half
        frame = turn(math.degrees(math.atan2(y, x)), math.degrees(math.atan2(math.hypot(x, y), z)))
        axes = self._axes @ frame * (wide, wide, math.hypot(x, y, z))
        self._solids.append(_Solid(self._origin + self._axes @ (half + a), axes, rgb(colour), glow, narrow / wide))

    def limb(self, points: list[Point], start: float, end: float, colour: Colour, glow: float = 0.0) -> None:
        """A rounded tube through `points` that thins from `start` to `end`."""
        radii = np.linspace(start, end, len(points))
        for i in range(1, len(points)):
            self.cone(points[i - 1], points[i], radii[i - 1], radii[i], colour, glow)
            self.ball(points[i], radii[i], colour, glow)

    def gem(self, centre: Point, half: Point, planes: np.ndarray, colour: Colour, glow: float = 0.0) -> None:
        """The part of a box that lies behind `planes`, given for the box from -1 to 1."""
        faces = np.concatenate([np.eye(3), -np.eye(3), planes])
        self._solids.append(
            _Solid(self._origin + self._axes @ centre, self._axes * half, rgb(colour), glow, planes=faces)
        )

    def box(self, centre: Point, half: Point, colour: Colour, bevel: float = 1.0, glow: float = 0.0) -> None:
        edges = np.array([edge for edge in itertools.product((-1, 0, 1), repeat=3) if edge.count(0) == 1]) * half
        self.gem(centre, half, edges / (np.abs(edges).sum(1, keepdims=True) - bevel), colour, glow)

    def lamp(self, centre: Point, radius: float, colour: Colour, strength: float = 0.5) -> None:
        self._lamps.append((self._origin + self._axes @ centre, radius, rgb(colour) * strength))

    def draw(self, canvas: Canvas, outline: float = 0.85, gloss: float = 0.22, lamps: bool = True) -> None:
        depth, normal, index = self._cast(canvas)
        hit = depth > _FAR
        material = np.array([(*solid.colour, solid.glow) for solid in self._solids], np.float32)[index[hit]]
        # Darkening what lies just behind something else parts the limbs without drawing lines.
        crease = ramp(np.clip([other[hit] - depth[hit] - 2 for other in _around(depth, 2)], 0, 3).sum(0), 0, 7.5)
        picture = np.zeros((*depth.shape, 4), np.float32)
        picture[hit, :3] = _shade(material, normal[hit], crease, gloss)
        picture[hit, 3] = 1
        picture = np.mean([picture[i::_SAMPLES, j::_SAMPLES] for i, j in np.ndindex(_SAMPLES, _SAMPLES)], 0)
        spread = sum(_around(picture, 1)) + picture
        rim = spread / np.maximum(spread[..., 3:], 1) * np.array([0.26, 0.22, 0.32, 1], np.float32)
        canvas.over(rim * outline)
        canvas.over(picture)
        for centre, radius, colour in self._lamps if lamps else ():
            canvas.light(canvas.haze(centre[0], centre[1], radius), colour)

    def _cast(self, canvas: Canvas) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size, anchor = np.array(canvas.look.size) * _SAMPLES, canvas.look.anchor
        xs, ys = (((np.arange(n) + 0.5) / _SAMPLES - a)[:, None] for n, a in zip(size, anchor, strict=True))
        depth = np.full((size[1], size[0]), _FAR, np.float32)
        normal, index = np.zeros((*depth.shape, 3), np.float32), np.zeros(depth.shape, np.intp)
        inverses = np.linalg.inv([solid.axes for solid in self._solids])
        for number, (solid, inverse) in enumerate(zip(self._solids, inverses, strict=True)):
            (x, y), (wide, high, _) = (solid.centre[:2] + anchor) * _SAMPLES, solid.reach() * _SAMPLES
            rows, columns = (slice(max(int(c - r), 0), max(int(c + r) + 1, 0)) for c, r in ((y, high), (x, wide)))
            across, down = xs[columns] - solid.centre[0], ys[rows] - solid.centre[1]
            near, facing = solid.cast(across * inverse[:, 0] + (down * inverse[:, 1])[:, None], inverse[:, 2])
            seen = (near > _FAR) & (near + solid.centre[2] > depth[rows, columns])
            depth[rows, columns][seen] = near[seen] + solid.centre[2]
            normal[rows, columns][seen] = facing[seen] @ inverse
            index[rows, columns][seen] = number
        return depth, normal, index


def _around(image: np.ndarray, step: int) -> list[np.ndarray]:
    padded = np.pad(image, [(step, step)] * 2 + [(0, 0)] * (image.ndim - 2), "edge")
    height, width = image.shape[:2]
    corners = ((0, step), (2 * step, step), (step, 0), (step, 2 * step))
    return [padded[top : top + height, left : left + width] for top, left in corners]


def _shade(material: np.ndarray, normal: np.ndarray, crease: np.ndarray, gloss: float) -> np.ndarray:
    """A warm key light, violet shade and a cool rim. All arguments are per sample."""
    normal = normal / (np.linalg.norm(normal, axis=1, keepdims=True) + 1e-9)
    colour, glow = material[:, :3], material[:, 3:]
    key = ramp(normal @ _KEY, -0.4, 1.05)[:, None]
    lit = colour * ((0.46, 0.46, 0.62) + key * (0.66, 0.62, 0.40)) * (1 - 0.36 * crease[:, None])
    lit += gloss * ramp(normal @ _GLINT, 0.92, 1)[:, None]
    lit += ramp(normal[:, :1] - 0.3 * normal[:, 1:2], 0.7, 1.1) * (0.12, 0.17, 0.22)
    return np.minimum(lit + glow * (colour - lit), 1)
