"""A player without a browser: a ticket, a WHEP connection, both data channels and decoded frames."""

import asyncio
import contextlib
import ipaddress
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Self

import httpx
from aiortc import (
    RTCBundlePolicy,
    RTCConfiguration,
    RTCPeerConnection,
    RTCRtpReceiver,
    RTCSessionDescription,
)
from aiortc.mediastreams import MediaStreamError
from av import VideoFrame

from agora_ray.bench.aiortc_private import offer_only, rtp_timestamp
from agora_ray.errors import AgoraError

Json = dict[str, Any]


class Api:
    """A server's HTTP routes. Every failure is an AgoraError that carries the server's own message."""

    def __init__(self, url: str, timeout: float = 30.0) -> None:
        try:
            self.url = httpx.URL(url)
        except httpx.InvalidURL:
            self.url = httpx.URL()
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise AgoraError(f"{url!r} is not a server's address: give one such as http://127.0.0.1:8000")
        self.local = _is_loopback(self.url.host)
        self._http = httpx.AsyncClient(timeout=timeout, trust_env=not self.local)

    async def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = await self._http.request(method, self.url.join(path), **options)
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise AgoraError(f"cannot reach {self.url} ({cause}): check that `agora serve` runs there") from error
        if not response.is_success:
            raise AgoraError(f"the server answered {response.status_code}: {_refusal(response)}")
        return response

    async def json(self, method: str, path: str, **options: Any) -> Json:
        response = await self.request(method, path, **options)
        try:
            return dict(response.json())
        except (ValueError, TypeError) as error:
            raise AgoraError(f"{self.url} does not answer like an Agora server: check the address") from error

    async def close(self) -> None:
        await self._http.aclose()


class Player:
    """One seat. `async with Player(url, room="r") as player` joins, waits for the first frame, and leaves after.

    The keyword arguments are the ticket's. Controls lapse after half a second, so keep calling `send`.
    """

    def __init__(self, url: str, *, timeout: float = 60.0, **request: Any) -> None:
        self.api, self.timeout, self._request = Api(url), timeout, request
        self.ticket: Json = {}
        self.state: Json = {}  # The newest `state` message.
        self.frame: VideoFrame | None = None
        self.frames = 0
        self.seq = 0
        self.on_state: Callable[[Json], None] = lambda state: None
        self.on_frame: Callable[[VideoFrame, int], None] = lambda frame, rtp: None

        # No ICE servers, or aiortc asks Google's.
        self.peer = RTCPeerConnection(RTCConfiguration(iceServers=[], bundlePolicy=RTCBundlePolicy.MAX_BUNDLE))
        video = self.peer.addTransceiver("video", "recvonly")
        codecs = RTCRtpReceiver.getCapabilities("video")
        assert codecs is not None
        video.setCodecPreferences([codec for codec in codecs.codecs if codec.mimeType != "video/VP8"])
        self._receiver = video.receiver
        self.input = self.peer.createDataChannel("input", ordered=False, maxRetransmits=0)
        self.peer.createDataChannel("state", ordered=False, maxRetransmits=0).on("message", self._take_state)
        self._held: frozenset[str] = frozenset()
        self._presses: Counter[str] = Counter()
        self._location: str | None = None
        self._watcher: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        try:
            await self.join()
        except BaseException:
            await self.leave()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.leave()

    @property
    def lost(self) -> bool:
        """Whether the connection or its video has ended."""
        return self.peer.connectionState in ("failed", "closed") or bool(self._watcher and self._watcher.done())

    async def join(self) -> None:
        """Takes a seat, unless `ticket` has been set to one, and connects. Being queued is an error."""
        self.ticket = self.ticket or await self.api.json("POST", "/v1/tickets", json=self._request)
        if self.ticket["state"] != "matched":
            raise AgoraError(f"the server has no free seat: queued at position {self.ticket.get('position')}")
        if self.api.local:
            offer_only(self._receiver, "127.0.0.1")
        await self.peer.setLocalDescription(await self.peer.createOffer())
        headers = self._authorization() | {"Content-Type": "application/sdp"}
        offer = self.peer.localDescription.sdp
        answer = await self.api.request("POST", self.ticket["whep_url"], content=offer, headers=headers)
        self._location = answer.headers.get("Location")
        await self.peer.setRemoteDescription(RTCSessionDescription(also_at(self.api.url.host, answer.text), "answer"))
        self._watcher = asyncio.create_task(self._watch())
        await self.until(lambda: self.input.readyState == "open", "WebRTC to connect (is UDP blocked?)")
        await self.until(lambda: self.frames and self.state, "the first frame and state")

    async def until(self, condition: Callable[[], object], what: str = "a condition") -> None:
        """Returns once `condition` holds. Raises, naming `what`, if the connection ends or the timeout passes."""
        deadline = asyncio.get_running_loop().time() + self.timeout
        while not condition():
            if self.lost:
                raise AgoraError(f"the connection ended while waiting for {what}")
            if asyncio.get_running_loop().time() > deadline:
                raise AgoraError(f"waited {self.timeout:g} s for {what}")
            await asyncio.sleep(0.02)

    def send(
        self, move: Sequence[float] = (0, 0), aim: Sequence[float] | None = None, buttons: Sequence[str] = ()
    ) -> int:
        """Sends the controls now held, and returns the message's `seq`."""
        if self.input.readyState != "open":
            raise AgoraError("the connection was lost")
        self._presses.update(set(buttons) - self._held)
        self._held = frozenset(buttons)
        self.seq += 1
        message = {"seq": self.seq, "move": list(move), "buttons": list(buttons), "presses": self._presses}
        self.input.send(json.dumps(message if aim is None else message | {"aim": list(aim)}))
        return self.seq

    async def leave(self) -> None:
        """Frees the seat or the place in the queue. Safe after a failure, and twice."""
        location, self._location = self._location, None
        with contextlib.suppress(AgoraError):
            if location:
                await self.api.request("DELETE", location, headers=self._authorization())
            elif "ticket" in self.ticket and self.peer.connectionState == "new":
                await self.api.request("DELETE", f"/v1/tickets/{self.ticket['ticket']}")
        await self.peer.close()
        if self._watcher:
            self._watcher.cancel()
        await self.api.close()

    def _authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.ticket['token']}"}

    def _take_state(self, message: str | bytes) -> None:
        state = json.loads(message)
        if state["tick"] >= self.state.get("tick", 0):  # The channel is unordered.
            self.state = state
            self.on_state(state)

    async def _watch(self) -> None:
        with contextlib.suppress(MediaStreamError):
            while True:
                frame = await self._receiver.track.recv()
                assert isinstance(frame, VideoFrame) and frame.pts is not None
                self.frame, self.frames = frame, self.frames + 1
                self.on_frame(frame, rtp_timestamp(self._receiver, frame.pts))


def also_at(host: str, answer: str) -> str:
    """Adds the ports of an SDP answer at `host`, as the page does. A cloud machine knows only its private address."""

    def twice(line: re.Match[str]) -> str:
        foundation, rank, address, port = line.groups()
        return line[0] if address == host else f"{line[0]}a=candidate:{foundation[1:]} {rank} {host} {port}\r\n"

    if not re.fullmatch(r"\d+(\.\d+){3}", host):
        return answer
    return re.sub(r"(?m)^a=candidate:(\S+) (1 udp \d+) ([\d.]+) (\d+ typ host)\r\n", twice, answer)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _refusal(response: httpx.Response) -> str:
    try:
        return str(response.json()["error"]["message"])
    except (ValueError, KeyError, TypeError):
        return f"{response.reason_phrase} (is it an Agora server?)"
