import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.accept

EXAMPLE = Path(__file__).parents[2] / "examples/train_with_rllib.py"


@pytest.mark.timeout(1800)
def test_rllib_trains_a_party_on_the_multi_agent_environment(capsys):
    printed = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    rewards = [float(each) for each in re.findall(r"in an episode is (\S+)", printed)]
    with capsys.disabled():
        print(f"\nThe party's reward by iteration: {rewards}")
    assert np.mean(rewards[-4:]) > max(2 * np.mean(rewards[:2]), 0.5)
