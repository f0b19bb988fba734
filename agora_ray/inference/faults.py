"""Turns the errors of a network that does not fit its weights into one that names the bundle."""

from collections.abc import Iterator
from contextlib import contextmanager

from agora_ray.bundle import Bundle
from agora_ray.errors import AgoraError


@contextmanager
def faults_of(bundle: Bundle, name: str) -> Iterator[None]:
    try:
        yield
    except (AgoraError, RuntimeError, ValueError, TypeError, LookupError) as error:
        cause = " ".join(str(error).split())[:300]
        message = f"cannot load the bundle {bundle.path}: its {name} does not fit its config ({cause})"
        raise AgoraError(message) from error
