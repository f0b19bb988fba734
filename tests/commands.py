"""Runs `agora` as a user does."""

import json
import subprocess
import sys
from pathlib import Path

QUARRY = f"{Path(__file__).with_name('quarry.py')}:Quarry"
SNOWFIGHT = f"{Path(__file__).parents[1] / 'examples/snowfight.py'}:Snowfight"
COIN_HOP = f"{Path(__file__).parents[1] / 'examples/coin_hop.py'}:CoinHop"


def agora(*arguments):
    return subprocess.run([sys.executable, "-m", "agora_ray", *map(str, arguments)], capture_output=True, text=True)


def answer(*arguments):
    done = agora(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def complaint(*arguments):
    """The one line with which the command fails."""
    done = agora(*arguments)
    assert done.returncode != 0
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line
