"""The learned policy of one role's agents: an MLP from an observation to a move, an aim and a button."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from agora_ray.models.decisions import decision_of, encode, policy_inputs, policy_outputs
from agora_ray.models.layers import Count, Residual, Width, normed
from agora_ray.world.observation import Decision, Observation
from agora_ray.world.spec import WorldSpec


@dataclass(frozen=True)
class PolicyConfig:
    width: Width
    layers: Count


class PolicyNetwork(nn.Module):
    def __init__(self, config: PolicyConfig, spec: WorldSpec) -> None:
        super().__init__()
        self.config, self.spec = config, spec
        layers = (Residual(config.width, 2 * config.width) for _ in range(config.layers))
        self.body = nn.Sequential(nn.Linear(policy_inputs(spec), config.width), *layers)
        self._head_sizes = policy_outputs(spec)
        self.heads = nn.Linear(config.width, sum(self._head_sizes))

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        """From [N, features] to the three `policy_outputs`."""
        return self.heads(normed(self.body(features))).split(self._head_sizes, -1)

    @torch.inference_mode()
    def decide(self, observation: Observation) -> Decision:
        """This is the learned world's `Policy` for a role."""
        features = torch.from_numpy(encode(self.spec, observation)).to(self.heads.weight)
        return decision_of(self.spec, observation, [head.cpu().numpy() for head in self(features)])
