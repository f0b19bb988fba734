"""Describes a server's game to its clients."""

from typing import Any

from agora_ray.server.session.game_hud import describe_game
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.spec import PLAYER, WorldSpec
from agora_ray.world.view import Viewport
from agora_ray.world.worlds import AnySpec


def describe_world(spec: AnySpec, viewport: Viewport, public_url: str | None) -> dict[str, Any]:
    """The answer to `GET /v1/world`."""
    return {
        "name": spec.name,
        "credit": spec.credit,
        "buttons": list(spec.buttons),
        "environments": list(spec.environments),
        "view": list(viewport.size),
        "seats": spec.seats,
        "tick_rate": spec.tick_rate,
        "step_ticks": spec.step_ticks,
        "public_url": public_url,
    } | (describe_game(spec) if isinstance(spec, EntitySpec) else _describe_rules(spec, viewport))


def _describe_rules(spec: WorldSpec, viewport: Viewport) -> dict[str, Any]:
    shot_ranges = {shot.name: shot.speed * shot.life for shot in spec.shots}
    releases = [(rule.subject, effect) for rule in spec.rules if rule.on == "release" for effect in rule.effects]

    def range_of(ability: str) -> float:
        shots = (effect for subject, effect in releases if subject == ability and effect.do == "shoot")
        return round(max((shot.ahead + shot_ranges[shot.what] for shot in shots), default=0), 2)

    kinds = [
        {
            "name": kind.name,
            "health": kind.health,
            "has_health": True,
            "tank": kind.tank,
            "directions": kind.directions,
            "aims": kind.aims,
            "abilities": [
                {
                    "button": button,
                    "name": ability.name,
                    "cooldown": round(ability.cooldown / spec.step_rate, 3),
                    "range": range_of(ability.name),
                }
                for button, ability in zip(spec.buttons, kind.abilities, strict=False)
            ],
        }
        for kind in spec.kinds
        if kind.role == PLAYER
    ]
    return {
        "kinds": kinds,
        "map": {
            "size": spec.map_size,
            "grid": spec.grid,
            "projection": [[pixels * viewport.zoom for pixels in axis] for axis in spec.projection],
            "tiles": [
                {"name": tile.name, "colour": tile.colour, "half": tile.half, "tall": tile.tall} for tile in spec.tiles
            ],
        },
        "camera": spec.camera and list(spec.camera),
        "learned_rules": False,
    }
