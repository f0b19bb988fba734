"""The GPU's code on torch's fake tensors, which have a device and a shape but no values, and need no GPU.

Mixing devices is an error there, and so is reading a value back or a shape that depends on one, as in a CUDA graph.
"""

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensorMode

from agora_ray.bundle import load_bundle
from agora_ray.inference.backends import UpdateNetwork, lay_over
from agora_ray.inference.colour import to_yuv420
from agora_ray.inference.networks import random_networks
from agora_ray.models.decisions import encode
from agora_ray.models.history import KEPT, scrolled
from agora_ray.models.tiers import tier_named
from agora_ray.models.tokens import TOKENS, Prefix, PrefixBatch
from agora_ray.models.window import COLUMNS, LATENT, ROWS, Window
from agora_ray.world.observation import sense
from tests.worlds import T, fight

BUNDLE = load_bundle()
GPU = torch.device("meta")  # Fake CUDA tensors need a build of torch with CUDA. The checks take any second device.


def networks_of(tier):
    """The small ones begin on the CPU, so that `to` leaves behind any tensor that is no parameter or buffer."""
    with torch.device("cpu") if tier == "cpu" else GPU:
        return random_networks(tier_named(tier), BUNDLE.spec, BUNDLE.viewport)


@pytest.mark.parametrize("tier", ["cpu", "gpu", "reference"])
def test_an_update_stays_on_its_device_with_static_shapes(tier):
    networks, size = networks_of(tier), BUNDLE.viewport.size
    network = UpdateNetwork(networks["renderer"].transformer, networks["codec"], steps=5).to(GPU)
    prefixes = [Prefix(np.ones((count, 2), int), *np.zeros((2, count, 2), np.float32)) for count in (7, 300)]
    history = torch.zeros(2, ROWS, COLUMNS, network.transformer.config.history, KEPT, device=GPU)
    prefix = PrefixBatch.of(prefixes, GPU, TOKENS)
    assert prefix.rows.shape == (2, TOKENS, 2)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        decoded, grown = network(history, history[..., 0, :LATENT], *prefix)
        sprites = [np.zeros((*size[::-1], 3), np.uint8)] * 2 if networks["renderer"].config.with_sprites else []
        planes = to_yuv420(lay_over(decoded[0], Window.around([np.zeros(2, int)] * 2, size), size, sprites))
        assert (scrolled(grown[0], 1, -1).shape, grown.device) == (history.shape[1:], GPU)
    assert (planes.shape, planes.dtype, planes.device) == ((2, size[1] * 3 // 2, size[0]), torch.uint8, GPU)


def test_the_simulation_and_a_policy_stay_on_their_device():
    networks, states = networks_of("cpu"), fight()
    features = encode(BUNDLE.spec, sense(T, states, *np.nonzero(states.present)))
    simulation, policy = (networks[name].to(GPU).double() for name in ("simulation", "monster"))
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        outputs = *simulation(simulation.observe(states)), *policy(torch.from_numpy(features).to(policy.heads.weight))
    assert {(each.device, each.dtype) for each in outputs} == {(GPU, torch.float64)}


def test_the_checks_see_a_stray_tensor_and_a_value_read_back():
    with FakeTensorMode():
        there = torch.ones(2, device=GPU)
        with pytest.raises(RuntimeError, match=r"different devices|same device"):
            there + torch.ones(2)
        with pytest.raises(DataDependentOutputException):
            bool(there.any())
