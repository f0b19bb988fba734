"""Estimates the time that a worker needs for a unit of its work, which decides how many players are admitted."""


def smoothed(estimate: float, measured: float, weight: float) -> float:
    """A rise is capped, so that one stall, however long, cannot close the server to newcomers."""
    return estimate + weight * min(measured - estimate, estimate)
