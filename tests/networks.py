"""Two machines and the line between them, made of network namespaces. It needs root."""

import fcntl
import heapq
import itertools
import os
import random
import secrets
import select
import struct
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager

from tests.servers import eventually

HOST, GUEST = "10.9.0.1", "10.9.0.2"
_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
_BUFFER_SECONDS = 2  # As bloated as a home router's.


class Machine:
    def __init__(self, address, router, stack):
        holder = stack.enter_context(subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE))
        eventually(lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net"), "unshare")
        self.enter = ["nsenter", "-t", str(holder.pid), "-n"]
        self.cable, name = os.open("/dev/net/tun", os.O_RDWR), f"agora{secrets.token_hex(3)}"
        stack.callback(os.close, self.cable)
        fcntl.ioctl(self.cable, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TAP_WITHOUT_HEADER))
        subprocess.run(["ip", "link", "set", name, "netns", str(holder.pid), "name", "eth0"], check=True)
        self.run(f"ip link set lo up; ip link set eth0 addrgenmode none up; ip address add {address}/24 dev eth0")
        self.run(f"ip route add default via {router}")

    def run(self, script):
        subprocess.run([*self.enter, "sh", "-ec", script], check=True)


class Line:
    """Each setting holds both ways. It does what netem does, which not every kernel has."""

    def __init__(self, host, guest):
        self.host, self.guest = host, guest
        self.set()
        self.open = True

    def set(self, round_trip=0.0, loss=0.0, kbps=100_000):
        self._round_trip, self._loss, self._kbps = round_trip, loss, kbps

    def carry(self):
        other = {self.host.cable: self.guest.cable, self.guest.cable: self.host.cable}
        free, flying, order, chance = dict.fromkeys(other, 0.0), [], itertools.count(), random.Random(0)
        while self.open:
            wait = max(flying[0][0] - time.monotonic(), 0) if flying else 0.1
            for cable in select.select(list(other), [], [], wait)[0]:
                packet, now = os.read(cable, 2048), time.monotonic()
                if chance.random() >= self._loss and free[cable] - now < _BUFFER_SECONDS:
                    free[cable] = max(free[cable], now) + len(packet) / 125 / self._kbps
                    heapq.heappush(flying, (free[cable] + self._round_trip / 2, next(order), other[cable], packet))
            while flying and flying[0][0] <= time.monotonic():
                os.write(*heapq.heappop(flying)[2:])


@contextmanager
def two_machines():
    """Each has the other as its router, and neither has any other way out."""
    with ExitStack() as stack:
        line = Line(Machine(HOST, GUEST, stack), Machine(GUEST, HOST, stack))
        (thread := threading.Thread(target=line.carry)).start()
        try:
            yield line
        finally:
            line.open = False
            thread.join()
