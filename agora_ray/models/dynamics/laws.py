"""The outcomes among which a network chooses.

A law is a sum of a few terms, such as "the last step, plus 0.02". Choosing one makes gravity, a wall or a score of 75
exact. Where none fits, the network gives a mixture of logistic distributions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agora_ray.world.entities.rows import wrapped
from agora_ray.world.entities.schema import ANGLE

# Of the mixture. The first half of its components predict the change, and the second the new value.
COMPONENTS = 4


@dataclass(frozen=True)
class Laws:
    """A head predicts one column of the outcome. A group is a kind, or for births a parent's kind and a child's."""

    columns: np.ndarray  # [heads]
    groups: np.ndarray  # [groups]: each one's key, in rising order.
    coefficients: np.ndarray  # [heads, TERMS, laws]
    prior: np.ndarray  # [groups, heads, laws + COMPONENTS]: how often each was needed. With 0, never.
    tolerance: np.ndarray  # [groups, heads]: how near a law must come.
    lattice: np.ndarray  # [groups, heads]: what new values are multiples of, apart from `offset`. 0 if nothing.
    offset: np.ndarray
    scale: np.ndarray  # [groups, heads]: the size of a change that no law fits.
    low: np.ndarray  # [groups, heads]: the range of new values.
    high: np.ndarray
    reach: np.ndarray  # [groups, heads]: the largest change that no law fits.
    fall: np.ndarray  # [groups, heads]: the largest change downwards, of all, or 0.
    rise: np.ndarray

    @property
    def count(self) -> int:
        return self.coefficients.shape[2]

    @cached_property
    def chosen(self) -> np.ndarray:
        """bool [groups, heads]: where there is more than one law, or a law and the mixture."""
        return (self.prior[..., : self.count + 1] > 0).sum(-1) > 1

    def changes(self, terms: np.ndarray) -> np.ndarray:
        """From terms [rows, heads, TERMS], what each law would do [rows, heads, laws]."""
        return (terms.swapaxes(0, 1) @ self.coefficients).swapaxes(0, 1)

    def fits(self, group: np.ndarray, terms: np.ndarray, change: np.ndarray) -> np.ndarray:
        """bool [rows, heads, laws + COMPONENTS]: the laws that give `change`, or else the mixture."""
        errors = self.changes(terms) - change[..., None]
        errors[:, self.columns == ANGLE] = wrapped(errors[:, self.columns == ANGLE])
        fits = np.ones((*change.shape, self.count + COMPONENTS), bool)
        fits[..., : self.count] = np.abs(errors) <= self.tolerance[group, :, None]
        fits &= (self.prior > 0)[group]
        fits[..., self.count :] &= ~fits[..., : self.count].any(-1, keepdims=True)
        return fits
