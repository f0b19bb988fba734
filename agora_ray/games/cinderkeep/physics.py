"""Cinderkeep's physics, which the simulation model learns: how bodies move, turn and animate, and what shots hit."""

import numpy as np

from agora_ray.games.cinderkeep.spec import BOSS, BRANCHES, MODES, MONSTER, SPEC
from agora_ray.world.geometry import clearances, occlusion, tile_underfoot, unit, walls_near
from agora_ray.world.outcome import Outcome, aimed, intended_step, pairs
from agora_ray.world.state import NONE, State, to_tiles
from agora_ray.world.tables import tables

TABLES = tables(SPEC)
IDLE, WALK, HURT, ATTACK = (MODES.index(mode) for mode in ("idle", "walk", "hurt", "attack"))
FLINCH_TICKS = 5
_STRAIGHT = {branch.speed: index for index, branch in enumerate(BRANCHES) if branch.turn == 0}
_IS_MONSTER = np.array([kind.role == MONSTER for kind in SPEC.kinds] + [False])
_MUD, _BOSS, _MEND = SPEC.index("tiles", "mud"), SPEC.index("kinds", BOSS), SPEC.index("shots", "mend")

# From a shot's position to the edge of a body.
_REACHES = {
    "slash": 0.55, "whirlwind": 1.0, "charge": 0.55, "nova": 1.4, "mend": 1.4, "brambles": 0.8, "bite": 0.3,
    "claw": 0.3, "splash": 0.65, "smash": 0.45, "cleave": 0.55, "quake": 1.4, "blast": 0.5,
    "arrow": 0.1, "firebolt": 0.12, "spark": 0.1, "bone": 0.08, "hex": 0.12,
}  # fmt: skip
_REACH = np.array([_REACHES[shot.name] for shot in SPEC.shots])


def resolve(state: State) -> Outcome:
    outcome, step = Outcome.blank(state), intended_step(TABLES, state)
    acting = state.action != NONE
    ability = TABLES.ability[state.kind, state.action]
    winding_up = acting & (state.action_age < TABLES.windup[ability])
    flinching = (state.hurt_age < FLINCH_TICKS) & (state.kind != _BOSS)

    # Branches run from fast to slow, so a hindered body starts further down the list.
    starting = ~state.past_steps[:, :, 0].any(-1)
    first = np.select(
        [
            winding_up & (TABLES.dash[ability] > 0),
            acting & _IS_MONSTER[state.kind],
            flinching & _IS_MONSTER[state.kind],
        ],
        [_STRAIGHT[1], _STRAIGHT[0], _STRAIGHT[0.25]],
        np.where(acting | starting | (tile_underfoot(state) == _MUD), _STRAIGHT[0.5], _STRAIGHT[1]),
    )
    outcome.branch[:] = _first_free_branch(state, step, first)

    half_turn = SPEC.facings // 2
    turn = np.sign((TABLES.facing_of(step) - state.facing + half_turn) % SPEC.facings - half_turn)
    turned = (state.facing + turn * ((step != 0) & ~acting)) % SPEC.facings
    outcome.facing[:] = np.where(winding_up, TABLES.facing_of(aimed(TABLES, state)), turned)
    walking = outcome.branch != _STRAIGHT[0]
    outcome.mode[:] = np.select([acting, flinching, walking], [ATTACK + state.action, HURT, WALK], IDLE)
    _resolve_shots(state, outcome)
    return outcome


def _first_free_branch(state: State, step: np.ndarray, first: np.ndarray) -> np.ndarray:
    world, slot = np.nonzero(step)
    clearance = clearances(TABLES, state, world, slot, step[world, slot, None] * TABLES.branch_step).min(0)
    free = (clearance >= 0) & (np.arange(len(BRANCHES)) >= first[world, slot, None])
    free[:, _STRAIGHT[0]] = True
    branch = np.full(step.shape, _STRAIGHT[0])
    branch[world, slot] = free.argmax(1)
    return branch


def _resolve_shots(state: State, outcome: Outcome) -> None:
    point = to_tiles(state.shot_position)
    ahead = point + state.shot_heading * TABLES.shot_speed[state.shot_kind]

    world, shot, slot = pairs(state)
    kind, victim = state.shot_kind[world, shot], state.kind[world, slot]
    target, origin = to_tiles(state.position[world, slot]), point[world, shot]
    close = np.abs(target - ahead[world, shot]) - TABLES.radius[victim] < _REACH[kind]
    allied = TABLES.team[victim] == state.shot_team[world, shot]
    in_sight = occlusion(TABLES, state, world, origin + unit(target - origin) * 0.05, target) < 0
    outcome.hit[world, shot, slot] = close & in_sight & (allied == (kind == _MEND))

    flying = np.nonzero(state.shot_kind != NONE)
    kind = state.shot_kind[flying]
    gap = walls_near(TABLES, state, flying[0], ahead[flying], tall=True).gap()[:, 0]
    outcome.stopped[flying] = gap < np.where(TABLES.shot_speed[kind] > 0, 0.03, np.minimum(_REACH[kind], 0.5))
