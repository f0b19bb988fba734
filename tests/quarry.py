"""A second game in one file: top-down, one player who digs through rubble, and two beetles."""

import numpy as np

from agora_ray.games.drawing import SpriteDrawer
from agora_ray.world.geometry import unit, walls_near
from agora_ray.world.levels import Level
from agora_ray.world.observation import Decision
from agora_ray.world.outcome import Outcome, blocked, intended_step, pairs
from agora_ray.world.rng import Purpose, draw
from agora_ray.world.spec import Ability, Animation, Branch, Effect, KindSpec, Look, Rule, Shot, TileSpec, WorldSpec
from agora_ray.world.state import AGENTS, NONE, to_tiles
from agora_ray.world.tables import tables
from agora_ray.world.view import Viewport

SIZE = 9
FLOOR, ROCK, RUBBLE = range(3)
COLOURS = {
    "floor": (0.8, 0.7, 0.5),
    "rock": (0.2, 0.2, 0.25),
    "rubble": (0.6, 0.3, 0.1),
    "digger": (0.1, 0.4, 1.0),
    "beetle": (0.1, 0.6, 0.1),
}
SPEC = WorldSpec(
    name="quarry",
    environments=("pit",),
    map_size=SIZE,
    projection=((32, 0), (0, 32)),
    facings=4,
    buttons=("dig",),
    modes=("still", "going"),
    branches=(Branch(0, 1), Branch(0, 0)),
    looks=(
        *(Look(name, (32, 32), (16, 16), "ground") for name in ("floor", "rock", "rubble")),
        *(Look(name, (18, 18), (9, 9)) for name in ("digger", "beetle")),
    ),
    tiles=(
        TileSpec("floor", "floor"),
        TileSpec("rock", "rock", half=0.5, tall=True),
        TileSpec("rubble", "rubble", half=0.5, tall=True),
    ),
    kinds=(
        KindSpec("digger", "player", 0, "digger", 10, 0.1, 0.28, (Animation(),) * 2, (Ability("dig", 8, 1, 3),)),
        KindSpec("beetle", "pest", 1, "beetle", 3, 0.04, 0.28, (Animation(),) * 2, respawn=30),
    ),
    shots=(Shot("pick"),),
    rules=(
        Rule("release", "dig", (Effect("shoot", "pick", ahead=0.5),)),
        Rule("hit", "pick", (Effect("damage", amount=1),)),
        Rule("strike", "rubble", (Effect("set_tile", "floor"),)),
    ),
)
T = tables(SPEC)
VIEWPORT = Viewport((160, 128))


def sprite(look, facing, frame):
    width, height = SPEC.looks[SPEC.index("looks", look)].size
    return np.full((height, width, 4), (*COLOURS[look], 1.0))


class Quarry:
    def __init__(self, viewport=VIEWPORT):
        self.spec, self.viewport = SPEC, viewport
        self.segments = {"digging": 1.0}
        drawer = SpriteDrawer(SPEC, viewport, sprite)
        self.draw, self.picture = drawer.draw, drawer.picture
        self.experts = {"pest": lambda seen: Decision(unit(seen.noise), 0 * seen.foe, 0 * seen.kind)}

    def level(self, environment, rng):
        tiles = np.pad(rng.choice([FLOOR, RUBBLE], (SIZE - 2, SIZE - 2)), 1, constant_values=ROCK).astype(np.uint8)
        tiles[4, 4] = tiles[1, 1] = tiles[7, 7] = FLOOR
        tiles[4, 5] = RUBBLE
        kinds, posts = np.full(AGENTS, NONE), np.full(AGENTS, 1.5 + 1.5j)
        kinds[:2], posts[1] = 1, 7.5 + 7.5j
        return Level(environment, tiles, 4.5 + 4.5j, kinds, posts)

    def stage(self, rules, state, segment, rng, stratum):
        rules.join(state, 0)

    def play(self, state, segments):
        direction, dig = (draw(Purpose.PLAY, state.seed, state.tick // 16, key) for key in range(2))
        state.move[:, 0], state.buttons[:, 0] = 1j ** (direction * 4).astype(int), dig < 0.4

    def physics(self, state):
        outcome, step = Outcome.blank(state), intended_step(T, state)
        outcome.branch[:] = blocked(T, state)
        outcome.facing[:] = np.where(step != 0, T.facing_of(step), state.facing)
        outcome.mode[:] = (step != 0) & (outcome.branch == 0)
        world, shot, body = pairs(state)
        apart = np.abs(to_tiles(state.position[world, body] - state.shot_position[world, shot]))
        outcome.hit[world, shot, body] = (apart < 0.5) & (body > 0)
        shots = np.nonzero(state.shot_kind != NONE)
        gaps = walls_near(T, state, shots[0], to_tiles(state.shot_position[shots]), tall=True).gap()
        outcome.stopped[shots] = gaps[:, 0] < 0.05
        return outcome
