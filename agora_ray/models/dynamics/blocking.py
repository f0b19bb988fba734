"""What is in the way of a walker's step on a map of tiles, where many games let only one body into a cell."""

from agora_ray.compiling import jitable
from agora_ray.models.dynamics.game import GameTables
from agora_ray.models.dynamics.senses import PATCH
from agora_ray.models.dynamics.tiles import cell_of
from agora_ray.models.dynamics.transitions import TransitionView
from agora_ray.models.dynamics.vectors import facing, point
from agora_ray.world.entities.rows import arrays_of, fields_of

WALL, BODY = 1, 2


@jitable
def intended_step(game: GameTables, batch: TransitionView, index: int, angle: float) -> complex:
    """A player's full step the way that it is steered, or along `angle` for one that turns first. Others have none."""
    own = fields_of(batch.rows, index)
    kind = game.kinds[own.kind]
    return kind.speed * (facing(angle) if kind.turns_first else complex(own.move) * kind.is_player)


@jitable
def obstacles(game: GameTables, batch: TransitionView, index: int, step: complex) -> int:
    """Bits for what is in the cell that the step enters, if it enters one."""
    place, found = point(arrays_of(batch.rows, index).values), 0
    (x, y), cell = cell_of(place, game.tile), cell_of(place + step, game.tile)
    probe = 3 * min(max(cell[1] - y, -1), 1) + min(max(cell[0] - x, -1), 1) + PATCH // 2
    if probe == PATCH // 2:
        return found
    for layer, tile in enumerate(batch.tiles[index, probe]):
        found |= WALL * game.solid[fields_of(batch.rows, index).kind, layer, tile]
    for other in batch.neighbours[index]:
        kind = game.kinds[fields_of(batch.rows, max(other, 0)).kind]
        if other >= 0 and (kind.is_player or kind.turns_first):
            found |= BODY * (cell_of(point(arrays_of(batch.rows, other).values), game.tile) == cell)
    return found


@jitable
def slid(game: GameTables, batch: TransitionView, index: int, step: complex) -> complex:
    """The whole step if that is free, or else its part along an axis that is, or else none."""
    for part in (step, complex(step.real, 0), complex(0, step.imag)):
        if not obstacles(game, batch, index, part):
            return part
    return 0j
