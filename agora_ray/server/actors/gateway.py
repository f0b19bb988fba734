"""The actor that holds some of a node's connections to players."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import ray

from agora_ray.server.gateway import Gateway
from agora_ray.server.matchmaking.tokens import Claim
from agora_ray.server.media.video import Codec, VideoConfig
from agora_ray.server.messages import GatewayReport
from agora_ray.server.spot import spot_notice
from agora_ray.server.worker import Worker
from agora_ray.world.worlds import AnySpec

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle


class GatewayActor(Gateway, Worker[AnySpec]):
    """It calls no other actor. Sessions poll it once an update, so no client can add to their work."""

    def __init__(
        self, detached: bool, video: VideoConfig, addresses: Sequence[str] | None, spot_url: str | None
    ) -> None:
        Worker.__init__(self, detached)
        Gateway.__init__(self, video, addresses)
        self._spot_notice = asyncio.create_task(spot_notice(spot_url)) if spot_url else None

    async def accept_websocket(self, claim: Claim, codec: Codec) -> tuple[str, Any]:
        """Returns a connection id, and this actor's handle."""
        return self.open_websocket(claim, codec), ray.get_runtime_context().current_actor

    def _prepare(self, bundle: "Bundle") -> AnySpec:
        import agora_ray.server.media.webrtc  # noqa: F401  # It is slow to import, so do that before a player waits.

        self._video = replace(self._video, announce=os.environ.get("AGORA_ANNOUNCE") or self._video.announce)
        self._spec = bundle.spec  # All of a server's bundles have the same.
        return bundle.spec

    def _details(self) -> GatewayReport:
        return self.take_report(bool(self._spot_notice and self._spot_notice.done()))
