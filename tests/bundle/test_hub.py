"""Bundles from a stand-in for Hugging Face, through its real client."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.bundles import quarry_bundle
from tests.commands import answer, complaint
from tests.disks import full_disk

COMMIT = "c0ffee" + "0" * 34


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        repository, _, rest = self.path.lstrip("/").partition("/resolve/")
        revision, _, name = rest.partition("/")
        self.server.asked.append((revision, name))
        found = repository == "ash/keep" and (self.server.bundle.path / name).is_file()
        data = (self.server.bundle.path / name).read_bytes() if found else b""
        self.send_response(200 if found else 404)
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(data).hexdigest()}
        headers = headers if found else {"X-Error-Code": "RepoNotFound"}
        for key, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(key, value)
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub(tmp_path, tmp_path_factory, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.bundle = [], quarry_bundle(tmp_path_factory.mktemp("bundle"))
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_CACHE": tmp_path, "no_proxy": "*"}
        for key, value in (settings | {"HF_HOME": tmp_path}).items():
            monkeypatch.setenv(key, str(value))
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_bundle_comes_whole_from_one_commit_and_then_from_the_cache(hub, monkeypatch):
    assert answer("bundle", "hf:ash/keep@v1")["id"] == hub.bundle.id
    assert {revision for revision, name in hub.asked if name.endswith(".safetensors")} == {COMMIT}
    assert ("v1", "bundle.json") in hub.asked
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    hub.asked.clear()
    assert (answer("bundle", "hf://ash/keep@v1")["id"], hub.asked) == (hub.bundle.id, [])


@pytest.mark.parametrize("name", ["hf:ash/other", "hf:not a name"])
def test_a_wrong_name_is_named(hub, name):
    assert f"cannot get bundle.json of {name}" in complaint("bundle", name)


@pytest.mark.accept
def test_a_full_cache_is_named_and_the_download_goes_on(hub):
    with full_disk(20_000):
        assert "Make room in Hugging Face's cache" in complaint("bundle", "hf:ash/keep")
    assert answer("bundle", "hf:ash/keep")["id"] == hub.bundle.id
