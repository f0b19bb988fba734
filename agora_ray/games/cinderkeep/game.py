"""Cinderkeep as a `Game`."""

from agora_ray.games.canvas import Canvas
from agora_ray.games.cinderkeep import art, layouts, physics, players, segments, teachers
from agora_ray.games.cinderkeep.spec import COMPANION, MONSTER, SPEC


class Cinderkeep:
    def __init__(self) -> None:
        self.spec, self.segments = SPEC, segments.SHARES
        self.teachers = {MONSTER: teachers.monster, COMPANION: teachers.companion}
        self.level, self.stage, self.play = layouts.make_level, segments.stage, players.play
        self.physics, self.draw = physics.resolve, Canvas(SPEC, art.sprite).draw
