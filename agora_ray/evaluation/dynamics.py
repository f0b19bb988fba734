"""Scores the learned physics and policies, and their adherence to the controls, against the source game."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from agora_ray.data.captures.episode import Episode
from agora_ray.evaluation.evaluation_set import ordinary_play, share
from agora_ray.world.engine import Engine, Policy
from agora_ray.world.game import Episodes, Game, source_engine
from agora_ray.world.observation import RAYS, Decision, Observation, deciding
from agora_ray.world.outcome import Outcome, blocked, intended_step, pairs, snapped
from agora_ray.world.rollout import RolloutTick, rollout, scripted_rollout
from agora_ray.world.state import EVENT_TYPES, NONE, State, to_tiles
from agora_ray.world.tables import Tables

_FREE_EPISODES, _FREE_TICKS = 48, 320
_POLICY_TICKS = 120
_POLICY_CASES = {"monster": 252}  # As in Agora-2, which judged its other policy on 24.
_HELD_TICKS = 12
_START_EVERY = 80  # Ticks of an episode.


def score_steps(learned: Engine, episodes: Iterable[Episode]) -> dict[str, float | None]:
    """Predictions one tick ahead, from recorded states."""
    counts = defaultdict(list)
    for episode in episodes:
        for score, count in _count_steps(learned, episode).items():
            counts[score].append(count)
    return {score: share(*np.sum(by_episode, 0)) for score, by_episode in counts.items()}


def _count_steps(learned: Engine, episode: Episode) -> dict[str, tuple[int, int]]:
    """Each score's numerator and denominator."""
    tables = learned.rules.tables
    states = episode.states.copy()
    learned.rules.prepare(states)
    predicted, true = learned.physics(states), episode.outcomes
    step = intended_step(tables, states)
    moving = step != 0
    obstructed = blocked(tables, states)
    repeated = true.branch == np.roll(true.branch, 1, 0)
    survived = (states.present[:-1] & states.present[1:] & (states.id[:-1] == states.id[1:]))[:, : tables.spec.seats]

    def among(cases: np.ndarray, counted: np.ndarray) -> tuple[int, int]:
        return int((cases & counted).sum()), int(cases.sum())

    def missteps(steps: np.ndarray) -> np.ndarray:
        """Which players' steps, standing still included, end over a pixel from where they really did."""
        error = (steps[:-1] - to_tiles(np.diff(states.position, axis=0)))[:, : tables.spec.seats]
        return np.linalg.norm(np.stack([error.real, error.imag], -1) @ tables.projection, axis=-1) > 1

    return {
        "branch": among(moving, predicted.branch == true.branch),
        "branch_as_asked": among(moving, true.branch == _straight_branch(tables)),
        "branch_repeated": among(moving, repeated),
        "branch_blocked": among(obstructed, predicted.branch == true.branch),
        "branch_blocked_repeated": among(obstructed, repeated),
        "blocked_share": among(moving, obstructed),
        "step_errors": among(survived, missteps(step * tables.branch_step[predicted.branch])),
        "step_errors_repeated": among(survived, missteps(to_tiles(states.past_steps[:, :, 0]))),
        "facing": among(states.present, predicted.facing == true.facing),
        "facing_unchanged": among(states.present, states.facing == true.facing),
        "animation": among(states.present, predicted.mode == true.mode),
        "animation_unchanged": among(states.present, states.mode == true.mode),
        "hit_precision": among(predicted.hit, true.hit),
        "hit_recall": among(true.hit, predicted.hit),
        "hit_precision_always": (int(true.hit.sum()), len(pairs(states)[0])),
    }


def _count_events(tables: Tables, ticks: Iterable[RolloutTick]) -> Counter[str]:
    counts = Counter[str]()
    for before, outcome, cancelled, after in ticks:
        counts["moves"] += int(np.count_nonzero(intended_step(tables, before)))
        counts["cancelled"] += int(cancelled.sum())
        counts["bodies"] += int(before.present.sum())
        counts["switches"] += int((before.present & (outcome.mode != before.mode)).sum())
        world, index = np.nonzero(after.events["tick"] == after.tick[:, None])
        events = after.events[world, index]
        counts["kills"] += int(
            ((events["type"] == EVENT_TYPES.index("death")) & (events["slot"] >= tables.spec.seats)).sum()
        )
        damage = events["value"] * ((events["type"] == EVENT_TYPES.index("hit")) & (events["by"] != NONE))
        for role, name in enumerate(tables.spec.roles):
            counts[f"damage by {name}"] += int(damage[tables.role[before.kind[world, events["by"]]] == role].sum())
    return counts


def _straight_branch(tables: Tables) -> int:
    return int(np.abs(tables.branch_step - 1).argmin())


def _as_asked(tables: Tables, state: State) -> Outcome:
    """Baseline physics: every move goes through, and every shot hits whatever is near."""
    outcome = Outcome.blank(state)._replace(facing=state.facing.copy(), mode=state.mode.copy())
    outcome.branch[:] = _straight_branch(tables)
    outcome.hit[pairs(state)] = True
    return outcome


def _random_policy(rng: np.random.Generator, observation: Observation) -> Decision:
    move, aim = np.exp(2j * np.pi * rng.random((2, len(observation.kind))))
    one_button_or_none = (1 << rng.integers(observation.ready.shape[1] + 1, size=len(move))) >> 1
    return Decision(move, aim, one_button_or_none)


def score_free_running(learned: Engine, game: Game | None, seed: int) -> dict[str, float | None]:
    """The learned world and the source game, from the same starts with the same scripted players."""
    ours = true = naive = Counter[str]()
    if game:
        tables = learned.rules.tables
        run = partial(scripted_rollout, game, ordinary_play(game, seed, _FREE_EPISODES), _FREE_TICKS)
        ours = _count_events(tables, run(learned.physics, learned.policies))
        true = _count_events(tables, run(game.physics, game.experts))
        naive = _count_events(tables, run(partial(_as_asked, tables), learned.policies))
    return {
        "switch_rate": share(ours["switches"], ours["bodies"]),
        "switch_rate_recorded": share(true["switches"], true["bodies"]),
        "recovery_rate": share(ours["cancelled"], ours["moves"]),
        "recovery_rate_as_asked": share(naive["cancelled"], naive["moves"]),
        "kill_rate_ratio": share(ours["kills"], true["kills"]),
        "kill_rate_ratio_as_asked": share(naive["kills"], true["kills"]),
    }


def score_cloning(learned: Engine, episodes: Iterable[Episode]) -> dict[str, float | None]:
    """How often each role's policy makes the recorded move. The baseline draws moves at their recorded frequencies."""
    spec = learned.rules.spec
    matches = Counter[str]()
    recorded = {role: Counter[complex]() for role in spec.roles}
    for episode in episodes:
        ours = episode.states.copy()
        learned.decide(ours)
        agents = deciding(spec, ours)
        true, predicted = (snapped(states.move[agents], len(RAYS)).round(3) for states in (episode.states, ours))
        for index, role in enumerate(spec.roles):
            of_role = learned.rules.tables.role[ours.kind[agents]] == index
            recorded[role].update(true[of_role].tolist())
            matches[role] += int((true == predicted)[of_role].sum())
    scores = {}
    for role, moves in recorded.items():
        scores[f"{role}_as_recorded"] = share(matches[role], moves.total())
        scores[f"{role}_by_chance"] = share(sum(count**2 for count in moves.values()), moves.total() ** 2)
    return scores


def score_policies(learned: Engine, game: Game | None, seed: int) -> dict[str, float | None]:
    """The damage that each role deals under its policy, over that under its scripted expert, in the learned physics."""
    scores: dict[str, float | None] = {"monster_vs_teacher": None, "companion_vs_teacher": None}
    if game is None:
        return scores

    def damage(role: str, start: Episodes, policy: Policy) -> int:
        ticks = scripted_rollout(game, start, _POLICY_TICKS, learned.physics, {**game.experts, role: policy})
        return _count_events(learned.rules.tables, ticks)[f"damage by {role}"]

    for role in game.spec.roles:
        start = ordinary_play(game, seed, _POLICY_CASES.get(role, 24))
        by_expert = damage(role, start, game.experts[role])
        at_random = damage(role, start, partial(_random_policy, np.random.default_rng(seed)))
        scores[f"{role}_vs_teacher"] = share(damage(role, start, learned.policies[role]), by_expert)
        scores[f"{role}_random_vs_teacher"] = share(at_random, by_expert)
    return scores


def score_adherence(learned: Engine, game: Game, episodes: Sequence[Episode], seed: int) -> dict[str, float | None]:
    """How often a held control has the effect that it has in the source game.

    From recorded states, each living player holds a random move, aim and button, in both worlds. A case counts only if
    the control has an effect in the source game. The baseline is a learned world that never gets the control.
    """
    start = State.join([episode.states[::_START_EVERY] for episode in episodes])
    rng, seats = np.random.default_rng(seed), game.spec.seats
    move, aim = np.exp(2j * np.pi * rng.integers(8, size=(2, len(start), seats)) / 8)
    button = 1 << rng.integers(len(game.spec.buttons), size=move.shape)
    source = source_engine(game, learned.rules)

    def hold(engine: Engine, move: ArrayLike = 0, aim: ArrayLike = 0, buttons: ArrayLike = 0) -> list[State]:
        def set_controls(state: State) -> None:
            state.move[:, :seats], state.aim[:, :seats], state.buttons[:, :seats] = move, aim, buttons

        return [tick.after for tick in rollout(engine, start, _HELD_TICKS, set_controls)]

    def distance_along_move(run: list[State]) -> np.ndarray:
        return ((to_tiles(run[-1].position) - to_tiles(start.position))[:, :seats] * move.conj()).real

    idle = hold(learned)
    true_distance = distance_along_move(hold(source, move))
    moved = true_distance > 0.25 * _HELD_TICKS * learned.rules.tables.speed[start.kind[:, :seats]]
    scores = {}
    for name, run in (("move", hold(learned, move)), ("move_ignored", idle)):
        scores[name] = share((moved & (distance_along_move(run) > true_distance / 2)).sum(), moved.sum())

    runs = hold(learned, 0, aim, button), idle, hold(source, 0, aim, button), hold(source)
    for name, field in (("button", "mode"), ("aim", "facing")):
        ours, ours_idle, true, true_idle = (np.stack([getattr(tick, field)[:, :seats] for tick in run]) for run in runs)
        # The effect must show on the first tick on which it shows in the source game.
        differs = true != true_idle
        first = differs & (differs.cumsum(0) == 1)
        scores[name] = share((first & (ours == true)).sum(), first.sum())
        scores[f"{name}_ignored"] = share((first & (ours_idle == true)).sum(), first.sum())
    return scores
