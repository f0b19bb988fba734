"""The model card's experiments run, and name captures that they cannot use."""

import json

import pytest

from agora_ray.errors import AgoraError
from agora_ray.training import experiments
from agora_ray.world.view import Viewport
from tests.commands import QUARRY
from tests.quarry import Quarry
from tests.worlds import recorded


@pytest.mark.accept
def test_each_ablation_trains_and_is_scored(tmp_path, capsys):
    experiments.ablations(recorded(tmp_path / "captures", Quarry(), 1).path, tmp_path, 1, QUARRY, 1)
    scores = json.loads(capsys.readouterr().out)
    assert scores.keys() == {f"without_{each}" for each in experiments.Without}
    assert all(each["psnr"] > 0 for each in scores.values())
    assert scores["without_stamps"]["psnr_sprites_only"] is None


def test_captures_of_another_size_than_the_game_draws_are_named(tmp_path):
    captures = recorded(tmp_path / "captures", Quarry(Viewport((192, 128))), 1)
    with pytest.raises(AgoraError, match="frames of another size"):
        experiments.ablations(captures.path, tmp_path, 1, QUARRY, 1)
