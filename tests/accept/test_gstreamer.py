"""Needs Debian's python3-gi, gir1.2-gst-plugins-bad-1.0 and gstreamer1.0-{plugins-good,plugins-bad,nice,libav}."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.accept
PYTHON = "/usr/bin/python3"


def test_gstreamer_plays_a_seat_s_video(server, room):
    probe = [PYTHON, "-c", "import gi; gi.require_version('GstWebRTC', '1.0')"]
    if not Path(PYTHON).exists() or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip(__doc__)
    ticket = server.http.post("/v1/tickets", json={"room": room}).json()
    command = [PYTHON, Path(__file__).with_name("gstreamer.py"), server.url + ticket["whep_url"], ticket["token"]]
    played = subprocess.run(command, capture_output=True, text=True, timeout=90)
    server.http.delete(f"/v1/tickets/{ticket['ticket']}")
    assert played.stdout.strip() in ("640 480", "320 240"), played.stderr
