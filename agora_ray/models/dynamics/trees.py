"""Decision trees that choose among a phase's laws, from the same inputs as its network.

A rule such as "the button is held, a tree is ahead and the player is awake" takes a tree a dozen cases to find exactly,
and a network thousands. training/dynamics/tree_search.py grows them.
"""

from dataclasses import dataclass

import numpy as np

from agora_ray.models.dynamics.features import Inputs
from agora_ray.models.dynamics.hits import FAR, POSES

_SHARED_KINDS, _SHARED_TILES = 8, 32  # Beyond so many, several share a column.
_NO_NEIGHBOUR = -9


@dataclass(frozen=True)
class Trees:
    """Each of a head's outcomes has a tree, which gives its chance if none of those before it happens.

    A node sends a row to its first child if one column lies in an interval, and else to the node after that.
    """

    # [groups, heads, laws + 1]: the rarest outcome first. The mixture counts as the last law.
    outcomes: np.ndarray
    roots: np.ndarray  # Like `outcomes`. Node 0 is a leaf of chance 0.
    settled: np.ndarray  # bool [groups, heads]: those that held-out episodes showed to need no network.
    grown_from: np.ndarray  # [1]: how many examples there were.
    column: np.ndarray  # [nodes]: of `tree_columns`, or -1 for a leaf.
    interval: np.ndarray  # [nodes, 2]
    child: np.ndarray
    chance: np.ndarray

    def __post_init__(self) -> None:
        inner = np.flatnonzero(self.column >= 0)
        if not ((inner < self.child[inner]) & (self.child[inner] + 1 < len(self.column))).all():
            raise ValueError("a tree's node must come before its children")

    def predict(self, group: np.ndarray, inputs: Inputs) -> np.ndarray:
        """The chances [rows, heads, laws + 1]. They are 0 for a head that has no trees."""
        grown = (self.column[self.roots] >= 0).any((1, 2))
        return self.chances(group, tree_columns(inputs) if grown[group].any() else np.zeros((len(group), 0)))

    def chances(self, group: np.ndarray, columns: np.ndarray) -> np.ndarray:
        nodes = self.roots[group].reshape(len(group), -1)
        row, tree = np.nonzero(self.column[nodes] >= 0)
        while len(row):
            at = nodes[row, tree]
            value, (low, high) = columns[row, self.column[at]], self.interval[at].T
            nodes[row, tree] = at = self.child[at] + ((value <= low) | (value > high))
            row, tree = (each[self.column[at] >= 0] for each in (row, tree))
        in_turn = self.chance[nodes].reshape(len(group), *self.roots.shape[1:])
        in_turn[..., 1:] *= np.cumprod(1 - in_turn, -1)[..., :-1]
        chances = np.empty_like(in_turn)
        np.put_along_axis(chances, self.outcomes[group], in_turn, -1)
        return chances


def tree_columns(inputs: Inputs) -> np.ndarray:
    """[rows, columns]. A tree cannot sum over neighbours, so it gets a few that stand out, and the nearest touches."""
    rows, seer = len(inputs.dense), inputs.pair_rows
    patch = inputs.tiles[:, :9].reshape(rows, -1) % _SHARED_TILES + np.arange(rows)[:, None] * _SHARED_TILES
    around = np.bincount(patch.ravel(), minlength=rows * _SHARED_TILES).reshape(rows, -1)

    pairs = np.concatenate([inputs.pair_dense, inputs.pair_tokens[:, [0, 2]], inputs.pair_gaps[:, 2:]], 1)
    picked = np.full((inputs.pair_ranks.shape[1], rows, pairs.shape[1]), _NO_NEIGHBOUR, float)
    seeing, firsts = np.unique(seer, return_index=True)
    for table, rank in zip(picked, inputs.pair_ranks.T, strict=True):
        table[seeing] = pairs[np.lexsort((rank, seer))[firsts]]

    touches = np.full((rows, _SHARED_KINDS, 2), FAR, float)
    np.minimum.at(touches, (seer, inputs.pair_tokens[:, 2] // POSES % _SHARED_KINDS), inputs.pair_gaps[:, 2:4])
    tiles = [inputs.tiles.reshape(rows, -1), around] if inputs.tiles.shape[2] else []
    return np.concatenate([inputs.dense, inputs.tokens, *tiles, touches.reshape(rows, -1), *picked], 1)
