"""What of Flare's recorder needs no Flare. tests/accept/test_flare.py has the rest."""

import numpy as np
import pytest

from agora_ray.errors import AgoraError
from agora_ray.games import find_game
from agora_ray.games.flare import build
from agora_ray.games.flare.maps import UNREACHED, place_bodies, steps_from


@pytest.mark.parametrize(("binary", "cause"), [(None, "not installed"), (b"\x7fELF", "another build")])
def test_without_the_right_flare_one_message_says_what_to_install(binary, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "BINARY", tmp_path / "flare")
    monkeypatch.setattr(build, "MODS", tmp_path)
    (tmp_path / "empyrean_campaign").mkdir()
    if binary:
        build.BINARY.write_bytes(binary)
    with pytest.raises(AgoraError, match=f"{cause}.*apt-get install flare-engine flare-game"):
        find_game("agora_ray.games.flare.game:Flare")


@pytest.mark.parametrize("seed", range(5))
def test_bodies_are_placed_apart_on_open_ground_that_the_heroes_can_reach(seed):
    rng = np.random.default_rng(seed)
    is_open = rng.random((30, 40)) < 0.8
    party, enemies = place_bodies(is_open, 4, rng)
    x, y = np.array(party + enemies).T
    assert len({*party, *enemies}) == 20
    assert is_open[y, x].all()
    assert (steps_from(is_open, party[0])[y, x] < UNREACHED).all()
