from dataclasses import replace

import pytest
import torch

from agora_ray.games.cinderkeep.game import VIEWPORT
from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.inference.networks import random_networks
from agora_ray.models.autoencoder import WindowPixels
from agora_ray.models.tiers import TIERS
from agora_ray.models.tokens import TILE_TOKENS, TOKENS


def test_the_reference_tier_has_the_sizes_of_agora_2_and_no_sprites():
    with torch.device("meta"):
        networks = random_networks(TIERS["reference"], SPEC, VIEWPORT)
    count = {name: sum(weight.numel() for weight in network.parameters()) for name, network in networks.items()}
    assert count["simulation"] == pytest.approx(4_457_777, rel=0.01)
    assert count["renderer"] == pytest.approx(1e9, rel=0.01)
    assert networks["renderer"].sprites is None
    assert (TILE_TOKENS, TOKENS) == (144, 342)


@pytest.mark.parametrize(("tier", "channels", "points"), [("cpu", 6, 6), ("gpu", 6, 36), ("reference", 3, 36)])
def test_two_frames_make_one_latent_of_15_by_20_by_32(tier, channels, points):
    with torch.device("meta"):
        sizes = replace(TIERS[tier], codec=replace(TIERS[tier].codec, backbone=0))
        autoencoder = random_networks(sizes, SPEC, VIEWPORT)["codec"]
        latent = autoencoder.encode(WindowPixels(*(torch.empty(1, 15, 20, 2, each, points**2) for each in (3, 3, 1))))
        assert latent.shape == (1, 15, 20, 32)
        assert autoencoder.decoder(latent).shape == (1, 15, 20, 2, channels, points**2)
