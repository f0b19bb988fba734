"""Draws the cast, alive and dead."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from agora_ray.games.cinderkeep.art import heroes, monsters, poses
from agora_ray.games.cinderkeep.art.canvas import Canvas, Painter, rgb
from agora_ray.games.cinderkeep.art.poses import Pose
from agora_ray.games.cinderkeep.art.solids import Model


@dataclass(frozen=True)
class _Role:
    build: Callable[[Model, Pose], None]
    poses: tuple[Pose, ...]
    shadow: float = 12.0
    middle: float = 19.0  # The height about which it topples; 0 if it melts instead.


_CAST = {
    "knight": _Role(heroes.knight, poses.SWORD),
    "ranger": _Role(heroes.ranger, poses.BOW),
    "mage": _Role(heroes.mage, poses.STAFF),
    "hound": _Role(heroes.hound, poses.BRUTE, middle=12),
    "wisp": _Role(heroes.wisp, poses.STAFF, shadow=7, middle=0),
    "imp": _Role(monsters.imp, poses.BRUTE, shadow=10, middle=16),
    "skeleton": _Role(monsters.skeleton, poses.BRUTE, shadow=10),
    "slime": _Role(monsters.slime, poses.BRUTE, shadow=15, middle=0),
    "ogre": _Role(monsters.ogre, poses.BRUTE, shadow=17, middle=22),
    "warlock": _Role(monsters.warlock, poses.STAFF),
    "tyrant": _Role(monsters.tyrant, poses.BRUTE, shadow=24, middle=30),
}


def _body(role: _Role, canvas: Canvas) -> None:
    pose, model = role.poses[canvas.frame], Model(canvas.heading)
    with model.at((pose.lunge, 0, pose.hop), scale=(pose.stretch**-0.4, pose.stretch**-0.4, pose.stretch)):
        role.build(model, pose)
    model.draw(canvas, gloss=0.15)
    if canvas.frame == poses.HURT:
        # Mostly a gain, which keeps the outline dark: a wash of white would look transparent.
        canvas.pixels[..., :3] *= 1.45
        canvas.pixels[..., :3] += canvas.pixels[..., :3].max(-1, keepdims=True) * rgb("#483c30")
        canvas.pixels.clip(0, 1, out=canvas.pixels)
    _ground(canvas, role.shadow)


def _corpse(role: _Role, canvas: Canvas) -> None:
    fall = (0.45, 0.8, 1, 1, 1)[canvas.frame]
    model = Model((25, 155)[canvas.facing] if role.middle else (65, 115)[canvas.facing])
    if role.middle:
        centre = (0, 0, role.middle * (1 - 0.8 * fall**2))
        # Four legs fall on their side, two on their back.
        pitch, roll = (0, 85 * fall) if role.build is heroes.hound else (-82 * fall, 0)
        with (
            model.at(scale=(1, 1, 1 - 0.25 * fall)),
            model.at(centre, pitch=pitch, roll=roll),
            model.at((0, 0, -role.middle)),
        ):
            role.build(model, poses.FALLEN)
    else:
        with model.at(scale=(1 + 0.15 * fall, 1 + 0.15 * fall, 1 - 0.68 * fall)):
            role.build(model, poses.FALLEN)
    model.draw(canvas, gloss=0.05, lamps=False)
    colour = canvas.pixels[..., :3]
    colour += 0.3 * fall * (colour.mean(-1, keepdims=True) - colour)
    colour *= (1.15, 0.9, 0.72, 0.66, 0.6)[canvas.frame]
    _ground(canvas, role.shadow * (1 + 0.4 * fall))
    canvas.pixels *= (1, 1, 1, 0.62, 0.28)[canvas.frame]


def _ground(canvas: Canvas, radius: float) -> None:
    """Slips the shadow in underneath, so that tinting the body has not tinted it."""
    body = canvas.pixels.copy()
    canvas.pixels[:] = 0
    canvas.shadow(radius)
    canvas.over(body)


PAINTERS: dict[str, Painter] = {
    **{name: partial(_body, role) for name, role in _CAST.items()},
    **{f"{name}_corpse": partial(_corpse, role) for name, role in _CAST.items()},
}
