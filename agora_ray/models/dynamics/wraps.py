"""Takes what leaves by one edge of the map to the other, by the rules that data/transitions/wraps.py fits."""

import numpy as np

from agora_ray.models.dynamics.hits import NORMALS, SIDES
from agora_ray.models.dynamics.vectors import direction
from agora_ray.world.entities.schema import ANGLE, Schema

WRAP_TERMS = 3 + SIDES


def wrap_margin(schema: Schema, teleport: np.ndarray) -> np.ndarray:
    """By kind, how far from the end of its range it may be on the tick that it wraps."""
    return teleport + schema.half_size.max(1)


def wrap_terms(schema: Schema, kind: np.ndarray, values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """[rows, axes, WRAP_TERMS]: the place, the step, a pixel, and how much each side of a shape adds to its reach."""
    facing = direction(np.nan_to_num(values[:, ANGLE]) * schema.rotates[kind])
    off = np.abs(np.angle(NORMALS * facing[:, None]))
    sides = np.sin(np.maximum(2 * np.pi / SIDES - off, 0))
    shape = np.column_stack([np.ones(len(kind)), sides])[:, None].repeat(2, 1) * schema.pixel
    return np.concatenate([values[:, :2, None], steps[..., None], shape], -1)


def wrapped_places(
    schema: Schema, rules: np.ndarray, kind: np.ndarray, values: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Where rows end up that move from their `values` to `places` [rows, axes]. `rules` are `Statistics.wrap_rules`."""
    terms = wrap_terms(schema, kind, values, places - values[:, :2])
    beyond, landing = np.einsum("raenk,rak->nrae", rules[kind], terms)
    edge = beyond.argmax(-1)[..., None]
    return np.where(beyond.max(-1) > 0, np.take_along_axis(landing, edge, -1)[..., 0], places)
