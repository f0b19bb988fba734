"""Gives each turn of training to the stage that scores worst on held-out episodes, until none improves."""

from dataclasses import dataclass, field

_GAIN = 0.99  # Of the best error so far, that counts as an improvement.
_PATIENCE, _PATIENCE_SHARE = 500, 0.3  # Steps without one, or that share of a stage's, before its rate is cut.
_RATES = (1, 0.4, 0.12)


@dataclass
class Standing:
    error: float  # The least so far, where 1 is that of a trivial baseline.
    mark: float  # What it was at the last improvement.
    steps: int
    stalled: int = 0
    cuts: int = 0


@dataclass
class Schedule:
    standings: dict[str, Standing] = field(default_factory=dict)

    def enter(self, stage: str, error: float, steps: int) -> None:
        """A stage that enters again keeps its place. It has other examples from then on, so it has not stalled."""
        standing = self.standings.setdefault(stage, Standing(error, error, steps))
        standing.error, standing.mark = error, error * standing.mark / standing.error if standing.error else error
        standing.stalled = 0

    def choose(self) -> str | None:
        """A stage's claim falls with the steps that it has had, or what is random in a game would take them all."""
        claims = {
            name: each.error**0.25 / (each.steps + 100)
            for name, each in self.standings.items()
            if each.cuts < len(_RATES)
        }
        return max(claims, key=claims.__getitem__, default=None)

    def rate(self, stage: str) -> float:
        return _RATES[self.standings[stage].cuts]

    def report(self, stage: str, error: float, steps: int) -> bool:
        """Returns whether these are the stage's best weights yet."""
        standing = self.standings[stage]
        standing.steps += steps
        standing.stalled += steps
        if error < _GAIN * standing.mark:
            standing.mark, standing.stalled = error, 0
        elif standing.stalled >= max(_PATIENCE, _PATIENCE_SHARE * standing.steps / (1 + standing.cuts)):
            standing.cuts, standing.stalled = standing.cuts + 1, 0
        best = error <= standing.error
        standing.error = min(error, standing.error)
        return best
