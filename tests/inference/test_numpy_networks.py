"""Cinderkeep's networks in numpy, held to the torch modules."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from agora_ray.bundle import load_bundle
from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.inference import numpy_networks
from agora_ray.inference.networks import load_network, to_part
from agora_ray.inference.numpy_networks import CLOSE_CALL, NumpyPolicy, NumpySimulation
from agora_ray.models.features import AHEAD, GRID, observe
from agora_ray.models.simulation import Simulation, SimulationConfig
from agora_ray.world.geometry import clearances
from agora_ray.world.observation import sense
from agora_ray.world.outcome import intended_step
from tests.worlds import T, fight

BUNDLE, CPU = load_bundle(), torch.device("cpu")
SIMULATION = NumpySimulation(BUNDLE.parts["simulation"], SPEC)


@pytest.fixture
def states():
    states = fight().copy()
    states.present[1], states.present[2, ::2] = False, False
    return states


def with_attention():
    torch.manual_seed(0)
    return to_part(Simulation(SimulationConfig(width=32, layers=2, heads=2, mlp_width=48, head_width=16), SPEC))


@pytest.mark.parametrize("part", [BUNDLE.parts["simulation"], with_attention()], ids=["shipped", "with attention"])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-10), (np.float32, CLOSE_CALL / 10)])
def test_the_logits_are_torchs(states, part, dtype, error):
    network = load_network(replace(BUNDLE, parts={"simulation": part}), "simulation", CPU).double()
    features = network.observe(states)
    with torch.no_grad():
        expected = network(features)
    assert len(features.pair_shot) > 20
    for found, wanted in zip(NumpySimulation(part, SPEC).logits(features, dtype), expected, strict=True):
        counted = states.present if found.ndim == 3 else slice(None)
        assert np.abs(found - wanted.numpy())[counted].max() < error


def test_a_close_call_is_decided_in_float64(states, monkeypatch):
    expected, logits, rng = SIMULATION.resolve(states), SIMULATION.logits, np.random.default_rng(0)

    def noisy(features, dtype):
        return [each + (dtype == np.float32) * rng.uniform(-1.5, 1.5, each.shape) for each in logits(features, dtype)]

    def is_as_expected():
        found = SIMULATION.resolve(states)
        bodies = all((one == other)[states.present].all() for one, other in zip(found[:3], expected[:3], strict=True))
        return bodies and all(map(np.array_equal, found[3:], expected[3:]))

    monkeypatch.setattr(SIMULATION, "logits", noisy)
    assert not is_as_expected()
    monkeypatch.setattr(numpy_networks, "CLOSE_CALL", 3)
    assert is_as_expected()


@pytest.mark.parametrize("role", SPEC.roles)
def test_a_policy_decides_as_torchs_does(states, role):
    observation = sense(T, states, *np.nonzero(states.present))
    found = NumpyPolicy(BUNDLE.parts[role], SPEC).decide(observation)
    for own, wanted in zip(found, load_network(BUNDLE, role, CPU).double().decide(observation), strict=True):
        np.testing.assert_allclose(own, wanted, atol=1e-10)


@pytest.mark.parametrize("looks_ahead", [False, True])
def test_skipping_far_obstacles_changes_no_feature(states, looks_ahead):
    step = intended_step(T, states)
    moving = np.nonzero(step)
    gaps = clearances(T, states, *moving, step[moving][:, None] * (AHEAD if looks_ahead else GRID))
    gaps = gaps.min(0) if looks_ahead else np.hstack([*gaps])
    expected = 1 - np.tanh(gaps * (4 / np.abs(step[moving])[:, None]).astype(np.float32))
    assert 0.1 < expected.any(1).mean() < 1
    np.testing.assert_allclose(observe(T, states, looks_ahead).room, expected, atol=2e-7)


def test_simulating_cinderkeep_loads_no_torch():
    program = """
import sys
from agora_ray.bundle import load_bundle
from agora_ray.inference.simulator import Simulator
simulator = Simulator(load_bundle())
print(simulator.advance([simulator.engine.rules.new_world(0)])[0].tick.tolist(), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[1, 2] False\n"
