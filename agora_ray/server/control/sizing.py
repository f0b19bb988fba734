"""The `[pool]` table of a server's config."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from agora_ray.errors import AgoraError
from agora_ray.validation import check_fields
from agora_ray.world.state import SEATS


@dataclass(frozen=True)
class PoolConfig:
    """docs/serving.md says what each means. The first three get their defaults when a server starts."""

    gpu: bool | None = None
    min_renderers: Annotated[int, Field(ge=1, le=10_000)] | None = None
    max_renderers: Annotated[int, Field(ge=1, le=10_000)] | None = None
    spares: Annotated[int, Field(ge=0, le=1000)] = 1
    placement: Literal["packed", "dedicated"] = "packed"
    views: Annotated[int, Field(ge=1, le=64)] | None = None
    min_players: Annotated[int, Field(ge=0, le=1000)] = SEATS
    load: Annotated[float, Field(ge=0.05, le=1)] = 0.8
    threads: Annotated[int, Field(ge=1, le=1024)] = 1
    solver_steps: Annotated[int, Field(ge=1, le=5)] | None = None
    shrink_seconds: Annotated[float, Field(ge=0, le=86_400)] = 120
    hang_seconds: Annotated[float, Field(ge=2, le=3600)] = 10
    spot_metadata_url: str | None = None

    def __post_init__(self) -> None:
        check_fields(self, "pool")
        if self.max_renderers and self.max_renderers < (self.min_renderers or 1):
            raise AgoraError("pool.max_renderers must be at least pool.min_renderers")
        if self.views and self.placement == "dedicated":
            raise AgoraError('pool.views cannot be set with pool.placement = "dedicated", which means one view')
        if self.spot_metadata_url is not None and not self.spot_metadata_url.startswith("http://"):
            raise AgoraError("pool.spot_metadata_url must start with http://")

    @property
    def elastic(self) -> bool:
        return self.max_renderers != self.min_renderers

    @property
    def fixed_views(self) -> int | None:
        return 1 if self.placement == "dedicated" else self.views
