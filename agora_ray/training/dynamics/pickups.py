"""What a pickup holds goes to one player. Rows are drawn apart, so by chance it would go to several, or to none."""

import numpy as np

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.world.entities.schema import ATTRIBUTES, HEALTH, Schema

_NEAREST_SHARE = 2 / 3


def give_to_nearest(schema: Schema, statistics: Statistics, dataset: TransitionDataset) -> None:
    """Changes the dataset: where the nearest player mostly gains it, that one always does. See `ANCHOR`."""
    transitions, kind = dataset.transitions, dataset.transitions.rows["kind"]
    values, outcome, nearest = transitions.rows["values"], transitions.outcome, transitions.neighbours[:, 0]
    is_pickup = ~schema.is_player & (statistics.low[:, HEALTH] == statistics.high[:, HEALTH])
    is_pickup[schema.world_kind] = False
    taken = np.flatnonzero(is_pickup[kind] & (outcome[:, schema.columns] > 0) & (nearest >= 0))
    taken = taken[values[taken, ATTRIBUTES:].any(1)]
    players = np.flatnonzero(schema.is_player[kind] & np.isin(transitions.world, transitions.world[taken]))
    due = np.bincount(np.searchsorted(players, nearest[taken]), values[taken, ATTRIBUTES:].sum(1), len(players))
    world = np.unique(transitions.world[players], return_inverse=True)[1]
    for column in range(ATTRIBUTES, schema.columns):
        excess = outcome[players, column] - values[players, column] - due
        adds_up, is_as_due = (np.isclose(np.bincount(world, each), 0, atol=1e-3) for each in (excess, np.abs(excess)))
        if is_as_due.sum() >= _NEAREST_SHARE * adds_up.sum():
            moved = (adds_up & ~is_as_due)[world]
            outcome[players[moved], column] = values[players[moved], column] + due[moved]
