"""Decision trees that choose among a phase's laws, from the same inputs as its network.

A rule such as "the button is held, a tree is ahead and the player is awake" takes a tree a dozen cases to find exactly,
and a network thousands. training/dynamics/tree_search.py grows them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agora_ray.compiling import jitable, kernel
from agora_ray.models.dynamics.game import require_indices
from agora_ray.models.dynamics.hits import FAR
from agora_ray.models.dynamics.inputs import GAPS, RANKS, Inputs, Widths, put
from agora_ray.models.dynamics.senses import PATCH
from agora_ray.models.dynamics.statistics import POSES

_SHARED_KINDS, _SHARED_TILES = 8, 32  # Beyond so many, several share a column.
_NO_NEIGHBOUR = -9
_NODE = np.dtype([("low", float), ("high", float), ("chance", float), ("column", np.int32), ("child", np.int32)])


@dataclass(frozen=True)
class Trees:
    """Each of a head's outcomes has a tree, which gives its chance if none of those before it happens.

    A node sends a row to its first child if one column lies in an interval, and else to the node after that.
    """

    # [groups, heads, laws + 1]: from the rarest outcome on, or the commonest and then so. The mixture is the last law.
    outcomes: np.ndarray
    roots: np.ndarray  # Like `outcomes`. Node 0 is a leaf of chance 0.
    settled: np.ndarray  # bool [groups, heads]: those that held-out episodes showed to need no network.
    grown_from: np.ndarray  # [1]: how many rows the captures had.
    column: np.ndarray  # [nodes]: of `tree_columns`, or -1 for a leaf.
    interval: np.ndarray  # [nodes, 2]
    child: np.ndarray
    chance: np.ndarray

    def __post_init__(self) -> None:
        inner = np.flatnonzero(self.column >= 0)
        if not ((inner < self.child[inner]) & (self.child[inner] + 1 < len(self.column))).all():
            raise ValueError("a tree's node must come before its children")

    @cached_property
    def nodes(self) -> np.ndarray:
        require_indices(self.roots, len(self.column))
        require_indices(self.outcomes, self.roots.shape[-1])
        nodes = np.zeros(len(self.column), _NODE)
        (nodes["low"], nodes["high"]), nodes["chance"] = self.interval.T, self.chance
        nodes["column"], nodes["child"] = self.column, self.child
        return nodes

    def chances(self, group: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """[rows, heads, laws + 1], from `tree_columns`. They are 0 for a head that has no trees."""
        chances = np.empty((len(group), *self.roots.shape[1:]))
        roots, outcomes = (np.ascontiguousarray(each, np.int64) for each in (self.roots, self.outcomes))
        _walk_all(self.nodes, roots, outcomes, group.astype(np.int64), columns, chances)
        return chances


def column_counts(widths: Widths) -> tuple[int, int]:
    """How many of a tree's columns are of the row itself, and how many there are with those of its neighbours."""
    own = widths.dense + widths.tokens + widths.probes * widths.layers + _SHARED_TILES * bool(widths.layers)
    return own, own + 2 * _SHARED_KINDS + RANKS * (widths.pair_dense + GAPS)


def tree_columns(widths: Widths, inputs: Inputs) -> np.ndarray:
    """[rows, columns]"""
    own, count = column_counts(widths)
    columns = np.empty((len(inputs.dense), count), np.float32)
    _write_all(inputs, np.searchsorted(inputs.pair_rows, np.arange(len(columns) + 1)), own, columns)
    return columns


@kernel
def _write_all(inputs: Inputs, starts: np.ndarray, own: int, columns: np.ndarray) -> None:
    for row in range(len(columns)):
        write_own_columns(inputs, row, columns[row])
        write_pair_columns(inputs, starts[row], starts[row + 1], columns[row, own:])


@jitable
def write_own_columns(inputs: Inputs, row: int, columns: np.ndarray) -> None:
    dense, tokens, tiles = inputs.dense[row], inputs.tokens[row], inputs.tiles[row]
    for at in range(len(dense)):
        columns[at] = dense[at]
    rest = columns[len(dense) :]
    for at in range(len(tokens)):
        rest[at] = tokens[at]
    if tiles.size:
        rest, around = rest[len(tokens) :], rest[len(tokens) + tiles.size :][:_SHARED_TILES]
        around[:] = 0
        for probe in range(len(tiles)):
            for layer, tile in enumerate(tiles[probe]):
                rest[probe * tiles.shape[1] + layer] = tile
                around[tile % _SHARED_TILES] += probe < PATCH


@jitable
def write_pair_columns(inputs: Inputs, first: int, end: int, columns: np.ndarray) -> None:
    """A tree cannot sum over neighbours, so it gets the nearest touches, and a few neighbours that stand out."""
    at, ranks = 2 * _SHARED_KINDS, inputs.pair_ranks
    columns[:at] = FAR
    for pair in range(first, end):
        for part in range(2):
            touch = inputs.pair_tokens[pair, 2] // POSES % _SHARED_KINDS * 2 + part
            columns[touch] = min(columns[touch], inputs.pair_gaps[pair, 2 + part])
    if first == end:
        columns[at:] = _NO_NEIGHBOUR
        return
    for rank in range(RANKS):
        best = first
        for pair in range(first, end):
            best = pair if ranks[pair, rank] < ranks[best, rank] - 1e-4 else best
        dense, picked = inputs.pair_dense[best], columns[at:]
        for feature in range(len(dense)):
            picked[feature] = dense[feature]
        at = put(columns, put(columns, at + len(dense), inputs.pair_tokens[best, 0]), inputs.pair_tokens[best, 2])
        for gap in inputs.pair_gaps[best, 2:]:
            at = put(columns, at, gap)


@kernel
def _walk_all(
    nodes: np.ndarray, roots: np.ndarray, outcomes: np.ndarray, groups: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    for row, group in enumerate(groups):
        for head in range(roots.shape[1]):
            walk(nodes, roots[group, head], outcomes[group, head], columns[row], out[row, head])


@jitable
def walk(nodes: np.ndarray, roots: np.ndarray, outcomes: np.ndarray, columns: np.ndarray, chances: np.ndarray) -> bool:
    """Writes one head's chances. Returns False instead if that takes more columns than it was given."""
    left = 1.0
    for turn, root in enumerate(roots):
        node = nodes[root if left else 0]
        while node.column >= 0:
            if node.column >= len(columns):
                return False
            node = nodes[node.child + (not node.low < columns[node.column] <= node.high)]
        chances[outcomes[turn]], left = left * node.chance, left * (1 - node.chance)
    return True
