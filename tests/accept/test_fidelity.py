"""The shipped bundle's scores, on episodes that training cannot draw."""

import pytest

from tests.commands import answer

pytestmark = pytest.mark.accept


def scored(part):
    return answer("eval", "--only", part)[part]


def test_renderer():
    scores = scored("renderer")
    assert scores["psnr"] >= max(35, scores["psnr_mean_frame"] + 10, scores["psnr_sprites_only"] + 4)
    assert scores["psnr_entities"] >= 31
    assert scores["identity"] >= max(0.95, scores["identity_true_frames"] - 0.01)
    assert scores["flicker"] < 1


def test_two_views_agree():
    assert scored("agreement")["psnr_between_views"] >= 40


def test_simulation():
    scores = scored("simulation")
    assert scores["branch"] >= 0.98
    assert scores["branch_blocked"] >= 0.95
    assert scores["blocked_share"] >= 0.2
    assert scores["facing"] >= 0.97
    assert scores["animation"] >= 0.98
    assert 0.8 <= scores["switch_rate"] / scores["switch_rate_recorded"] <= 1.25
    assert min(scores["hit_precision"], scores["hit_recall"]) >= 0.9
    assert scores["recovery_rate"] < 0.01
    assert 0.8 <= scores["kill_rate_ratio"] <= 1.2


def test_policies():
    scores = scored("policies")
    assert min(scores["monster_vs_teacher"], scores["companion_vs_teacher"]) >= 0.9


@pytest.mark.timeout(1800)
def test_thirty_minutes_leave_the_picture_no_worse():
    scores = scored("drift")
    assert scores["minutes"] == 30
    assert abs(scores["psnr_drift"]) <= 0.5
    assert scores["psnr_last_minute"] >= scores["psnr_first_minute"] - 0.5
