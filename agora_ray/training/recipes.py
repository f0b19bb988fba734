"""Which stages a run has, in what order, and what share of its time each gets."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from agora_ray.models.tiers import Tier
from agora_ray.training.datasets.footage import episode_loaders, long_episodes, resample_segments
from agora_ray.training.objectives.base import Objective, TrainingContext
from agora_ray.training.objectives.renderer import AutoencoderObjective, FlowObjective, JointObjective
from agora_ray.training.objectives.simulation import PolicyObjective, SimulationObjective
from agora_ray.training.optimizer import LearningRates
from agora_ray.world.spec import WorldSpec

STAMPS = "stamps"
JOINT_RATES = LearningRates(0.016, 0.006)


@dataclass(frozen=True)
class Stage:
    """Bundles and checkpoints store the names, in which `codec` is the autoencoder and `stamps` the learned sprites."""

    name: str
    parts: tuple[str, ...]  # What it changes.
    objective: Callable[[TrainingContext], Objective] | None  # The sprites are fitted without one.
    share: float
    rates: LearningRates = field(default_factory=LearningRates)
    once: bool = False  # Pretraining: running it again would undo what later stages built on it.
    accumulation: int = 1  # How many batches' gradients are accumulated for a step.
    max_steps: int | None = None  # If set, it ends after this many if time allows, and its rates do not decay.
    average_span: float = 0.02  # The moving average of the weights looks back over this share of its steps.


def _on_frames(objective: Any, context: TrainingContext, phase: int | None = None) -> Objective:
    """With a `phase` of the curriculum, on the episodes that have a clip as long as the history."""
    live, shipped, paths = context.networks, context.average["renderer"], context.captures.filmed
    if phase is not None:
        paths = resample_segments(
            long_episodes(context.captures, shipped.transformer.config.history), phase, context.rng
        )
    episodes = episode_loaders(context.captures, shipped.layout, paths)
    return objective(episodes, shipped, live["renderer"].transformer, live["codec"], context.rng)


def recipe(spec: WorldSpec, tier: str, sizes: Tier) -> list[Stage]:
    policy_share = 0.03 / max(len(spec.roles), 1)
    world = [
        Stage("simulation", ("simulation",), SimulationObjective, 0.08),
        *(Stage(role, (role,), partial(PolicyObjective, role=role), policy_share) for role in spec.roles),
    ]
    sprites = [Stage(STAMPS, ("renderer",), None, 0.16)] * sizes.with_sprites
    codec = partial(Stage, "codec", ("codec",), partial(_on_frames, AutoencoderObjective), once=True)
    if tier == "cpu":
        joint = Stage("joint", ("renderer", "codec"), partial(_on_frames, JointObjective), 0.72, JOINT_RATES)
        return [*world, *sprites, codec(0.01, JOINT_RATES), joint]
    flow = partial(
        Stage,
        parts=("renderer",),
        share=0.3,
        rates=LearningRates(0, 1e-4),
        accumulation=128 // FlowObjective.UPDATES,
        max_steps=60_000,
        average_span=0.25,
    )
    return [
        *world,
        *(replace(each, share=0.1, once=True) for each in sprites),
        codec(0.19, LearningRates(0, 3e-4)),
        flow("flow 1", objective=partial(_on_frames, FlowObjective, phase=0), once=True),
        flow("flow 2", objective=partial(_on_frames, FlowObjective, phase=1)),
    ]


def budgets(
    stages: Sequence[Stage], total: float, spent: Mapping[str, float], finished: Collection[str]
) -> dict[str, float]:
    """Divides `total` seconds or steps among the stages that may still run. A budget includes what is spent."""
    open_stages = [stage for stage in stages if not (stage.once and stage.name in finished)]
    left = total - sum(spent.get(stage.name, 0) for stage in stages)
    available = left + sum(spent.get(stage.name, 0) for stage in open_stages)
    shares = sum(stage.share for stage in open_stages)
    owed = {stage.name: max(available * stage.share / shares - spent.get(stage.name, 0), 0) for stage in open_stages}
    # A stage that has had more than its share leaves less for the others.
    scale = max(left, 0) / max(sum(owed.values()), 1e-9)
    return {name: spent.get(name, 0) + extra * scale for name, extra in owed.items()}
