"""All that is learned of how a game goes on: what was measured, what was fitted, and each phase's network."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from agora_ray.models.dynamics.features import Featurizer
from agora_ray.models.dynamics.hits import HitShapes
from agora_ray.models.dynamics.laws import Laws
from agora_ray.models.dynamics.network import DynamicsConfig, PhaseNetwork, Ranges
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.trees import Trees
from agora_ray.world.entities.schema import Schema

_FITTED = "fitted."
_BY_PHASE = {"laws": Laws, "ranges": Ranges, "trees": Trees}


class Dynamics(nn.Module):
    controls: torch.Tensor

    def __init__(
        self,
        config: DynamicsConfig,
        schema: Schema,
        statistics: Statistics,
        shapes: HitShapes,
        fitted: list[tuple[Laws, Ranges, Trees]],
    ) -> None:
        super().__init__()
        self.config, self.schema, self.statistics = config, schema, statistics
        self.featurizer = Featurizer(schema, statistics, shapes)
        self.phases: Any = nn.ModuleList(PhaseNetwork(config, schema, *each) for each in fitted)
        # Whether the game answers to moves across the screen, to moves up and down, and to each button.
        self.register_buffer("controls", torch.ones(2 + len(schema.spec.buttons)))

    def fitted(self) -> dict[str, np.ndarray]:
        """The tables that are not weights, as a bundle stores them."""
        tables: dict[str, Any] = {"statistics": self.statistics, "shapes": self.featurizer.hits.shapes}
        for index, network in enumerate(self.phases):
            tables |= {f"{name}.{index}": getattr(network, name) for name in _BY_PHASE}
        return {
            f"{_FITTED}{name}.{field.name}": getattr(each, field.name)
            for name, each in tables.items()
            for field in dataclasses.fields(each)
        }

    @classmethod
    def from_tensors(cls, config: DynamicsConfig, schema: Schema, tensors: Mapping[str, np.ndarray]) -> "Dynamics":
        def table(shape: Any, name: str) -> Any:
            return shape(*(tensors[f"{_FITTED}{name}.{field.name}"] for field in dataclasses.fields(shape)))

        fitted: Any = [[table(shape, f"{name}.{phase.value}") for name, shape in _BY_PHASE.items()] for phase in Phase]
        dynamics = cls(config, schema, table(Statistics, "statistics"), table(HitShapes, "shapes"), fitted)
        weights = {key: torch.tensor(array) for key, array in tensors.items() if not key.startswith(_FITTED)}
        dynamics.load_state_dict(weights)
        return dynamics
