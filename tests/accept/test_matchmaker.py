"""A benchmark of one matchmaker, with 1,000 simulated workers. It needs two cores with nothing else to do."""

import asyncio
import json
import time
from collections import Counter, deque
from itertools import count

import numpy as np
import pytest

from agora_ray.bundle import load_bundle
from agora_ray.bundle.archive import pack_bundle
from agora_ray.ray_utils.cluster import embedded
from agora_ray.server.config import Config
from agora_ray.server.control.placement import spawn
from agora_ray.server.control.sizing import PoolConfig
from agora_ray.server.control.supervisor import ServerOptions
from tests.accept.simulated_workers import Matchmaker, Workers

pytestmark = pytest.mark.accept

RENDERERS, PLAYERS, ROOM = 190, 1730, 3  # With their sessions, simulations, gateways and spares, 1,000 workers.
FILLING, CHURN, SECONDS = 30, 10, 60  # Arrivals a second, and then as many leave. So a visit lasts three minutes.


async def measure(matchmaker):
    numbers, seated, waits = count(), deque(), []

    async def arrive():
        number, began = next(numbers), time.monotonic()
        body = json.dumps({"room": f"room {number // ROOM}"}).encode()
        ticket = await matchmaker.submit.remote(f"ticket {number}", body, f"address {number}")
        while ticket["state"] == "queued":
            await asyncio.sleep(0.5)
            ticket = await matchmaker.ticket.remote(ticket["ticket"], False)
        matched = time.monotonic()
        await matchmaker.connect.remote(ticket["token"], ticket["session"], ticket["seat"], "an offer", "")
        waits.append((matched - began, time.monotonic() - matched))
        seated.append(ticket["ticket"])

    async def replace():
        await asyncio.gather(matchmaker.ticket.remote(seated.popleft(), True), arrive())

    async def at_rate(visit, rate, total):
        began = time.monotonic()
        async with asyncio.TaskGroup() as visits:
            for number in range(total):
                await asyncio.sleep(began + number / rate - time.monotonic())
                visits.create_task(visit())
                if number % 100 == 0:
                    matchmaker.check.remote(None, None)

    await matchmaker.begin.remote(pack_bundle(load_bundle()))
    await matchmaker.ready.remote()
    await at_rate(arrive, FILLING, PLAYERS)
    filling, waits[:] = np.percentile(waits, 99, 0), []
    began, spent = time.monotonic(), await matchmaker.processor_seconds.remote()
    await at_rate(replace, CHURN, CHURN * SECONDS)
    cores = (await matchmaker.processor_seconds.remote() - spent) / (time.monotonic() - began)
    return filling, np.array(waits), cores, await matchmaker.status.remote(), await matchmaker.figures.remote()


def test_with_a_thousand_workers_tickets_are_matched_within_a_second(capsys):
    with embedded(load_bundle().path):
        config = Config(pool=PoolConfig(gpu=False, min_renderers=RENDERERS, max_renderers=RENDERERS))
        workers = spawn(Workers, max_concurrency=10_000)
        matchmaker = spawn(Matchmaker, ServerOptions("matchmaker", config, None, False), workers)
        filling, waits, cores, status, figures = asyncio.run(measure(matchmaker))
    with capsys.disabled():
        print(f"\n{Counter(worker['role'] for worker in status['workers'])}, {status['seats_taken']} players")
        print(f"Seconds for a ticket and an offer. While filling, 99th percentile: {filling.round(2)}")
        print(f"Then median, 99th percentile, most: {np.percentile(waits, (50, 99, 100), 0).T.round(2).tolist()}")
        print(f"The matchmaker took {cores:.2f} cores")
    assert len(status["workers"]) >= 1000
    assert status["seats_taken"] == PLAYERS
    assert not [key for key in figures if key[0] == "workers_lost"]
    assert np.percentile(waits[:, 0], 99) < 1
