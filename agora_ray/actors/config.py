"""A server's settings, as its config file gives them."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from agora_ray.actors.placement import Sizing
from agora_ray.errors import AgoraError
from agora_ray.media.video import Video
from agora_ray.sessions.matchmaking import Limits
from agora_ray.world.schema import build


@dataclass(frozen=True)
class Config:
    pool: Sizing = Sizing()  # noqa: RUF009
    matchmaking: Limits = Limits()  # noqa: RUF009
    video: Video = Video()  # noqa: RUF009


def read_config(path: Path) -> Config:
    try:
        return build(Config, tomllib.loads(path.read_text("utf-8-sig")), "config")
    except OSError as error:
        raise AgoraError(f"cannot read the config file {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise AgoraError(f"{path} is not valid TOML: {error}") from None
    except (AgoraError, OverflowError) as error:
        raise AgoraError(f"{path}: {error}") from None
