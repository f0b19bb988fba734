"""What people do to a kernel, with its session on a cluster that outlives it."""

import os
import signal
from collections import Counter

import psutil
import pytest

from tests.clusters import nodes
from tests.notebooks.kernels import kernel
from tests.servers import alive, eventually, titled

CELL = """
import agora_ray
cluster = agora_ray.connect(ADDRESS)
stepped, live = cluster.create_session(seed=1), cluster.create_session(realtime=True)
live.control(0, lambda state, slot: {"move": (1, 0)})
"""
ACTORS = ("SimulationActor", "RendererActor", "SessionActor", "GatewayActor", "MatchmakerActor")


def actors(processes):
    return +Counter({name: len(titled(processes, name)) for name in ACTORS})


def run_twice_and_interrupt(jupyter, address, processes):
    for _ in range(2):
        assert jupyter.run(CELL.replace("ADDRESS", repr(address))) is None
    eventually(lambda: actors(processes()) == dict.fromkeys(ACTORS[:3], 1), "the first run's session to end")

    def interrupt(message):
        if message["msg_type"] == "stream" and "rolling" in message["content"]["text"]:
            jupyter.manager.interrupt_kernel()

    rolling = (
        "import threading; threading.Timer(1, print, ['rolling']).start(); stepped.rollout(50_000, progress=False)"
    )
    assert jupyter.run(rolling, interrupt) == "KeyboardInterrupt"
    assert jupyter.run("tick = stepped.state.tick; assert stepped.step().state.tick == tick + 2; live.film(2)") is None


@pytest.mark.accept
def test_an_embedded_cluster_outlasts_an_interrupt_and_ends_with_its_kernel():
    with kernel() as jupyter:
        own = psutil.Process(jupyter.manager.provisioner.pid)
        run_twice_and_interrupt(jupyter, None, lambda: own.children(recursive=True))
        started = own.children(recursive=True)
        jupyter.manager.restart_kernel()
        eventually(lambda: not alive(started), "the cluster to end")


@pytest.mark.accept
def test_a_killed_kernel_leaves_no_actor_on_a_shared_cluster(monkeypatch):
    with nodes() as shared:
        shared.start_head()
        for key, value in shared.environment.items():
            monkeypatch.setenv(key, value)
        with kernel() as jupyter:
            assert jupyter.run(f"import ray; ray.init({shared.address!r}, namespace='theirs')") is None
            run_twice_and_interrupt(jupyter, None, shared.processes)
            assert jupyter.run("live.invite()") is None
            assert actors(shared.processes()).keys() == set(ACTORS)
            os.kill(jupyter.manager.provisioner.pid, signal.SIGKILL)
            eventually(lambda: not actors(shared.processes()), "the actors to end", 60)
