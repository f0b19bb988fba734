"""Models made of ellipsoids, cones and faceted blocks, ray-cast through the game's camera.

A model's axes are x forward, y to its right and z up, in pixels. The camera's are right, down and nearer.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import ZOOM, Canvas, Colour, ramp, rgb
from agora_ray.games.cinderkeep.art.materials import Finish, Material

Point = tuple[float, float, float] | np.ndarray
Surface = Colour | Material
_CAMERA = np.array([[1, 0, 0], [0, 0.5, -0.866], [0, 0.866, 0.5]])
_KEY = np.array([-0.52, -0.66, 0.54], np.float32)
_GLINT = np.array([-0.3, -0.38, 0.875], np.float32)
_FAR = -1e3
_SAMPLES = 2  # Rays along each side of a real pixel.
_DENSITY = _SAMPLES * ZOOM
_AMBIENT, _SUN, _RIM = np.array([(0.42, 0.43, 0.52), (0.78, 0.72, 0.56), (0.08, 0.11, 0.14)], np.float32)[..., None]


def turn(yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> np.ndarray:
    """In degrees: roll tips z to the right, then pitch tips it forward, then yaw turns forward to the right."""
    (a, b), (c, d), (e, f) = ((math.cos(t), math.sin(t)) for t in map(math.radians, (yaw, pitch, roll)))
    return np.array([[a, -b, 0], [b, a, 0], [0, 0, 1]]) @ [[c, -d * f, d * e], [0, e, f], [-d, -c * f, c * e]]


@dataclass(frozen=True)
class _Solid:
    """A unit shape placed in the camera's space: a ball unless it has a `taper` or `planes`."""

    centre: np.ndarray
    axes: np.ndarray
    size: np.ndarray  # Its half-lengths in the model's pixels, which textures are measured in.
    colour: np.ndarray
    finish: Finish | None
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

    def __init__(self, heading: float = 45.0, seed: int = 0) -> None:
        self._seed = seed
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

    def ball(self, centre: Point, radii: Point | float, colour: Surface, glow: float = 0.0) -> None:
        self._add(centre, self._axes, radii, colour, glow)

    def cone(self, a: Point, b: Point, wide: float, narrow: float, colour: Surface, glow: float = 0.0) -> None:
        half = np.subtract(b, a) / 2
        x, y, z = half
        frame = turn(math.degrees(math.atan2(y, x)), math.degrees(math.atan2(math.hypot(x, y), z)))
        self._add(half + a, self._axes @ frame, (wide, wide, math.hypot(x, y, z)), colour, glow, narrow / wide)

    def limb(self, points: Sequence[Point], start: float, end: float, colour: Surface, glow: float = 0.0) -> None:
        """A rounded tube through `points` that thins from `start` to `end`."""
        radii = np.linspace(start, end, len(points))
        for i in range(1, len(points)):
            self.cone(points[i - 1], points[i], radii[i - 1], radii[i], colour, glow)
            self.ball(points[i], radii[i], colour, glow)

    def gem(self, centre: Point, half: Point, planes: np.ndarray, colour: Surface, glow: float = 0.0) -> None:
        """The part of a box that lies behind `planes`, given for the box from -1 to 1."""
        faces = np.concatenate([np.eye(3), -np.eye(3), planes])
        self._add(centre, self._axes, half, colour, glow, planes=faces)

    def box(self, centre: Point, half: Point, colour: Surface, bevel: float = 1.0, glow: float = 0.0) -> None:
        edges = np.array([edge for edge in itertools.product((-1, 0, 1), repeat=3) if edge.count(0) == 1]) * half
        self.gem(centre, half, edges / (np.abs(edges).sum(1, keepdims=True) - bevel), colour, glow)

    def lamp(self, centre: Point, radius: float, colour: Colour, strength: float = 0.5) -> None:
        self._lamps.append((self._origin + self._axes @ centre, radius, rgb(colour) * strength))

    def draw(self, canvas: Canvas, outline: float = 0.85, gloss: float = 0.22, lamps: bool = True) -> None:
        """`gloss` is for the solids that have a plain colour and no material."""
        depth, normal, index = self._cast(canvas)
        rows, columns = np.nonzero(depth > _FAR)
        index = index[rows, columns]
        points = np.stack([*_sample_places(canvas, columns, rows), depth[rows, columns]], 1).astype(np.float32)
        table = [
            (*s.colour, s.glow, *((s.finish.gloss, s.finish.metallic) if s.finish else (gloss, 0)))
            for s in self._solids
        ]
        material = np.array(table, np.float32)[index]
        material[:, :3] *= self._textures(points, index)[:, None]
        picture = np.zeros((*depth.shape, 4), np.float32)
        picture[rows, columns, :3] = _shade(material, normal[rows, columns], *_occlusion(depth, rows, columns))
        picture[rows, columns, 3] = 1
        picture = np.mean([picture[i::_SAMPLES, j::_SAMPLES] for i, j in np.ndindex(_SAMPLES, _SAMPLES)], 0)
        padded = np.pad(picture, ((1, 1), (1, 1), (0, 0)))
        spread = picture + padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        rim = spread / np.maximum(spread[..., 3:], 1) * np.array([0.16, 0.14, 0.17, 1], np.float32)
        canvas.over(rim * outline)
        canvas.over(picture)
        for centre, radius, colour in self._lamps if lamps else ():
            canvas.light(canvas.haze(centre[0], centre[1], radius), colour)

    def _add(
        self,
        centre: Point,
        axes: np.ndarray,
        half: Point | float,
        surface: Surface,
        glow: float,
        taper: float | None = None,
        planes: np.ndarray | None = None,
    ) -> None:
        colour, finish = (surface.colour, surface.finish) if isinstance(surface, Material) else (surface, None)
        place, size = self._origin + self._axes @ centre, np.ones(3) * half
        self._solids.append(_Solid(place, axes * size, size, rgb(colour), finish, glow, taper, planes))

    def _textures(self, points: np.ndarray, index: np.ndarray) -> np.ndarray:
        """How much lighter its material makes each of `points` [n, 3], which lie on the solids `index`."""
        gain = np.ones(len(points), np.float32)
        centres = np.array([solid.centre for solid in self._solids], np.float32)
        to_own = np.linalg.inv([solid.axes / solid.size for solid in self._solids]).astype(np.float32)
        for finish in {solid.finish for solid in self._solids if solid.finish}:
            chosen = np.flatnonzero(np.array([solid.finish is finish for solid in self._solids])[index])
            solids = index[chosen]
            own = np.einsum("nij,nj->in", to_own[solids], points[chosen] - centres[solids])
            # The slope towards the light is all that a bump needs, and it takes only one more look-up.
            both = np.concatenate([own, own + 0.5 * (to_own @ _KEY)[solids].T], 1)
            height, beyond = finish.texture(both, np.tile(solids + self._seed, 2).astype(np.float32)).reshape(2, -1)
            gain[chosen] += finish.mottle * height + 1.6 * finish.bump * (height - beyond)
        return np.maximum(gain, 0.2)

    def _cast(self, canvas: Canvas) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        height, width = (side * _SAMPLES for side in canvas.x.shape)
        xs, ys = _sample_places(canvas, np.arange(width)[:, None], np.arange(height)[:, None])
        corner = np.array([xs[0, 0], ys[0, 0]]) - 0.5 / _DENSITY
        depth = np.full((height, width), _FAR, np.float32)
        normal, index = np.zeros((*depth.shape, 3), np.float32), np.zeros(depth.shape, np.intp)
        inverses = np.linalg.inv([solid.axes for solid in self._solids])
        for number, (solid, inverse) in enumerate(zip(self._solids, inverses, strict=True)):
            (x, y), (wide, high, _) = (solid.centre[:2] - corner) * _DENSITY, solid.reach() * _DENSITY
            rows, columns = (slice(max(int(c - r), 0), max(int(c + r) + 1, 0)) for c, r in ((y, high), (x, wide)))
            across, down = xs[columns] - solid.centre[0], ys[rows] - solid.centre[1]
            near, facing = solid.cast(across * inverse[:, 0] + (down * inverse[:, 1])[:, None], inverse[:, 2])
            seen = (near > _FAR) & (near + solid.centre[2] > depth[rows, columns])
            depth[rows, columns][seen] = near[seen] + solid.centre[2]
            normal[rows, columns][seen] = facing[seen] @ inverse
            index[rows, columns][seen] = number
        return depth, normal, index


def _sample_places(canvas: Canvas, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    left, top = canvas.x[0, 0] - 0.5 / ZOOM, canvas.y[0, 0] - 0.5 / ZOOM
    return left + (columns + 0.5) / _DENSITY, top + (rows + 0.5) / _DENSITY


def _occlusion(depth: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For these samples: how far each lies in a crease, and how far in a shadow, judged from `depth` alone."""
    margin = 16
    padded = np.pad(depth, margin, constant_values=_FAR)
    places, here = (rows + margin) * padded.shape[1] + columns + margin, depth[rows, columns]

    def rise(right: int, down: int) -> np.ndarray:
        return padded.take(places + down * padded.shape[1] + right) - here

    # Darkening what lies just behind something else parts the limbs without drawing lines.
    crease = np.clip([rise(*step) - 1.5 for step in ((2, 0), (-2, 0), (0, 2), (0, -2))], 0, 2).sum(0)
    shadow = np.clip([rise(-3 * i, -4 * i) - 1.2 * i - 0.8 for i in (1, 2, 3)], 0, 1).sum(0)
    return ramp(crease, 0, 4), ramp(shadow, 0, 2.5)


def _shade(material: np.ndarray, normal: np.ndarray, crease: np.ndarray, shadow: np.ndarray) -> np.ndarray:
    """A warm key light, cool shade and a cool rim. All arguments are per sample."""
    normal = normal / (np.sqrt(np.einsum("nc,nc->n", normal, normal))[:, None] + 1e-9)
    colour, (glow, gloss, metallic) = material.T[:3], material.T[3:]
    key = ramp(normal @ _KEY, -0.35, 1.05) * (1 - 0.5 * shadow)
    # Metal mirrors a bright sky, a dark horizon and a dull floor.
    mirror = 1 + metallic * (0.18 - 0.55 * ramp(np.abs(normal[:, 1] - 0.3 * normal[:, 0] ** 2 + 0.12), 0.3, 0.05))
    lit = colour * (_AMBIENT + key * _SUN) * (mirror * (1 - 0.45 * crease))
    lit += gloss * ramp(normal @ _GLINT, 0.94, 1) * (1 - shadow)
    lit += ramp(normal[:, 0] - 0.3 * normal[:, 1], 0.7, 1.1) * _RIM
    return np.minimum(lit + glow * (colour - lit), 1).T
