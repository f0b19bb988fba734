"""The shipped bundle's scores, on episodes that training cannot draw."""

import pytest

from tests.commands import answer

pytestmark = pytest.mark.accept


def test_pictures():
    scores = answer("eval", "--only", "renderer")["renderer"]
    assert scores["psnr"] >= max(30, scores["psnr_mean_frame"] + 10)
    assert scores["psnr_entities"] >= 23
    assert scores["identity"] >= 0.95
    assert scores["flicker"] < 1


def test_movement():
    scores = answer("eval", "--only", "simulation")["simulation"]
    assert scores["branch"] >= 0.98
    assert scores["branch_blocked"] >= 0.95
    assert scores["blocked_share"] >= 0.2
