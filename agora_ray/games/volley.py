"""David Ha's Slime Volleyball, for two players."""

import contextlib
import copy
import io
import itertools
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np

from agora_ray.adapter import Bot, Controls, Entity, Kind, Scene, Spec

with contextlib.redirect_stderr(io.StringIO()):  # The old Gym, which it imports, prints a notice.
    from slimevolleygym import slimevolley

_SCALE = 25  # Pixels to a unit.


def returner(scene: Scene, player: Hashable) -> Controls:
    """Keeps just behind the ball, and jumps when it is near."""
    me = next(each for each in scene.entities if each.id == player)
    ball = next(each for each in scene.entities if each.kind == "ball")
    gap = (ball.x + np.sign(me.x) * 0.7 if ball.x * me.x > 0 else np.sign(me.x) * 11) - me.x
    return Controls((np.sign(gap) * (abs(gap) > 0.4), 0), buttons=("jump",) * (ball.y < 6 and abs(ball.x - me.x) < 2))


class Volley:
    spec = Spec(
        name="Slime Volleyball",
        frame=(1200, 500),
        camera=(0, 10),
        projection=((_SCALE, 0), (0, -_SCALE)),
        buttons=("jump",),
        kinds=(
            Kind("left", (80, 80), "player", attributes=("score",)),
            Kind("right", (80, 80), "player", attributes=("score",)),
            Kind("ball", (30, 30)),
            Kind("post", (30, 30)),
        ),
    )
    bots: ClassVar[dict[str, Bot]] = {"returner": returner}

    def __init__(self) -> None:
        slimevolley.PIXEL_MODE = True  # It then draws with OpenCV, and needs no display.

    def reset(self, seed: int) -> None:
        self._game: Any = slimevolley.Game(np.random.RandomState(seed))
        self._slimes = {"left": self._game.agent_left, "right": self._game.agent_right}
        self._numbers = itertools.count()

    def step(self, controls: Mapping[Hashable, Controls]) -> None:
        for name, slime in self._slimes.items():
            held = controls.get(name, Controls())
            forward = -held.move[0] * slime.dir
            slime.setAction([forward > 0.3, forward < -0.3, bool(held.buttons)])
        self._game.step()

    def scene(self) -> Scene:
        ball, post, slimes = self._game.ball, self._game.fenceStub, self._slimes
        entities = [
            Entity(name, name, slime.x, slime.y, attributes={"score": slimevolley.MAXLIVES - other.life})
            for (name, slime), other in zip(slimes.items(), reversed(slimes.values()), strict=True)
        ]
        entities.append(Entity(vars(ball).setdefault("number", next(self._numbers)), "ball", ball.x, ball.y))
        entities.append(Entity("post", "post", post.x, post.y))
        return Scene(entities, over=any(slime.life <= 0 for slime in slimes.values()))

    def frame(self, player: Hashable) -> np.ndarray:
        """Without the coins that count lives, since the page shows the score."""
        game = copy.copy(self._game)
        game.agent_left, game.agent_right = map(copy.copy, self._slimes.values())
        game.agent_left.life = game.agent_right.life = 0
        return game.display(None)
