"""cluster.yaml and deployments/aws.yaml, as text. tests/accept/test_aws.py runs them against a stand-in for AWS."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
CLUSTER = yaml.safe_load((ROOT / "cluster.yaml").read_text())
NODES = {name: node["node_config"] for name, node in CLUSTER["available_node_types"].items()}
SERVE = yaml.safe_load((ROOT / "deployments/serve.yaml").read_text())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture
def stack():
    return yaml.safe_load((ROOT / "deployments/aws.yaml").read_text())


def test_ray_is_left_to_make_no_security_group():
    """It adds SSH from 0.0.0.0/0 to any group that it makes."""
    assert [name for name, node in NODES.items() if not node.get("SecurityGroupIds")] == []


def test_ray_is_left_to_make_no_role():
    """Its own has AmazonEC2FullAccess and AmazonS3FullAccess."""
    profiles = {name: node["IamInstanceProfile"] for name, node in NODES.items() if "IamInstanceProfile" in node}
    assert profiles == {CLUSTER["head_node_type"]: {"Name": f"{CLUSTER['cluster_name']}-head"}}


def test_only_the_ports_that_players_need_are_open_to_everyone(stack):
    _, with_tls, without_tls = stack["Resources"]["Nodes"]["Properties"]["SecurityGroupIngress"]["Fn::If"]
    always = [each["Properties"] for each in stack["Resources"].values() if each["Type"].endswith("GroupIngress")]

    def public(rules):
        rules = [rule for rule in rules + always if rule.get("CidrIp") == "0.0.0.0/0"]
        return {(rule["IpProtocol"], rule["FromPort"], rule["ToPort"]) for rule in rules}

    http = SERVE["http_options"]["port"]
    video = ("udp", *SERVE["applications"][0]["args"]["video"]["ports"])
    assert public(without_tls) == {("tcp", http, http), video}
    assert public(with_tls) == {("tcp", 80, 80), ("tcp", 443, 443), video}


def test_ssh_cannot_be_opened_to_everyone(stack):
    parameter = stack["Parameters"]["SshFrom"]
    tried = ["203.0.113.10/32", "10.1.0.0/16", "0.0.0.0/0", "128.0.0.0/1", "10.0.0.0/8", "::/0", ""]
    assert [each for each in tried if re.fullmatch(parameter["AllowedPattern"], each)] == tried[:2]
    assert "Default" not in parameter


def test_the_role_covers_the_folder_of_the_store(stack):
    assert SERVE["applications"][0]["args"]["store"] == f"s3://REPLACE/{stack['Parameters']['Folder']['Default']}"


def test_pip_cannot_choose_an_ancient_s3fs():
    (s3fs,) = map(Requirement, PROJECT["optional-dependencies"]["s3"])
    assert list(s3fs.specifier.filter(["0.4.2", "2024.10.0", "2026.9.0"])) == ["2026.9.0"]


def test_the_driver_that_g7_needs_is_named():
    assert "driver 595 or later" in (ROOT / "cluster.yaml").read_text()


def test_nodes_get_what_they_install_from_and_not_the_whole_checkout():
    mounted = set(CLUSTER["file_mounts"].values())
    assert "." not in mounted
    assert mounted >= {"pyproject.toml", "agora_ray", "deployments", PROJECT["readme"]}
    assert mounted >= {name.partition("/")[0] for name in PROJECT.get("license-files", [])}
    assert all((ROOT / path).exists() for path in mounted)
