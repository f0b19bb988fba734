"""`agora record --human`."""

import signal
import socket
import threading
import webbrowser
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agora_ray.cli import arguments
from agora_ray.cli.output import note
from agora_ray.errors import AgoraError


def record_people(game: str, out: Path, port: int, lan: bool) -> int:
    """Returns how many episodes they played."""
    from agora_ray.client.human.game import RecordedGame
    from agora_ray.client.human.server import serve
    from agora_ray.data.captures.folder import SceneCaptures
    from agora_ray.data.sources import AdapterSource, open_source
    from agora_ray.server.addresses import lan_address, local_url
    from agora_ray.server.config import Config
    from agora_ray.server.http.site import describe_site

    arguments.check_game(game)
    if not isinstance(source := open_source(game), AdapterSource):
        raise AgoraError(f"--human needs a game with an adapter, and {game} is built on rule tables")
    host = "0.0.0.0" if lan else "127.0.0.1"
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise AgoraError(f"cannot listen on port {port} ({error.strerror}): choose another with --port") from None
    with listener:
        captures, port = source.open(out), listener.getsockname()[1]
        assert isinstance(captures, SceneCaptures)
        recorded, url = RecordedGame(source.game.game, captures), local_url(host, port)
        site = describe_site(Config(), f"http://{lan_address()}:{port}" if lan else None)
        site = replace(site, keys=replace(site.keys, ticket=None), local_url=url)
        note(f"Recording the real {captures.spec.name} at {site.public_url or url} (Ctrl-C saves and stops)")
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        for number in (signal.SIGINT, signal.SIGTERM):  # A game's library may have taken them.
            signal.signal(number, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            serve(recorded, site, listener, lambda: note(f"episode {recorded.written} is saved"))
    return recorded.written
