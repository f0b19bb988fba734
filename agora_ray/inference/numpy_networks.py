"""Cinderkeep's simulation model and policies on a CPU, in numpy. Tests hold them to the torch modules.

They are so small that torch would spend its time between kernels, and most of their process's memory.

A matrix product sums in an order that depends on the size of the batch. In float32 that could tip a decision, and a
world's future would depend on its neighbours. So the policies run in float64, as does a world with a close call.
"""

from collections.abc import Mapping

import numpy as np

from agora_ray.bundle import Part
from agora_ray.models.decisions import decision_of, encode, outcome_of, policy_outputs
from agora_ray.models.features import Features, label_counts, observe, room_size
from agora_ray.world.observation import Decision, Observation
from agora_ray.world.outcome import Outcome
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import State
from agora_ray.world.tables import tables

CLOSE_CALL = 5e-4  # Between logits: over ten times the error that float32 gives one.
_BODIES_AT_ONCE = 512  # Their activations stay in the processor's cache.


class _NumpyLayers:
    def __init__(self, weights: Mapping[str, np.ndarray], dtype: type[np.floating]) -> None:
        self.weights = {name: np.ascontiguousarray(each.T, dtype) for name, each in weights.items()}

    def linear(self, name: str, x: np.ndarray) -> np.ndarray:
        y = x @ self.weights[f"{name}.weight"]
        y += self.weights[f"{name}.bias"]
        return y

    def mlp(self, name: str, x: np.ndarray) -> np.ndarray:
        return self.linear(f"{name}.second", _silu(self.linear(f"{name}.first", x)))


@np.errstate(over="ignore")
def _silu(x: np.ndarray) -> np.ndarray:
    """It overwrites `x`. Without AVX-512, numpy's `exp` is twice as fast as its `tanh`."""
    odds = np.negative(x)
    np.exp(odds, odds)
    odds += 1
    x /= odds
    return x


def _normed(x: np.ndarray) -> np.ndarray:
    y = x - (np.einsum("ij->i", x) / x.shape[1])[:, None]
    y *= ((np.einsum("ij,ij->i", y, y) / x.shape[1] + 1e-5) ** -0.5)[:, None]
    return y


def _require_config(part: Part, **found: int) -> None:
    if wrong := [name for name, value in found.items() if part.config[name] != value]:
        raise ValueError(f"its weights have another {wrong[0]}")


class NumpyPolicy:
    def __init__(self, part: Part, spec: WorldSpec) -> None:
        self._spec, self._layers = spec, _NumpyLayers(part.tensors, np.float64)
        self._depth = sum(name.endswith(".first.bias") for name in part.tensors)
        self._splits = np.cumsum(policy_outputs(spec))
        _require_config(part, width=len(part.tensors["body.0.bias"]), layers=self._depth)
        if len(part.tensors["heads.bias"]) != self._splits[-1]:
            raise ValueError("it was made for other buttons")

    def decide(self, observation: Observation) -> Decision:
        x = self._layers.linear("body.0", encode(self._spec, observation).astype(np.float64))
        for layer in range(1, self._depth + 1):
            x += self._layers.mlp(f"body.{layer}", x)
        outputs = np.split(self._layers.linear("heads", _normed(x)), self._splits[:-1], 1)
        return decision_of(self._spec, observation, outputs)


class NumpySimulation:
    def __init__(self, part: Part, spec: WorldSpec) -> None:
        self._tables, self._heads, weights = tables(spec), part.config["heads"], part.tensors
        self._layers: dict[type, _NumpyLayers] = {
            dtype: _NumpyLayers(weights, dtype) for dtype in (np.float32, np.float64)
        }
        self._depth = sum(name.endswith(".mlp.first.bias") for name in weights)
        self._looks_ahead = part.config.get("looks_ahead") is True
        self._splits = np.cumsum([len(spec.branches), spec.facings, len(spec.modes)])
        width, mlp_width, head_width = (len(weights[f"{name}.bias"]) for name in ("numbers", "room.first", "pair"))
        _require_config(part, width=width, layers=self._depth, mlp_width=mlp_width, head_width=head_width)
        sizes = len(weights["labels.weight"]), len(weights["heads.bias"]), len(weights["shot_kind.weight"])
        if sizes != (sum(label_counts(spec)), self._splits[-1] + head_width, len(spec.shots) + 1):
            raise ValueError("it was made for another spec")
        if type(self._heads) is not int or self._heads < 0 or width % max(self._heads, 1):
            raise ValueError(f"a width of {width} cannot be split among {self._heads!r} heads")
        if ("layers.0.qkv.bias" in weights) != bool(self._heads):
            raise ValueError("its weights have other heads")
        if weights["room.first.weight"].shape[1] != room_size(self._looks_ahead):
            raise ValueError("its weights are for other probes")

    def resolve(self, state: State) -> Outcome:
        features = observe(self._tables, state, self._looks_ahead)
        logits = self.logits(features, np.float32)
        outcome = outcome_of(state, features, logits)
        if len(close := _close_calls(features, logits, state.shot_kind.shape[1])):
            features = observe(self._tables, state := state[close], self._looks_ahead)
            for whole, own in zip(outcome, outcome_of(state, features, self.logits(features, np.float64)), strict=True):
                whole[close] = own
        return outcome

    def logits(self, features: Features, dtype: type[np.floating]) -> list[np.ndarray]:
        """Those of `Simulation.forward`, but zeros for bodies that are absent."""
        layers, (worlds, bodies) = self._layers[dtype], features.present.shape
        heads = np.zeros((worlds * bodies, len(layers.weights["heads.bias"])), dtype)
        labels, numbers = (each.reshape(len(heads), -1) for each in (features.labels, features.numbers))
        is_near = features.room.any(1)  # The rest are in the open, and share the first row.
        room = layers.mlp("room", np.vstack([np.zeros(features.room.shape[1]), features.room[is_near]], dtype=dtype))
        room_row, step = np.cumsum(is_near) * is_near, max(_BODIES_AT_ONCE // bodies, 1)
        for first in range(0, worlds, step):
            present = features.present[first : first + step]
            rows = np.flatnonzero(present) + first * bodies
            if not len(rows):
                continue
            has_label = np.zeros((len(rows), layers.weights["labels.weight"].shape[1]), dtype)
            has_label[np.arange(len(rows))[:, None], labels[rows]] = 1
            x = has_label @ layers.weights["labels.weight"].T
            x += layers.linear("numbers", numbers[rows].astype(dtype, copy=False))
            movers = slice(*np.searchsorted(features.movers, (rows[0], rows[-1] + 1)))
            x[np.searchsorted(rows, features.movers[movers])] += room[room_row[movers]]
            for layer in range(self._depth):
                if self._heads:
                    x += self._attend(layers, f"layers.{layer}", _normed(x), present)
                x += layers.mlp(f"layers.{layer}.mlp", _normed(x))
            heads[rows] = layers.linear("heads", _normed(x))
        *by_body, target = np.split(heads, self._splits, 1)

        hit = stopped = np.zeros(0, dtype)
        if len(features.shots):
            shot = layers.weights["shot_kind.weight"].T[features.shot_kind]
            stopped = layers.mlp("stopped", shot + layers.linear("shot_room", features.shot_room.astype(dtype)))[:, 0]
            pair = shot[features.pair_shot] + 0.1 * target[features.pair_body]
            hit = layers.mlp("hit.1", _silu(pair + layers.linear("pair", features.pair_numbers.astype(dtype))))[:, 0]
        return [*(each.reshape(worlds, bodies, -1) for each in by_body), hit, stopped]

    def _attend(self, layers: _NumpyLayers, name: str, x: np.ndarray, present: np.ndarray) -> np.ndarray:
        """`x` has a row for each body that is `present` [S, BODIES]. Attention needs them padded, by world."""
        counts, width = present.sum(1), x.shape[1]
        filled = np.arange(counts.max()) < counts[:, None]
        padded = np.zeros((*filled.shape, 3 * width), x.dtype)
        padded[filled] = layers.linear(f"{name}.qkv", x)
        query, key, value = padded.reshape(*filled.shape, 3, self._heads, -1).transpose(2, 0, 3, 1, 4)
        weight = key @ query.swapaxes(2, 3)  # Keys come before queries, since numpy is slow to reduce a last axis.
        weight *= (width // self._heads) ** -0.5
        weight += np.where(filled, 0, -1e9).astype(x.dtype)[:, None, :, None]
        weight -= weight.max(2, keepdims=True)
        np.exp(weight, weight)
        weight /= weight.sum(2, keepdims=True)
        mixed = (weight.swapaxes(2, 3) @ value).swapaxes(1, 2)[filled]
        return layers.linear(f"{name}.out", mixed.reshape(x.shape))


def _close_calls(features: Features, logits: list[np.ndarray], shots: int) -> np.ndarray:
    """The worlds that have one. Each has so many `shots`."""
    *by_body, hit, stopped = logits
    is_close = np.zeros(features.present.shape, bool)
    for each in by_body:
        by_class = each.transpose(2, 0, 1).copy()
        is_close |= (by_class > by_class.max(0) - CLOSE_CALL).sum(0) > 1
    worlds = (is_close & features.present).any(1)
    worlds[features.pair_body[np.abs(hit) < CLOSE_CALL] // features.present.shape[1]] = True
    worlds[features.shots[np.abs(stopped) < CLOSE_CALL] // shots] = True
    return np.flatnonzero(worlds)
