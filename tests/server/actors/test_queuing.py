"""How work queues up between the actors."""

import asyncio
import math
import threading
from types import SimpleNamespace

from agora_ray.server.batcher import MAX_FAILURES, Batcher
from agora_ray.server.messages import Audience, RenderRequest
from agora_ray.server.session.worker_calls import MAX_RENDER_CALLS, RenderCalls


def test_jobs_that_come_while_the_model_is_busy_make_one_batch():
    batches, busy, free = [], threading.Event(), threading.Event()

    def double(jobs):
        batches.append(jobs)
        busy.set()
        free.wait(60)
        return [2 * job for job in jobs]

    async def submit():
        batcher = Batcher(double)
        first = asyncio.create_task(batcher.submit(1))
        await asyncio.to_thread(busy.wait, 60)
        rest = [asyncio.create_task(batcher.submit(job)) for job in (2, 3, 4)]
        await asyncio.sleep(0)
        free.set()
        return await asyncio.gather(first, *rest)

    assert (asyncio.run(submit()), batches) == ([2, 4, 6, 8], [[1], [2, 3, 4]])


def test_a_bad_job_fails_alone_and_a_model_that_only_fails_counts_as_hung():
    async def submit():
        batcher = Batcher(lambda jobs: [1 / job for job in jobs])
        bad, good = await asyncio.gather(batcher.submit(0), batcher.submit(2), return_exceptions=True)
        assert (type(bad), good, batcher.busy_seconds() < math.inf) == (ZeroDivisionError, 0.5, True)
        await asyncio.gather(*(batcher.submit(0) for _ in range(MAX_FAILURES)), return_exceptions=True)
        return batcher.busy_seconds()

    assert asyncio.run(submit()) == math.inf


def offered(stream, then):
    """Offers ten updates to a renderer, and calls `then` before waiting for those in flight."""

    async def offer():
        calls = RenderCalls(SimpleNamespace(stream=SimpleNamespace(remote=stream)))
        for number in range(10):
            calls.offer(b"", RenderRequest("s", number, {}, [Audience(0, 0, None, [])]))
            for _ in range(20):
                await asyncio.sleep(0)
        then()
        await asyncio.gather(*calls._calls)

    asyncio.run(offer())


def test_a_busy_renderer_renders_only_the_newest_update_next():
    rendered, late, busy, free = [], [], threading.Event(), threading.Event()

    def render(numbers):
        rendered.extend(numbers)
        late.append(batcher.late)
        busy.set()
        free.wait(60)
        return numbers

    async def stream(ticks, request):
        assert not request.number or busy.wait(60)
        await batcher.supersede(request.session, request.number)

    batcher = Batcher(render)
    offered(stream, free.set)
    assert (rendered, late, batcher._newest) == ([0, 9], [False, True], {})


def test_a_hung_renderer_collects_few_calls():
    sent, free = [], asyncio.Event()

    async def stream(ticks, request):
        sent.append(request.number)
        await free.wait()

    offered(stream, free.set)
    assert sent == list(range(MAX_RENDER_CALLS))
