"""cluster.yaml and deployments/: against the installed Ray's schemas, against each other, and on declared GPUs."""

import asyncio
import json
import pkgutil
from importlib.resources import files
from pathlib import Path

import httpx
import jsonschema
import yaml
from ray import serve
from ray.serve.schema import ServeDeploySchema

from agora_ray.actors.cluster import embedded
from agora_ray.bench.client import Player
from agora_ray.bundle.folder import SHIPPED
from tests.servers import bearer, eventually, free_port

ROOT = Path(__file__).parents[1]
CLUSTER = yaml.safe_load((ROOT / "cluster.yaml").read_text())
SERVE = yaml.safe_load((ROOT / "deployments/serve.yaml").read_text())
LINUX_EPHEMERAL_PORTS = (32768, 60999)


def test_the_cluster_fits_rays_schema() -> None:
    jsonschema.validate(CLUSTER, json.loads((files("ray.autoscaler") / "ray-schema.json").read_text()))


def test_the_serve_config_fits_serves_schema() -> None:
    config = ServeDeploySchema.model_validate(SERVE)
    # The schema passes over keys that it does not know, so a typo would go unnoticed.
    for given, parsed in ((SERVE, config), (SERVE["http_options"], config.http_options)):
        assert given.keys() <= type(parsed).model_fields.keys()
    assert SERVE["applications"][0].keys() <= type(config.applications[0]).model_fields.keys()


def test_the_serve_config_gives_each_player_a_gpu_and_the_simulation_shares_the_first(monkeypatch) -> None:
    """The GPUs are only declared to Ray, so this checks placement while the models run on the processor."""
    monkeypatch.setenv("AGORA_OPERATOR_KEY", "key")
    (application,), port = SERVE["applications"], free_port()
    url = f"http://127.0.0.1:{port}"

    async def play(http):
        players = [Player(url, timeout=180) for _ in range(4)]
        try:
            await asyncio.gather(*(player.join() for player in players))
            assert all(player.frames for player in players)
            return http.get("/v1/sessions", headers=bearer("key")).json()
        finally:
            await asyncio.gather(*(player.leave() for player in players))

    with embedded(SHIPPED, num_gpus=4), httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        try:
            serve.start(SERVE["proxy_location"], {"host": "127.0.0.1", "port": port})
            serve.run(pkgutil.resolve_name(application["import_path"])(application["args"]))
            eventually(lambda: http.get("/healthz").is_success, "the models", 300)
            seen = asyncio.run(play(http))
        finally:
            serve.shutdown()
    gpus = [renderer["gpus"] for renderer in seen["renderers"]]
    assert (sorted(gpus), seen["simulation"]["gpus"]) == ([["0"], ["1"], ["2"], ["3"]], gpus[0])
    (session,) = seen["sessions"]
    assert sorted(player["renderer"] for player in session["players"]) == [0, 1, 2, 3]


def test_the_cluster_has_the_gpus_that_the_server_waits_for() -> None:
    nodes = CLUSTER["available_node_types"]
    assert "GPU" not in nodes[CLUSTER["head_node_type"]]["resources"]
    workers = nodes["renderers"]
    assert workers["min_workers"] <= CLUSTER["max_workers"]
    assert workers["min_workers"] * workers["resources"]["GPU"] == SERVE["applications"][0]["args"]["pool"]["gpus"] == 4


def test_the_ports_that_players_need_are_open_and_no_others() -> None:
    rules, http = CLUSTER["provider"]["security_group"]["IpPermissions"], SERVE["http_options"]["port"]
    opened = {(rule["IpProtocol"], rule["FromPort"], rule["ToPort"]) for rule in rules}
    assert opened == {("tcp", http, http), ("udp", *LINUX_EPHEMERAL_PORTS)}
