"""Small scenes of Cinderkeep, for tests of the source game and of the learned world alike."""

from functools import cache

import numpy as np

from agora_ray.data.captures.folder import create_captures
from agora_ray.data.captures.recorder import missing, play_episodes, record_batch
from agora_ray.games.cinderkeep.game import VIEWPORT, Cinderkeep
from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.world.game import Split
from agora_ray.world.levels import Level
from agora_ray.world.observation import Decision
from agora_ray.world.rules import Rules
from agora_ray.world.state import AGENTS, EVENT_TYPES, NONE, SEATS, to_tiles
from agora_ray.world.tables import tables
from agora_ray.world.view import camera_for

T = tables(SPEC)
VIEW = VIEWPORT.size
CAMERA = camera_for(SPEC, VIEWPORT)
START = 6.5 + 12.5j
AGENT = SEATS  # The slot of the first agent.


def recorded(path, game, episodes, seed=0):
    captures = create_captures(path, game.spec.name, game)
    for batch in missing(game.segments, captures, episodes, seed):
        list(record_batch(game, captures, seed, batch, None))
    return captures


def arena(agents=(), tiles=None, player="knight"):
    """A lawn with one player at START. `agents` are pairs of a kind and its post; `tiles` maps (x, y) to a name."""
    grass, hedge = (SPEC.index("tiles", name) for name in ("grass", "hedge"))
    ground = np.pad(np.full((SPEC.map_size - 2,) * 2, grass, np.uint8), 1, constant_values=hedge)
    for (x, y), name in (tiles or {}).items():
        ground[y, x] = SPEC.index("tiles", name)
    kinds, posts = np.full(AGENTS, NONE), np.full(AGENTS, START)
    for slot, (kind, post) in enumerate(agents):
        kinds[slot], posts[slot] = SPEC.index("kinds", kind), post
    rules = Rules(SPEC, [Level(index, ground, START, kinds, posts) for index in range(len(SPEC.environments))])
    state = rules.new_world(1)
    rules.join(state, 0, player)
    return rules, state


def idle(observation):
    """A policy that does nothing."""
    return Decision(0 * observation.foe, 0 * observation.foe, 0 * observation.kind)


def run(engine, state, ticks, move=0, aim=0, button=None):
    """Holds seat 0's controls. Returns the events, as tuples of type, slot and value."""
    events = []
    for _ in range(ticks):
        first = int(state.event_count[0])
        state.move[0, 0], state.aim[0, 0] = move, aim
        state.buttons[0, 0] = 0 if button is None else 1 << SPEC.index("buttons", button)
        engine.tick(state)
        events += [(EVENT_TYPES[each["type"]], each["slot"], each["value"]) for each in state.events_since(first)]
    return events


def where(state, slot=0):
    return complex(to_tiles(state.position[0, slot]))


def props(state):
    return [SPEC.props[kind].name for kind in state.prop_kind[0] if kind != NONE]


def on_screen(state, slot):
    """Whether any of a body's box is in seat 0's view."""
    things = CAMERA.things(state, 0)
    pose, place = (each[things.source == slot] for each in things[:2])
    corner = place - CAMERA.anchor[pose] - CAMERA.origin(state, 0, 0)
    return bool(((corner > -CAMERA.size[pose]) & (corner < VIEWPORT.size)).all(1).any())


@cache
def fight():
    """Forty ticks of four players among all sixteen agents, in the source game."""
    (episode,) = play_episodes(Cinderkeep(), Split.EVALUATION, 0, {0: ("combat", 0)})
    return episode.states[60:100]
