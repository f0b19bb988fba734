"""Calling an actor on behalf of someone who should not see Ray's errors."""

import asyncio
from typing import Any

from ray.exceptions import RayActorError, RayTaskError

from agora_ray.errors import AgoraError
from agora_ray.protocol import Refusal


async def ask(reference: Any, seconds: float = 15) -> Any:
    """A Refusal comes through as it was raised. An actor that is dead or hung becomes one too."""
    try:
        async with asyncio.timeout(seconds):
            return await reference
    except RayTaskError as error:
        if isinstance(error.cause, Refusal):
            raise error.cause from None
        raise
    except (RayActorError, TimeoutError):
        raise Refusal(503, "unavailable", "part of the server is not answering: try again shortly") from None


def cause_of(error: Exception) -> str:
    """Ray's errors quote the actor's whole traceback. This is its last line."""
    if isinstance(cause := getattr(error, "cause", None), AgoraError):
        return str(cause)
    return str(error).strip().rpartition("\n")[2].rpartition("AgoraError: ")[2]
