"""Draws one phase's outcomes. A row gets only as much as it needs: its features, its neighbours', or the network."""

import math
from typing import Any, NamedTuple

import numpy as np

from agora_ray.compiling import jitable, kernel
from agora_ray.models.dynamics.features import Featurizer, write_row
from agora_ray.models.dynamics.forward import (
    MIXTURE,
    Activations,
    Weights,
    activations_for,
    apply_linear,
    chain,
    encode,
    weights_of,
)
from agora_ray.models.dynamics.game import GameTables, require_indices
from agora_ray.models.dynamics.hits import Contacts
from agora_ray.models.dynamics.inputs import Inputs
from agora_ray.models.dynamics.laws import COMPONENTS
from agora_ray.models.dynamics.limits import within_range
from agora_ray.models.dynamics.network import CONFIDENCE, FAINT, PhaseNetwork
from agora_ray.models.dynamics.pair_features import write_pairs
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.terms import (
    ABSOLUTE,
    ANCHOR,
    LAST,
    LENGTHS,
    ONE,
    TERMS,
    UNITS,
    value_before,
    write_terms,
)
from agora_ray.models.dynamics.transitions import Asked, Queries, Transitions, TransitionView
from agora_ray.models.dynamics.trees import column_counts, walk, write_own_columns, write_pair_columns
from agora_ray.models.dynamics.world_features import write_world
from agora_ray.world.entities.rows import fields_of, wrapped
from agora_ray.world.entities.schema import ANGLE, HEALTH, MODE, Y
from agora_ray.world.rng import Purpose, mix, uniform

ATTEMPTS = 8  # Each has draws of its own.
_TAIL = 0.01  # Of each component, which is never drawn.
_LONGER = 1.5  # Than the longest step that was recorded, at most.
_FAINT = np.full(COMPONENTS, FAINT)
_PHASES, _PURPOSE = len(Phase), int(Purpose.DYNAMICS)
_OF_LAWS = "lattice", "offset", "scale", "low", "high", "tolerance", "reach", "fall", "rise"
_HEAD = np.dtype(
    [
        *((name, float) for name in _OF_LAWS),
        ("trust", float, (len(CONFIDENCE) + 1,)),
        ("plateau", float, (3,)),
        *((name, np.int64) for name in ("column", "usual", "mixture")),
        ("is_open", bool),
    ],
    align=True,
)


class _Choices(NamedTuple):
    group_of: np.ndarray  # [kinds, child kinds or 1], or -1.
    heads: np.ndarray  # Records [groups, heads].
    laws: np.ndarray  # [heads, laws, TERMS]
    is_constant: np.ndarray  # [heads, laws]
    log_prior: np.ndarray  # [groups, heads, outcomes]
    thresholds: np.ndarray
    nodes: np.ndarray
    roots: np.ndarray
    outcomes: np.ndarray


class _Scratch(NamedTuple):
    sums: np.ndarray
    columns: np.ndarray  # For trees.
    own_columns: int
    by_tree: np.ndarray
    logits: np.ndarray
    chances: np.ndarray  # Of each law, and of the mixture.
    components: np.ndarray
    mixture: np.ndarray
    terms: np.ndarray


class Sampler:
    """It copies the network's weights, as they are when it is made."""

    def __init__(self, phase: Phase, network: PhaseNetwork, featurizer: Featurizer, statistics: Statistics) -> None:
        """Raises `ValueError` for tables that do not fit each other."""
        self._phase, self._featurizer, laws, trees = phase, featurizer, network.laws, network.trees
        self.columns, widths, (kinds, columns) = laws.columns, featurizer.widths(phase), featurizer.game.limits.shape
        (groups, count, outcomes), (own_columns, all_columns) = laws.prior.shape, column_counts(widths)
        require_indices(laws.columns, columns + (1 + statistics.child_kinds) * (phase != Phase.BIRTHS))
        require_indices(trees.column + 1, all_columns + 1)
        group_of = np.full((kinds, statistics.child_kinds if phase == Phase.BIRTHS else 1), -1)
        group_of.flat[laws.groups] = np.arange(groups)
        heads = np.zeros((groups, count), _HEAD)
        for name in _OF_LAWS:
            heads[name] = getattr(laws, name)
        heads["trust"], heads["plateau"] = network.trust.cpu().numpy(), network.plateaus.cpu().numpy()
        heads["column"], heads["usual"], heads["is_open"] = laws.columns, laws.prior.argmax(-1), network.open
        heads["mixture"] = np.searchsorted(network.mixed, np.arange(count))
        by_law = laws.coefficients.swapaxes(1, 2).reshape(count, outcomes - COMPONENTS, TERMS).astype(float, "C")
        self._choices = _Choices(
            group_of,
            heads,
            by_law,
            np.all(np.delete(by_law, ONE, 2) == 0, axis=2),
            np.where(laws.prior > 0, np.log(np.maximum(laws.prior, 1e-30)), -np.inf),
            network.thresholds.cpu().numpy().astype(float),
            trees.nodes,
            *(
                each.reshape(groups, count, laws.count + 1).astype(np.int64, "C")
                for each in (trees.roots, trees.outcomes)
            ),
        )
        weights = weights_of(network, widths)
        buffers = (
            np.zeros(laws.count + 1),
            np.zeros(outcomes, np.float32),
            np.zeros(laws.count + 1),
            np.zeros(COMPONENTS),
            np.zeros(MIXTURE, np.float32),
        )
        scratch = _Scratch(featurizer.sums, np.zeros(all_columns, np.float32), own_columns, *buffers, np.zeros(TERMS))
        self._rest: Any = (
            self._choices,
            weights,
            widths.empty(1, int(statistics.neighbours[0])),
            activations_for(weights),
            scratch,
        )

    def knows(self, kind: np.ndarray, child: np.ndarray | int = 0) -> np.ndarray:
        """Whether training saw such rows. The others' values stay as they are."""
        return self._choices.group_of[kind, child] >= 0

    def __call__(self, batch: Transitions, queries: Queries, keys: np.ndarray | None, attempt: int = 0) -> np.ndarray:
        """The new values [queries, heads]. The draws follow from `keys`, by world. With None, each is the median."""
        values, featurizer = np.empty((len(queries.index), len(self.columns)), np.float32), self._featurizer
        if values.size:
            contacts = featurizer.hits.contacts(batch, self._phase > Phase.TURNING)
            noise = np.zeros(0, np.int64) if keys is None else keys
            _sample(
                featurizer.game,
                batch.view,
                contacts,
                int(self._phase),
                queries.view,
                noise,
                attempt,
                values,
                *self._rest,
            )
        return values


@kernel
def _sample(
    game: GameTables,
    batch: TransitionView,
    contacts: Contacts,
    phase: int,
    asked: Asked,
    keys: np.ndarray,
    attempt: int,
    out: np.ndarray,
    choices: _Choices,
    weights: Weights,
    inputs: Inputs,
    made: Activations,
    scratch: _Scratch,
) -> None:
    by_tree, terms, laws, goes = scratch.by_tree, scratch.terms, choices.laws.shape[1], batch.rows.columns
    written, places = -1, (0, 0)  # The world whose features `inputs` holds, times 2, plus 1 for a Markov kind.
    first: Any = np.int64(0)  # For a literal, Numba would compile what it is passed to twice.
    for query, index in enumerate(asked.rows):
        own, world, who = fields_of(batch.rows, index), batch.world[index] + 0, np.int64(0)
        group, who = choices.group_of[own.kind, asked.child[query] if len(asked.child) else 0], own.id + who
        if len(asked.child):
            who = who << 24 | asked.child[query] << 12 | asked.sibling[query]
        is_gone = Phase.REMOVAL < phase <= Phase.EFFECTS and batch.outcome[index, goes] > 0
        known, pairs, is_encoded, is_chained, x_change = 0, first, False, False, 0.0
        for number in range(out.shape[1]):
            column = choices.heads[0, number].column
            before = out[query, number] = value_before(batch, phase, index, column)
            # Removal foretells health only so as to learn what kills.
            if group < 0 or (is_gone and column < goes) or (phase == Phase.REMOVAL and column == HEALTH):
                continue
            head = choices.heads[group, number]
            chosen, share, has_walked = min(head.usual, laws), 0.0, not _most(head.trust)
            what, noise = (2 * number * _PHASES + phase) * ATTEMPTS + attempt, 0.5
            while head.is_open:
                if not has_walked:
                    roots, outcomes = choices.roots[group, number], choices.outcomes[group, number]
                    has_walked = walk(choices.nodes, roots, outcomes, scratch.columns[:known], by_tree)
                    if has_walked:
                        most = _most(by_tree[:laws])
                        share = head.trust[int(most > CONFIDENCE[0]) + int(most > CONFIDENCE[1])]
                    if share == 1:
                        noise = _noise(keys, world, who, what)
                        chosen, noise = _choose(by_tree, choices.thresholds[group, number], noise)
                if has_walked and ((share == 1 and chosen < laws) or known == len(scratch.columns)):
                    break
                if known:
                    pairs = write_pairs(game, batch, contacts, phase, index, inputs, first)[0]
                    write_pair_columns(inputs, first, pairs, scratch.columns[scratch.own_columns :])
                    known = len(scratch.columns)
                    continue
                is_markov, dense, tokens = game.kinds[own.kind].is_markov, inputs.dense[0], inputs.tokens[0]
                if written != 2 * world + is_markov:
                    places = write_world(game, batch, phase, world, is_markov, scratch.sums, dense, tokens)
                write_row(game, batch, contacts, phase, asked, query, inputs, first, places)
                write_own_columns(inputs, first, scratch.columns)
                known, written = scratch.own_columns, 2 * world + is_markov
            if head.is_open and (share < 1 or chosen == laws):
                if not is_encoded:
                    encode(weights, group, inputs, pairs, made)
                if number and not is_chained and len(made.hidden) > weights.first.shape[1]:
                    x = choices.heads[group, 0]
                    chain(weights, x_change / x.scale, x_change / (x.high - x.low + x.scale), made)
                is_encoded, is_chained = True, number > 0
                apply_linear(made.hidden, weights.logits[number], scratch.logits)
                _blend(head, choices.log_prior[group, number], share, scratch)
                if share < 1:
                    noise = _noise(keys, world, who, what)
                    chosen, noise = _choose(scratch.chances, choices.thresholds[group, number], noise)

            if chosen < laws and choices.is_constant[number, chosen]:
                change = choices.laws[number, chosen, ONE]
            else:
                write_terms(game, batch, phase, asked, query, column, terms)
                change = 0.0
                for term in range(TERMS * (chosen < laws)):
                    change += terms[term] * choices.laws[number, chosen, term]
            if chosen == laws:
                component = _choose(scratch.components, _FAINT, noise)[0]
                apply_linear(made.hidden, weights.mixtures[head.mixture], scratch.mixture)
                noise = _noise(keys, world, who, what + _PHASES * ATTEMPTS)
                change = _from_mixture(head, scratch.mixture, component, terms, made.push[min(column, Y)], noise)
            if phase == Phase.MOTION:  # A law such as "twice the last step" must not carry a body through a wall.
                longest = _LONGER * max(head.fall, head.rise)
                change = min(max(change, -longest), longest)
            if HEALTH <= column < goes and phase != Phase.BIRTHS:  # Nor may a law heal what was only ever wounded.
                change *= (head.rise if change > 0 else head.fall) > 0
            x_change, value = x_change if number else change, before + change
            if head.lattice > 0:
                value = np.rint((value - head.offset) / head.lattice) * head.lattice + head.offset
            if column == ANGLE:
                value -= 360 * math.floor(value / 360)
            elif ANGLE < column < goes and phase != Phase.BIRTHS:
                value = within_range(game, own.kind, int(batch.outcome[index, MODE]), column, value)
            out[query, number] = value


@jitable
def _noise(keys: np.ndarray, world: int, who: int, what: int) -> float:
    if not len(keys):
        return 0.5
    return uniform(mix(mix(mix(np.uint64(_PURPOSE), np.uint64(keys[world])), np.uint64(who)), np.uint64(what)))


@jitable
def _most(values: np.ndarray) -> float:
    most = -math.inf
    for value in values:
        most = max(most, value)
    return most


@jitable
def _total(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@jitable
def _blend(head: Any, log_prior: np.ndarray, share: float, scratch: _Scratch) -> None:
    """Writes the chances that `PhaseNetwork.chances` gives. Those of the components are relative to each other."""
    chances, components, logits, laws = scratch.chances, scratch.components, scratch.logits, len(scratch.chances) - 1
    for outcome in range(laws):
        chances[outcome] = logits[outcome] + log_prior[outcome]
    for component in range(COMPONENTS):
        components[component] = logits[laws + component] + log_prior[laws + component]
    most, chances[laws] = max(_most(chances[:laws]), _most(components)), 0
    for odds in (chances[:laws], components):
        for at in range(len(odds)):
            odds[at] = math.exp(max(odds[at] - most, -600)) if odds[at] > -math.inf else 0
    usuals, place = (chances, head.usual + 0) if head.usual < laws else (components, head.usual - laws)
    usual, usuals[place] = usuals[place], 0
    total, (knee, slope, level) = (
        _total(chances) + _total(components),
        (head.plateau[0], head.plateau[1], head.plateau[2]),
    )
    if slope > 0:
        usual = total * math.exp(min(-level - slope * min(math.log(total / usual) - knee, 0), 600))
    usuals[place] = usual
    chances[laws] = _total(components)
    for outcome in range(len(chances)):
        chances[outcome] *= (1 - share) / (total + usual)
        chances[outcome] += scratch.by_tree[outcome] * share


@jitable
def _choose(chances: np.ndarray, thresholds: np.ndarray, noise: float) -> tuple[int, float]:
    """Among the outcomes that `kept_chances` keeps. Also returns what is left of the noise, for a further choice."""
    most, total = _most(chances), 0.0
    for outcome, chance in enumerate(chances):
        total += chance * (chance >= most * thresholds[outcome])
    left, last = noise * total, 0
    for outcome, chance in enumerate(chances):
        if chance > 0 and chance >= most * thresholds[outcome]:
            if left < chance:
                return outcome, left / chance
            left, last = left - chance, outcome
    return last, 0.5


@jitable
def _from_mixture(
    head: Any, outputs: np.ndarray, component: int, terms: np.ndarray, push: float, noise: float
) -> float:
    """A change, from the component that `PhaseNetwork.decode` gives."""
    own = outputs[component * (TERMS + 2) :]
    if component < COMPONENTS // 2:
        mean, size = terms[LAST] * (component == 0) + push * (1 + own[TERMS]), head.scale / 3
        for term in range(TERMS):
            if term != ABSOLUTE and term != ANCHOR:
                value = terms[term]
                if head.column == ANGLE and LENGTHS <= term < ANCHOR:
                    value = min(max(value, -head.reach), head.reach)
                mean += 0.3 * own[term] * value * (head.scale if term == ONE or term >= UNITS else 1)
    else:
        span = head.high - head.low + head.scale
        place = (head.low + head.high) / 2 + span * (0.3 * own[ONE] + (0.25 if component % 2 else -0.25))
        mean, size = place + terms[ABSOLUTE], span / 12
    spread, noise = (
        size * math.exp(min(max(own[TERMS + 1], -9), 4)) + head.tolerance / 2,
        min(max(noise, _TAIL), 1 - _TAIL),
    )
    change = mean + spread * math.log(noise / (1 - noise))
    if head.column >= HEALTH:  # A wound must not heal.
        change = min(max(change, -head.fall), head.rise)
    # One wild draw of a speed or a spin would be kept up for ever.
    return min(max(wrapped(change) if head.column == ANGLE else change, -head.reach), head.reach)
