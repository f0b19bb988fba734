"""Finds the law that explains the most of some changes, by RANSAC."""

import numpy as np

from agora_ray.models.dynamics.terms import ABSOLUTE, LAST, LENGTHS, ONE, TERMS, UNITS
from agora_ray.world.entities.rows import wrapped

LEAST_CASES = 4
PIXEL_TOLERANCE = 0.03
_TRIED_ON, _GUESSES = 600, 8
_EXACT = 0.05  # Of the tolerance.
_LEAST_EVIDENCE = 10  # Cases, an exact one counting as three. Of so many candidates, some fit a few by chance.
_MISSED = 0.2  # Of the cases that a term explains, how many it may get wrong.
_EYE = np.eye(TERMS)


class LawSearch:
    """A candidate is a base, which is one term or an earlier law, plus some amount of one more term."""

    def __init__(self, is_angle: bool, tolerance: float, on_lattice: bool, rng: np.random.Generator) -> None:
        self._is_angle, self._tolerance, self._on_lattice, self._rng = is_angle, tolerance, on_lattice, rng

    def errors(self, made: np.ndarray, changes: np.ndarray) -> np.ndarray:
        return np.abs(wrapped(made - changes) if self._is_angle else made - changes)

    def best(self, terms: np.ndarray, changes: np.ndarray, earlier: list[np.ndarray], least: int) -> np.ndarray | None:
        tried = self._rng.permutation(len(changes))[:_TRIED_ON]
        tried = np.append(tried, np.flatnonzero(changes)[:_GUESSES])  # Changes may be too rare for a sample.
        used = np.flatnonzero(terms[tried].any(0)).tolist()
        plain = [np.zeros(TERMS), *(_EYE[term] for term in (LAST, ABSOLUTE, *range(LENGTHS, UNITS)) if term in used)]
        bases = [
            *plain,
            *([-_EYE[LAST]] if LAST in used else []),
            *(law for law in earlier[:4] if np.count_nonzero(law) == 1),
        ]
        candidates, costs = [], []
        for number, base in enumerate(bases):
            rest = changes[tried] - terms[tried] @ base
            rest = wrapped(rest) if self._is_angle else rest
            for term in (term for term in (ONE, LAST, LENGTHS + 1, *range(UNITS, TERMS)) if term in used):
                amounts = self._amounts(rest, terms[tried, term])
                candidates.append(base + amounts[:, None] * _EYE[term])
                # Of two laws that fit as well, the simpler is likelier to hold in states that were not seen.
                costs.append(
                    0.002 * number
                    + 0.04 * base[LENGTHS:].any()
                    + (amounts != 0) * (0.01 + 0.15 * (term != ONE) + 0.01 * (number > 0))
                )
        laws = np.concatenate(candidates)
        made = terms[tried].astype(np.float32) @ laws.T.astype(np.float32)
        errors = self.errors(made, changes[tried, None].astype(np.float32))
        counts = (errors <= self._tolerance).sum(0)
        allowed = (self._is_spike(errors) & (counts >= 0.004 * len(tried))) | (
            self._on_lattice & (counts >= 0.1 * len(tried))
        )
        # A law that leaves the network nothing to choose is worth any cost.
        merit = self._merit(errors) * allowed * (1 - np.concatenate(costs) + (counts == len(tried)))
        for index in np.argsort(-merit, kind="stable")[:3]:
            if not allowed[index]:
                break
            law = self._refined(laws[index], terms, changes)
            errors = self.errors(terms @ law, changes)
            cases, exact = (int((errors <= self._tolerance * share).sum()) for share in (1, _EXACT))
            certain = self._is_spike(errors) and cases + 2 * exact >= _LEAST_EVIDENCE
            if cases >= least and (certain or self._on_lattice or least == 1):
                return law
        return None

    def extended(
        self, law: np.ndarray, terms: np.ndarray, changes: np.ndarray, weight: np.ndarray, least: int
    ) -> np.ndarray:
        """With each term added that is mostly 0, and that explains nearly every example in which it is not."""
        for term in [*range(UNITS, TERMS), *range(LENGTHS, UNITS)] * 2:
            rest, cases = changes - terms @ law, terms[:, term] != 0
            if (wrong := cases & (np.abs(rest) > self._tolerance) & (changes != 0)).sum() >= least:
                longer = law + _EYE[term] * np.quantile(rest[wrong] / terms[wrong, term], 0.5, method="lower")
                missed = cases & (self.errors(terms @ longer, changes) > self._tolerance)
                if weight[missed].sum() < _MISSED * weight[wrong].sum():
                    law = longer
        return law

    def _is_spike(self, errors: np.ndarray) -> np.ndarray:
        """Without one, a law would only slice a spread of values that the mixture should have whole."""
        close, near, exact, nearly = (
            (errors <= self._tolerance * share).sum(0) for share in (1, 5, _EXACT, 5 * _EXACT)
        )
        # Laws that differ little, such as those of drag and of thrust, are spikes only on a finer scale.
        return (close >= 0.6 * near) | (not self._on_lattice) & (exact >= np.maximum(0.6 * nearly, _LEAST_EVIDENCE))

    def _merit(self, errors: np.ndarray) -> np.ndarray:
        """From errors [examples, ...]. A law that is exact for some beats one that comes near for more."""
        exact = 0 if self._on_lattice else (errors <= self._tolerance * _EXACT).sum(0)
        return (errors <= self._tolerance).sum(0) + 7 * exact

    def _amounts(self, rest: np.ndarray, term: np.ndarray) -> np.ndarray:
        """Of a term, that may make up the `rest`: none, those of a few examples, and the commonest."""
        usable = np.abs(term) > 0.2 * np.abs(term).mean()
        amounts = rest[usable] / term[usable]
        rising = np.sort(amounts)
        alike = np.searchsorted(rising, rising + self._tolerance / np.abs(term[usable]).mean()) - np.arange(len(rising))
        return np.unique([0, *amounts[:_GUESSES], rising[alike.argmax() + alike.max() // 2]])

    def _refined(self, law: np.ndarray, terms: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """By least squares on what it fits, and then rounded, since games have round numbers."""
        free = (
            np.flatnonzero(law != np.rint(law)) if self._on_lattice else np.flatnonzero((law != 0) & (np.abs(law) != 1))
        )
        near = self.errors(terms @ law, changes) <= self._tolerance * (2 if self._on_lattice else 1)
        fitted = law.copy()
        if len(free):
            rest = changes[near] - terms[near] @ law
            fitted[free] += np.linalg.lstsq(terms[near][:, free], wrapped(rest) if self._is_angle else rest)[0]
        rounded = (fitted.round(digits) + 0.0 for digits in range(8))
        close = [
            each
            for each in rounded
            if (np.abs(terms[near] @ (each - fitted)) < self._tolerance / (2 if self._on_lattice else 30)).all()
        ]
        return max([*close[:1], fitted, law], key=lambda each: int(self._merit(self.errors(terms @ each, changes))))
