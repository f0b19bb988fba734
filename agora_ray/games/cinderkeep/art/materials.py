"""What solids are made of.

A texture takes points [3, n] in a solid's own space, in pixels, so that it stays put as the solid moves. It returns
the surface's height, from about -1 to 1. High places are lighter, and slopes catch the light.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import Colour, ramp
from agora_ray.games.cinderkeep.art.noise import solid_noise

Texture = Callable[[np.ndarray, np.ndarray], np.ndarray]  # The second argument [n] tells one solid from another.


@dataclass(frozen=True, eq=False)
class Finish:
    texture: Texture
    mottle: float  # How much height changes the colour.
    bump: float  # How much slope does.
    gloss: float = 0.0
    metallic: float = 0.0

    def __call__(self, colour: Colour) -> "Material":
        return Material(colour, self)


@dataclass(frozen=True)
class Material:
    colour: Colour
    finish: Finish


def _noise(p: np.ndarray, seed: np.ndarray, across: float, along: float | None = None) -> np.ndarray:
    """Features `across` pixels wide and `along` pixels long in z."""
    sizes = np.array([[across], [across], [along or across]], np.float32)
    return solid_noise(p / sizes + 7.31 * seed)


def _bearing(p: np.ndarray) -> np.ndarray:
    return np.arctan2(p[1], p[0])


def _dents(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return _noise(p, seed, 1.5)


def _folds(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return 0.7 * np.sin(9 * _bearing(p) + 2.5 * _noise(p, seed, 4, 7)) + 0.4 * _noise(p, seed, 0.7)


def _rings(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return np.sin(3.4 * p[2]) * np.sin(3.4 * (p[0] + p[1]) + seed)


def _scales(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    rows = p[2] / 1.9 + 0.55 * np.abs(np.sin(7 * _bearing(p) + np.pi / 2 * np.floor(p[2] / 1.9) + seed))
    return 1 - 2 * (rows % 1)


def _hair(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return _noise(p[::-1], seed, 0.7, 3)


def _grain(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return 2.6 * np.abs(_noise(p, seed, 1.3, 7)) - 0.9


def _warts(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return ramp(_noise(p, seed, 1), 0.3, 0.7) + 0.7 * _noise(p, seed, 3) - 0.15


def _pits(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return 0.2 + 0.5 * _noise(p, seed, 2.5) - 1.2 * ramp(_noise(p, seed, 0.9), 0.35, 0.8)


def _weathered(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    grain = _noise(p, seed, 0.9)
    broad = _noise(p, seed, 8) + 0.3 * _noise(p, seed + 1, 2.6)
    crack = ramp(np.abs(broad - 0.25), 0.07, 0.01) * ramp(_noise(p, seed + 2, 9), -0.1, 0.3)
    return 0.1 + 0.8 * broad + 0.4 * grain - 1.5 * crack


def _strata(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return 0.7 * _weathered(p, seed) + 0.7 * _noise(p, seed, 9, 1.6)


def _flutes(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    drums = ramp(np.abs(p[2] % 13 - 6.5), 0.6, 0.2)
    return 0.6 * _weathered(p, seed) + 1.2 - 1.8 * np.abs(np.sin(8 * _bearing(p))) ** 0.8 - 1.4 * drums


def _zigzags(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    zigzag = p[2] + 3 * np.abs(_bearing(p) * 6 / np.pi % 1 - 0.5) - 0.75
    lines = np.minimum(np.abs(zigzag % 7 - 3.5), np.abs(zigzag % 7 - 5.3))
    return 0.3 + 0.3 * _pits(p, seed) - 1.5 * ramp(lines, 0.6, 0.25)


def _veins(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return 0.05 * p[2] + ramp(np.abs(_noise(p, seed, 4, 7)), 0.12, 0) + 0.5 * _noise(p, seed + 1, 2, 9) - 0.2


def _bubbles(p: np.ndarray, seed: np.ndarray) -> np.ndarray:
    return 1.4 * ramp(_noise(p, seed, 1.9), 0.35, 0.65) + 0.7 * _noise(p, seed + 1, 5) - 0.2


metal = Finish(_dents, 0.06, 0.07, gloss=0.55, metallic=1)
mail = Finish(_rings, 0.42, 0.1, gloss=0.2, metallic=0.4)
cloth = Finish(_folds, 0.15, 0.17)
leather = Finish(_dents, 0.18, 0.14, gloss=0.1)
scales = Finish(_scales, 0.2, 0.08, gloss=0.22)
fur = Finish(_hair, 0.28, 0.2)
wood = Finish(_grain, 0.26, 0.2)
skin = Finish(_warts, 0.11, 0.17, gloss=0.08)
ivory = Finish(_pits, 0.15, 0.1, gloss=0.1)
stone = Finish(_weathered, 0.17, 0.2)
layered = Finish(_strata, 0.24, 0.3)
fluted = Finish(_flutes, 0.17, 0.2)
pottery = Finish(_zigzags, 0.42, 0.05, gloss=0.16)
quartz = Finish(_veins, 0.26, 0.08, gloss=0.4)
jelly = Finish(_bubbles, 0.15, 0.16, gloss=0.7)
