"""`python -m agora_ray.training.large_levels BUNDLE` gives a bundle of Cinderkeep the levels of its large world."""

import sys
from pathlib import Path

from agora_ray.bundle.large import add_large_levels
from agora_ray.games import load_game
from agora_ray.world.game import Split, make_levels

if __name__ == "__main__":
    add_large_levels(Path(sys.argv[1]), make_levels(load_game("cinderkeep-large"), Split.SHIPPED, 0, 12))
