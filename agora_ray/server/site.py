"""What the HTTP routes know of their server: its address, its keys and its limits."""

import base64
import hashlib
import hmac
import os
import secrets
from dataclasses import dataclass, field
from typing import Any

from agora_ray.errors import AgoraError
from agora_ray.fleet.config import Config
from agora_ray.server.addresses import server_host

TURN_SECONDS = 600  # To open a relay.


@dataclass(frozen=True)
class Site:
    config: Config
    public_url: str | None = None
    # Not the keys themselves, since Serve stores a deployment's arguments.
    operator_digest: bytes | None = None
    ticket_digest: bytes | None = None
    turn_secret: bytes = field(default=b"", repr=False)
    local_url: str | None = None

    def ice_servers(self, now: float) -> list[dict[str, Any]]:
        """Credentials as coturn's `use-auth-secret` checks them: a name that says when it expires, and its HMAC."""
        if not self.config.video.turn_urls:
            return []
        name = f"{int(now + TURN_SECONDS)}:{secrets.token_hex(6)}"
        password = base64.b64encode(hmac.digest(self.turn_secret, name.encode(), "sha1")).decode()
        return [{"urls": list(self.config.video.turn_urls), "username": name, "credential": password}]


def opens(key: str, wanted: bytes | None) -> bool:
    return wanted is not None and hmac.compare_digest(_digest(key), wanted)


def describe_site(config: Config, public_url: str | None) -> Site:
    """Takes the keys from this process's environment."""
    if public_url is not None:
        try:
            server_host(public_url)
        except AgoraError:
            raise AgoraError(
                f"{public_url!r} cannot be the public URL: give one such as https://play.example.com"
            ) from None
    operator, ticket, turn = (
        os.environ.get(f"AGORA_{name}", "").strip() for name in ("OPERATOR_KEY", "TICKET_KEY", "TURN_SECRET")
    )
    if config.video.turn_urls and not turn:
        raise AgoraError("video.turn_urls needs the TURN server's shared secret in AGORA_TURN_SECRET")
    digests = (_digest(key) if key else None for key in (operator, ticket))
    return Site(config, public_url and public_url.rstrip("/"), next(digests), next(digests), os.fsencode(turn))


def _digest(key: str) -> bytes:
    return hashlib.sha256(os.fsencode(key)).digest()
