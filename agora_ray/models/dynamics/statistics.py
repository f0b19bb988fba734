"""What is measured from the captures before any network is trained. data/transitions/statistics.py measures it."""

from dataclasses import dataclass

import numpy as np

from agora_ray.world.entities.schema import FRAME, MODE

JOLT = 0.2  # Of a fast step.
SAME_STEP = 0.003  # Pixels.
EIGHTH = 45  # Degrees. For a kind that has eight facings, "towards the player" is a law once it is rounded to one.
WRAP_SHARE = 0.8  # Of the way across.
POSES = 64  # Modes and frames share this many shapes and embeddings.
POSE_TICKS = 32  # An entity that has held its pose for longer counts as having held it for so long.
# What may come at a set moment of an animation: a new pose, a new mode, a child, its end, and a wound to a neighbour,
# which is not a player or which is.
WOUNDS, TIMINGS = 4, 6
TIMING_STEPS = 4  # A chance is kept only in quarters, or a network would learn rare moments by heart.


def poses_of(values: np.ndarray) -> np.ndarray:
    return (values[..., MODE] * 8 + values[..., FRAME]).astype(np.intp) % POSES


@dataclass(frozen=True)
class Statistics:
    """An axis of kinds ends with the world's. Directions are +x, -x, +y and -y."""

    speed: np.ndarray  # [kinds]: the length of a fast step.
    teleport: np.ndarray  # [kinds]: a longer step says nothing about the next.
    leaps: np.ndarray  # bool [kinds]: those whose teleports have only a few lengths, and so are steps like any other.
    wrap: np.ndarray  # [kinds, 2]: how far it goes when it leaves by one edge and comes in by the other. Or 0.
    wrap_rules: np.ndarray  # [kinds, axes, edges, 2, terms]: of `wrap_terms`, whether it has left and where it lands.
    low: np.ndarray  # [kinds, columns]: the least value seen.
    high: np.ndarray
    floor: np.ndarray  # [kinds, columns]: `low` where entities keep stopping at it, as at a wall. Otherwise -1e30.
    ceiling: np.ndarray
    # [kinds, modes, 2]: each animation's last frame, and the frame that mostly follows that, which may be itself.
    animations: np.ndarray
    durations: np.ndarray  # [kinds, POSES]: the ticks for which a pose is nearly always held at most, or `POSE_TICKS`.
    # [kinds, modes, 2]: for a mode in which a Markov kind walks, the most ticks for which one has stood in it, or else
    # -1, and the mode that mostly follows a stop.
    standstills: np.ndarray
    solid: np.ndarray  # bool [kinds, layers, tiles]: those that a kind was often beside, and never in.
    opaque: np.ndarray  # bool [layers, tiles]: those that nothing passes through.
    clearance: np.ndarray  # [kinds, 4]: the nearest that it came to a solid tile.
    # A respawn counts as a birth of the world's kind, and a tile that changes as one of a kind after that. These are
    # each such kind's layer and tile.
    new_tiles: np.ndarray  # [changes, 2]
    old_tiles: np.ndarray  # bool [changes, tiles]: what it has replaced.
    neighbours: np.ndarray  # [1]: how many others an entity sees.
    turns_first: np.ndarray  # bool [kinds]: those that turn to one of eight ways, and then may step along it.
    # The rest are fitted with the laws.
    delays: (
        np.ndarray
    )  # [timers, 2]: the age or 1 more than a place among a row's timers, and a count at which something happens.
    timing: np.ndarray  # [kinds, POSES, POSE_TICKS, TIMINGS]: the chance of each, in `TIMING_STEPS`.
    brittle: np.ndarray  # bool [kinds]: those that go when they run into a solid tile.
    spacing: np.ndarray  # [kinds, kinds]: a distance along either axis that two often keep and never come within.
    gains: np.ndarray  # [kinds, DRIVES]: see forces.py.
    springs: np.ndarray  # [kinds, kinds, SPRING]
    top_speed: np.ndarray  # [kinds], in pixels. 0 for a kind that forces do not explain.
    slowest: np.ndarray  # [kinds]: a shorter step than this is not taken twice in a row.
    flag_range: np.ndarray  # [kinds, columns]: within this of a player, one of `markov_flags` was always up. Or 0.
    # [kinds]: further than this from every player, one that has been still for a second stays so. Games save time thus.
    activation_range: np.ndarray

    @property
    def child_kinds(self) -> int:
        return len(self.speed) + len(self.new_tiles)

    def is_asleep(self, rows: np.ndarray, idle_distance: np.ndarray) -> np.ndarray:
        return (idle_distance > self.activation_range[rows["kind"]]) & ~rows["steered"]

    def teleports(self, kind: np.ndarray, step: np.ndarray) -> np.ndarray:
        return np.abs(step) > self.teleport[kind]

    def respawns(self, kind: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Any teleport but a leap or a wrap. It comes after the tick's hits, since it is often the result of one."""
        along, wrap = np.abs(np.stack([step.real, step.imag], -1)), self.wrap[kind]
        wraps, is_short = (wrap > 0) & (along > WRAP_SHARE * wrap), along <= self.teleport[kind][..., None]
        return self.teleports(kind, step) & ~self.leaps[kind] & ~((wraps | is_short).all(-1) & wraps.any(-1))

    def likely_step(self, kind: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The last of a row's `steps` again, and its last change too unless that was a jolt."""
        last = steps[..., 0].astype(complex)
        change = last - steps[..., 1]
        return last + change * (np.abs(change) < JOLT * self.speed[kind])
