"""The command for a GPU machine, as far as it runs without one."""

import time

import pytest
import torch

from benchmarks import __main__ as speed
from benchmarks import gpu, gpu_jobs, precision
from benchmarks.common import saved
from benchmarks.speed.table import Case
from tests.conftest import needs_gpu


def test_stages_pass_fail_and_stop_in_time():
    fine, broken, endless = ["-c", "pass"], ["-c", "exit(1)"], ["-c", "import time; time.sleep(600)"]
    plan = [gpu.Stage("a", [fine, ["-c", "exit(5)"]], 1), gpu.Stage("b", [fine, broken], 1)]
    assert gpu.run(plan, 600) == {"a": "passed", "b": "failed"}
    start = time.monotonic()
    plan = [gpu.Stage("c", [endless, endless], 0.001), gpu.Stage("d", [fine], 1)]
    assert gpu.run(plan, 300) == {"c": "stopped", "d": "passed"}
    assert time.monotonic() - start < 300


def test_stages_name_every_test_file_and_real_cases(tmp_path, capsys):
    tests, _, _, judged, rest = gpu.stages("cuda", tmp_path)
    files = [word for line in tests.lines for word in line if word.endswith(".py")]
    assert __file__ in files
    assert len(files) == len(set(files))
    assert speed.main([*judged.lines[0][2:], "--list"]) == 0
    assert set(capsys.readouterr().out.splitlines()) == {f"{name}: 64x512x512" for name in gpu.JUDGED}
    assert speed.main([*rest.lines[0][2:], "--list"]) == 0


def test_jobs_are_judged_and_one_failure_loses_no_other(tmp_path, monkeypatch):
    made_up = [gpu_jobs.Job("quick", "ms", 3, lambda _: 2), gpu_jobs.Job("few", "a second", 3, lambda _: 2)]
    monkeypatch.setattr(gpu_jobs, "JOBS", [gpu_jobs.Job("broken", "ms", 1, lambda _: 1 / 0), *made_up])
    assert gpu_jobs.main(["--device", "cpu", "--output", str(tmp_path)])
    outcomes = [row["outcome"] for row in saved("jobs-cpu", tmp_path)["rows"]]
    assert outcomes == ["failed: ZeroDivisionError: division by zero", "met", "missed"]


def test_jobs_run(tmp_path, device):
    words = ["one image", "photograph", "TextonHistogram", "`RingWedge`"]
    assert not gpu_jobs.main(
        ["--device", device.type, "--trial", "--output", str(tmp_path), "--only", *words]
    )
    assert len(saved(f"jobs-{device.type}-trial", tmp_path)["rows"]) == len(words)


def test_labels_do_not_depend_on_tf32_or_autocast(device):
    before = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    rows = list(precision.rows(Case((192, 192), 1, device.type)))
    assert len(rows) == 3 * 4
    assert [
        row for row in rows if row["same labels"] < precision.LEAST_AGREEMENT or row["synchronises"]
    ] == []
    assert (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32) == before


@needs_gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_wait_for_cuda_is_seen():
    ones = torch.ones(3, device="cuda")
    assert precision.synchronises(lambda: ones.sum().item())
    assert not precision.synchronises(ones.sum)
