"""Who takes a GPU. Each is only declared to Ray, and so stands in for a Mac's or a broken one."""

import asyncio
import json
import sys
import time

import pytest
import torch

import agora_ray
from agora_ray.client.loadtest.player import HeadlessPlayer
from tests.bundles import edited
from tests.clusters import ONE_GPU, cuda_stand_in, nodes, run_python
from tests.servers import AGORA, eventually, serving

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine where CUDA does not work")

CONNECT = """
import json, sys, ray, agora_ray
with agora_ray.connect(**json.loads({!r})) as cluster:
    cluster.create_session(0).step()
    print(sum(group["state"] == "CREATED" for group in ray.util.placement_group_table().values()))
"""


def gpus_taken(environment, **options):
    return int(run_python(CONNECT.format(json.dumps(options)), ONE_GPU | environment))


@pytest.mark.accept
def test_a_server_that_is_told_to_use_a_gpu_that_does_not_work_does_not_start(tmp_path):
    with serving(tmp_path, "pool.gpu = true", environment=ONE_GPU) as server:
        eventually(lambda: server.process.poll() is not None or "Serving" in server.log.read_text(), "the start", 300)
        assert (server.process.poll(), server.family()) == (1, [])
    _, line = server.log.read_text().splitlines()
    assert line.startswith("agora: the server failed to start")
    assert ("CUDA" in line, "set pool.gpu = false" in line) == (True, True)


def test_an_environment_that_is_told_to_use_a_gpu_says_why_it_cannot():
    with pytest.raises(agora_ray.AgoraError, match="no device 'cuda'"):
        agora_ray.gym_env(gpu=True)
    with pytest.raises(agora_ray.AgoraError, match="leave it out"):
        agora_ray.parallel_env(gpu=True, game="cinderkeep")
    for start in (agora_ray.connect, agora_ray.parallel_env):
        with pytest.raises(agora_ray.AgoraError, match="gpu cannot be 'cuda'"):
            start(gpu="cuda")


@pytest.mark.accept
def test_a_script_takes_a_gpu_for_the_cpu_tier_only_if_asked():
    assert gpus_taken(cuda_stand_in()) == 0
    assert gpus_taken(cuda_stand_in(), gpu=True) == 1
    with pytest.raises(AssertionError, match=r"the models failed to start: .*CUDA"):
        gpus_taken({}, gpu=True)


@pytest.mark.accept
def test_a_script_takes_a_gpu_for_a_larger_tier_only_where_cuda_works(tmp_path):
    bundle = str(edited(tmp_path, tier="gpu"))
    assert gpus_taken({}, bundle=bundle) == 0
    assert gpus_taken(cuda_stand_in(), bundle=bundle) == 1


@pytest.mark.accept
@pytest.mark.parametrize("works", [False, True])
def test_a_server_takes_a_gpu_for_a_larger_tier_only_where_cuda_works(tmp_path, works):
    command = [AGORA, "serve", "--bundle", edited(tmp_path / "bundle", tier="gpu")]
    with serving(tmp_path, "", command, ONE_GPU | (cuda_stand_in() if works else {})) as server:
        server.wait_until_serving()
        assert any(each["gpus"] for each in server.status()["workers"]) == works
        assert ("on the CPU, because" in server.log.read_text()) != works


@pytest.mark.accept
@pytest.mark.skipif(sys.platform != "linux", reason="needs 127.0.0.2 and up")
def test_a_later_node_whose_gpu_does_not_work_shows_takes_no_players_and_is_not_replaced(tmp_path):
    def on_new_node():
        return [each for each in server.status()["workers"] if each["address"] == "127.0.0.4"]

    def settled():
        states = [(each["role"], each["state"]) for each in on_new_node()]
        return states == [("renderer", "failed")] or ("renderer", "ready") in states

    async def play():
        async with HeadlessPlayer(server.url, timeout=180):
            return server.status()

    config = "pool = { gpu = true, min_renderers = 2, views = 2, hang_seconds = 60 }"
    with nodes() as cluster:
        cluster.start_head()
        cluster.add(gpus=1)
        with serving(tmp_path, config, [AGORA, "serve", "--address", cluster.address], cluster.environment) as server:
            server.wait_until_serving()
            cluster.add(gpus=1, cuda=False)
            eventually(settled, "the new renderer to load")
            (failed,) = [each for each in on_new_node() if each["role"] == "renderer"]
            assert (failed["state"], "CUDA" in failed.get("fault", "")) == ("failed", True)

            status = asyncio.run(play())
            time.sleep(5)
            assert (status["seats"], on_new_node()) == (2, [failed])
            assert sum(each["role"] == "renderer" for each in server.status()["workers"]) == 2
            told = [
                event["cause"]
                for event in cluster.events()
                if event.get("worker") == failed["name"] and "cause" in event
            ]
            assert told == [failed["fault"]]
            assert server.interrupt() == 0
        # No worker was lost, so none has left a log on the cluster.
        logs = [path.read_text() for path in cluster.home.glob("ray/session_latest/logs/**/worker-*.err")]
        assert {"MatchmakerActor"} == {
            actor for actor in ("MatchmakerActor", "SessionActor", "RendererActor") if f":{actor}\n" in "".join(logs)
        }
