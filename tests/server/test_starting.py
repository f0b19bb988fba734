"""Starts of `agora serve` that must not get as far as serving."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest

from agora_ray.bundle import SHIPPED
from agora_ray.server.launch import claim_port
from tests.bundles import too_wide
from tests.clusters import with_python_path
from tests.servers import AGORA, eventually, free_port, serving, titled


def error_line(*arguments):
    """The one line that the command ends with."""
    command = [AGORA, "serve", "--port", str(free_port()), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("Starting")]
    assert (done.returncode, done.stdout, line[:7]) == (1, "", "agora: ")
    return line


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "bundle")


@pytest.mark.parametrize("shared", [False, True], ids=["by any program", "by Serve"])
def test_a_taken_port(shared):
    with socket.create_server(("127.0.0.1", 0), reuse_port=shared) as taken:
        port = str(taken.getsockname()[1])
        assert f"port {port} is already in use" in error_line("--port", port)


def test_a_port_that_another_start_has_claimed():
    with ExitStack() as held:
        claim_port("127.0.0.1", port := free_port(), held)
        assert "already in use" in error_line("--port", str(port))


def test_an_address_with_no_cluster():
    assert "cannot join a Ray cluster" in error_line("--address", f"127.0.0.1:{free_port()}")


def test_lan_with_a_host_of_its_own():
    done = subprocess.run([AGORA, "play", "--lan", "--host", "10.1.2.3"], capture_output=True, text=True)
    assert (done.returncode, "leave out --host" in done.stderr) == (2, True)


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="makes network namespaces")
@pytest.mark.parametrize(
    ("addresses", "routed", "said"),
    [
        ([], None, "this machine is on none"),
        (["169.254.3.4", "10.1.0.5"], None, "10.1.0.5"),
        (["172.17.0.1", "192.168.1.20"], "192.168.1.1", "192.168.1.20"),
    ],
)
def test_lan_picks_the_address_that_friends_can_reach(addresses, routed, said):
    steps = ["ip link set lo up"]
    for n, address in enumerate(addresses):
        steps += [f"ip link add a{n} up type veth peer b{n}", f"ip link set b{n} up", f"ip a add {address}/24 dev a{n}"]
    steps += [f"ip route add default via {routed}"] * bool(routed)
    script = "from agora_ray.server.addresses import lan_address; print(lan_address())"
    command = ["unshare", "--net", "sh", "-ec", "; ".join([*steps, '"$0" -c "$1"']), sys.executable, script]
    assert said in subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def test_a_bad_config(tmp_path):
    (tmp_path / "agora.toml").write_text("[video]\ncfr = 20")
    assert "unknown key 'cfr'" in error_line("--config", tmp_path / "agora.toml")


def test_a_bundle_cut_short(bundle):
    part = bundle / "renderer.safetensors"
    part.write_bytes(part.read_bytes()[:-100])
    assert "renderer.safetensors is damaged" in error_line("--bundle", bundle)


@pytest.mark.accept
def test_a_bundle_whose_fault_shows_only_inside_an_actor(tmp_path):
    with serving(tmp_path, command=[AGORA, "serve", "--bundle", too_wide(tmp_path / "bundle")]) as server:
        assert (server.process.wait(300), server.family()) == (1, [])
    _, line = server.log.read_text().splitlines()
    assert line.startswith("agora: the server failed to start: cannot load the bundle")
    assert "simulation does not fit" in line


@pytest.mark.parametrize(
    "begun",
    [lambda family: len(family) > 1, lambda family: titled(family, "MatchmakerActor")],
    ids=["while Ray starts", "while the actors start"],
)
def test_ctrl_c_during_the_start_leaves_no_process(tmp_path, begun):
    with serving(tmp_path) as server:
        eventually(lambda: "Starting" in server.log.read_text() and begun(server.family()), "the start", 300)
        assert (server.interrupt(), server.family()) == (0, [])
    assert server.log.read_text().splitlines()[1:] == ["Stopped."]


INTERRUPTED_IN_A_FINALISER = """
import signal, time
from agora_ray.cli.serving import _interrupt_on_signals
class Interrupted:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
_interrupt_on_signals()
try:
    Interrupted()
    time.sleep(20)
except KeyboardInterrupt:
    print("stopped")
"""


def test_a_ctrl_c_that_python_drops_comes_again():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_IN_A_FINALISER], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("stopped\n", "")


CRASH_ON_LOADING = """
import os, resource, sys
def crash(event, arguments):
    if event == "import" and arguments[0] == "agora_ray.inference.rendering":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.abort()
sys.addaudithook(crash)
"""


@pytest.mark.accept
def test_a_renderer_that_crashes_whenever_it_loads(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CRASH_ON_LOADING)
    with serving(tmp_path, environment=with_python_path(tmp_path)) as server:
        assert (server.process.wait(180), server.family()) == (1, [])
    line = server.log.read_text().splitlines()[-1]
    assert line.startswith("agora: the server failed to start: a renderer was lost while loading")
    assert "Fatal Python error: Aborted" in line


@pytest.mark.accept
@pytest.mark.parametrize("name", ["raylet", "gcs_server"])
def test_a_server_whose_ray_dies_says_so_and_leaves_nothing(tmp_path, name):
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp") as temporary:
        with serving(tmp_path, environment={"TMPDIR": temporary}) as server:
            server.wait_until_serving()
            next(process for process in server.family() if process.name() == name).kill()
            assert server.process.wait(120) == 1
            eventually(lambda: not server.family(), "its workers to end", 30)
        assert f"agora: Ray's {name} process was ended by SIGKILL" in server.log.read_text()
        assert os.listdir(temporary) == []
