"""The addresses at which a server can be reached."""

import ipaddress
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import psutil

from agora_ray.errors import AgoraError


def lan_address() -> str:
    """The one that the default route leaves from, unless that is a VPN's tunnel. Nothing is sent."""
    links = psutil.net_if_stats()
    found = [
        address.address
        for name, addresses in psutil.net_if_addrs().items()
        if name in links and links[name].isup and not {"loopback", "pointopoint"} & set(links[name].flags.split(","))
        for address in addresses
        if address.family == socket.AF_INET
    ]
    if not found:
        raise AgoraError("--lan needs a network, and this machine is on none: join one, or leave the flag out")
    with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect(("192.0.2.1", 9))  # For UDP this only looks the route up.
        if (routed := probe.getsockname()[0]) in found:
            return routed
    return min(found, key=lambda address: ipaddress.ip_address(address).is_link_local)


def is_everywhere(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return False


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def server_host(url: str) -> str:
    """The host of an HTTP or HTTPS address. Anything else is refused."""
    with suppress(ValueError, httpx.InvalidURL):
        parts = httpx.URL(url)
        # httpx takes any number for a port, and an unclosed bracket for part of a name.
        if parts.scheme in ("http", "https") and parts.host and urlsplit(url).port != 0:
            return parts.host
    raise AgoraError(f"{url!r} is not a server's address: give one such as http://127.0.0.1:8000")


def local_url(host: str, port: int) -> str:
    """For the machine that listens."""
    local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{local}]:{port}" if ":" in local else f"http://{local}:{port}"
