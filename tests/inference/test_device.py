"""Choosing a device. The GPUs are stand-ins, which torch calls available and which then work or fail."""

import pytest
import torch
from typer.testing import CliRunner

from agora_ray.cli import app
from agora_ray.errors import AgoraError
from agora_ray.models.device import find_device
from tests.formats.released import format_1, with_rule_tables

TOO_OLD = "CUDA error: no kernel image is available for execution on the device\nCompile with `TORCH_USE_CUDA_DSA`."
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU driver."


@pytest.fixture
def card(monkeypatch):
    ones = torch.ones

    def install(fault=None):
        def allocate(*shape, device):
            if fault:
                raise RuntimeError(fault)
            return ones(*shape)

        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "init", lambda: None)
        monkeypatch.setattr(torch, "ones", allocate)

    return install


@pytest.mark.parametrize(("fault", "cause"), [(TOO_OLD, "no kernel image"), (OLD_DRIVER, "driver on your system")])
def test_a_gpu_that_does_not_work_is_passed_over_or_refused_with_the_cause(card, caplog, fault, cause):
    card(fault)
    assert find_device("auto") == torch.device("cpu")
    assert cause in caplog.text
    with pytest.raises(AgoraError, match=f"{cause}.*Use the CPU"):
        find_device("cuda")


def test_a_gpu_that_works_is_taken(card):
    card()
    assert [str(find_device(name)) for name in ("auto", "cuda", "cuda:0", "cpu")] == ["cuda", "cuda", "cuda:0", "cpu"]


@pytest.mark.parametrize("name", ["cuda:1", "cuda:", "cuda:-1", "cuda:00", "gpu", "mps", ""])
def test_a_device_that_is_not_there_is_refused(card, name):
    card()
    with pytest.raises(AgoraError, match="no device"):
        find_device(name)


@pytest.mark.parametrize(
    ("options", "expected"), [([], "cpu"), (["--device", "auto"], "auto"), (["--tier", "gpu"], "auto")]
)
def test_training_and_timing_the_cpu_tier_take_no_gpu_unless_asked(monkeypatch, tmp_path, options, expected):
    asked = []

    def stop(device):
        asked.append(device)
        raise AgoraError("far enough")

    monkeypatch.setattr("agora_ray.training.job.Job.run", lambda job, note: stop(job.device))
    monkeypatch.setattr("agora_ray.evaluation.benchmark.time_models", lambda bundle, tier, device, *_: stop(device))
    monkeypatch.setattr("agora_ray.cli.measuring.prepare_process", lambda: None)
    for command in (
        ["train", str(with_rule_tables(format_1(tmp_path)) / "captures"), "--out", str(tmp_path / "out")],
        ["bench"],
    ):
        CliRunner().invoke(app, command + options)
    assert asked == [expected, expected]
