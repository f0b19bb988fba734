"""What an embedded Ray is started with. A stand-in for `ray.init` looks, so nothing starts."""

import os
from pathlib import Path

import ray
from ray._private import ray_constants, services
from ray._raylet import AuthenticationTokenLoader

from agora_ray.actors.cluster import embedded


def test_ray_starts_on_loopback_with_a_home_and_a_token_of_its_own_and_all_is_put_back(monkeypatch, tmp_path):
    tokens = []

    def init(address, **options):
        assert (address, os.environ["HOME"] != str(tmp_path)) == ("local", True)
        assert (Path.home() / "ray_bootstrap_config.yaml").is_file(), "or Ray asks which cloud it is on"
        assert os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] == os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
        assert not ray_constants.ENABLE_RAY_CLUSTER
        assert services.get_node_ip_address() == "127.0.0.1"
        tokens.append(AuthenticationTokenLoader.instance().get_raw_token(ignore_auth_mode=True))
        assert tokens[-1] == os.environ["RAY_AUTH_TOKEN"]

    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setenv("HOME", str(tmp_path))
    before = dict(os.environ)
    for _ in range(2):
        with embedded(tmp_path):
            assert Path.home() == tmp_path
    assert len(set(tokens)) == 2
    assert (dict(os.environ), ray_constants.ENABLE_RAY_CLUSTER) == (before, True)
