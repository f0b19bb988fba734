"""The WebSocket route of a real server."""

import json
from contextlib import contextmanager

import av
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from agora_ray.server.media.downscaling import half_size
from tests.worlds import VIEW


@pytest.fixture
def ticket(server, room):
    yield (ticket := server.http.post("/v1/tickets", json={"room": room}).json())
    server.http.delete(f"/v1/tickets/{ticket['ticket']}")


@contextmanager
def opened(server, ticket, greeting=None):
    with connect(server.url.replace("http", "ws") + ticket["socket_url"], proxy=None, open_timeout=60) as socket:
        socket.send(greeting or json.dumps({"token": ticket["token"], "codec": "vp8"}))
        yield socket


def messages(socket, confirm=True):
    while True:
        if isinstance(message := socket.recv(120), str):
            yield json.loads(message), b""
            continue
        line, _, data = message.partition(b"\n")
        header = json.loads(line)
        if confirm:
            socket.send(header["mark"].encode())
        yield header, data


def last_error(socket):
    codes = []
    with pytest.raises(ConnectionClosed):
        codes.extend(header["error"]["code"] for header, _ in messages(socket, False) if "error" in header)
    return codes[-1]


def test_video_and_state_come_and_inputs_are_applied_or_refused(server, ticket):
    decoder, refused = av.CodecContext.create("vp8", "r"), None
    with opened(server, ticket) as socket:
        socket.send("[]")
        socket.send('{"seq": 7}')
        for header, data in messages(socket):
            refused = refused or header.get("error")
            for frame in header.get("frames", ()):
                (picture,), data = decoder.decode(av.Packet(data[: frame["bytes"]])), data[frame["bytes"] :]
            if header.get("state", {}).get("ack") == 7:
                break
    assert (picture.width, picture.height) in (VIEW, half_size(VIEW))
    assert refused["code"] == "bad_input"


def test_a_client_that_confirms_nothing_is_sent_no_more_video_until_it_does(server, ticket):
    with opened(server, ticket) as socket:
        next(header for header, _ in messages(socket) if "state" in header)
        unconfirmed, bare, updates = messages(socket, confirm=False), 0, 0
        while bare < 10:
            header, _ = next(unconfirmed)
            bare, updates = (0, updates + 1) if "state" in header else (bare + 1, updates)
            assert updates < 30
        assert next(header for header, _ in messages(socket) if "state" in header)["frames"]


@pytest.mark.parametrize(
    ("greeting", "code"),
    [
        ("hello", "bad_greeting"),
        (b"\xff", "bad_greeting"),
        ('{"token": "guess", "codec": "gif"}', "bad_greeting"),
        ('{"token": "guess", "codec": "vp8"}', "bad_token"),
        ("x" * 2000, "too_large"),
    ],
    ids=["not JSON", "not text", "unknown codec", "wrong token", "too large"],
)
def test_a_bad_greeting_is_refused(server, ticket, greeting, code):
    with opened(server, ticket, greeting) as socket:
        assert last_error(socket) == code
