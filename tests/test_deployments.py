"""cluster.yaml and deployments/, against the schemas of the installed Ray and against each other."""

import json
import pkgutil
from importlib.resources import files
from pathlib import Path

import jsonschema
import yaml
from ray import serve
from ray.serve.schema import ServeDeploySchema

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


def test_the_builder_takes_the_serve_configs_arguments() -> None:
    (application,) = SERVE["applications"]
    assert isinstance(pkgutil.resolve_name(application["import_path"])(application["args"]), serve.Application)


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
