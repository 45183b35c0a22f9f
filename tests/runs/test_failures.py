"""Real processes that are killed, interrupted, starved or started by torchrun."""

import errno
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import torchtex
from tests.runs.files import save, scene, table, visible
from torchtex.runs import Features, Segment, process_files, ranks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and forks")
SEGMENT = ["-m", "torchtex", "segment", "in", "--model", "model", "--device", "cpu", "-o", "out"]


@pytest.fixture
def many(model):
    model.save("model")
    pixels = scene(128, 128)
    return [save(f"in/{index}.png", np.roll(pixels, index, 0)) for index in range(300)]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def started():
    """A run that has written its first result, and its workers."""
    process = subprocess.Popen(
        [sys.executable, *SEGMENT, "--workers", "2"], stderr=subprocess.PIPE, text=True, process_group=0
    )
    wait_until(lambda: any(Path("out").glob("*.png")))
    workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    assert len(workers) == 2
    return process, [*map(int, workers)]


@pytest.mark.parametrize(
    ("strike", "status", "message"),
    [
        (lambda process, _: process.kill(), -9, ""),
        (lambda process, _: os.killpg(process.pid, signal.SIGINT), 130, ""),
        (lambda _, workers: os.kill(workers[0], signal.SIGKILL), 1, "torchtex: error: a worker process died"),
    ],
    ids=["kill", "ctrl-c", "dead-worker"],
)
def test_a_stopped_run_leaves_no_worker_and_the_next_does_the_rest(model, many, strike, status, message):
    process, workers = started()
    strike(process, workers)
    errors = process.communicate(timeout=60)[1]
    assert (process.returncode, errors[: len(message) or None]) == (status, message)
    wait_until(lambda: not any(map(is_running, workers)))
    done = set(Path("out").glob("*.png"))
    assert len(done) < len(many)
    assert set(process_files(Segment("model"), "in", "out", device="cpu").kept.values()) == done
    assert len(visible("out")) == len(many) + 1
    assert len(table()) == len(many)
    for path in done:
        assert torchtex.read_mask(path).shape == (128, 128)


def test_two_ranks_share_the_files_and_a_damaged_one_stops_neither(many):
    Path("in/0.png").write_bytes(b"")
    for path in sorted(many)[2::2]:  # the failing rank ends long before the other
        save(path, scene(8, 8))
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--monitor-interval=0.01"]
    run = subprocess.run([sys.executable, *launcher, *SEGMENT], capture_output=True, text=True, timeout=120)
    assert run.returncode
    assert "cannot read in/0.png" in run.stderr
    assert sorted(line.split(" label")[0] for line in run.stdout.splitlines()) == [
        "wrote 149 of 150",
        "wrote 150 of 150",
    ]
    assert len(table()) == len(many) - 1


@pytest.fixture
def two_ranks(monkeypatch):
    """The store that torchrun would keep, with this process as a rank of two."""
    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    launcher = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": store.port, "TORCHELASTIC_USE_AGENT_STORE": True}
    for name, value in (launcher | {"RANK": 0, "WORLD_SIZE": 2, "TORCHELASTIC_RESTART_COUNT": 0}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(ranks, "PULSE", 0.01)
    monkeypatch.setattr(ranks, "PATIENCE", 0.5)
    return store


@pytest.mark.parametrize(
    "slow_one", [lambda: True, lambda: False, lambda: 1 / 0], ids=["ok", "fails", "raises"]
)
def test_ranks_wait_for_one_at_work_and_all_give_one_answer(two_ranks, slow_one):
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(ranks.end_together, lambda: time.sleep(1) or slow_one())
        assert ranks.end_together(lambda: True) == (not slow.exception() and slow_one())
        assert slow.exception() or slow.result() == slow_one()


@pytest.mark.parametrize(("started", "succeeds"), [(1, True), (1, False), (0, False)])
def test_a_rank_does_not_wait_for_ever_on_a_dead_machine(two_ranks, started, succeeds):
    two_ranks.add("torchtex/0/started", started)
    assert not ranks.end_together(lambda: succeeds)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_full_disk_ends_the_run_and_leaves_whole_files(model, many, monkeypatch, workers):
    def fsync(_):
        if len(list(Path("out").glob("*.png"))) >= 5:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=r"No space left on device: 'out/\d+\.png'"):
        process_files(Segment(model), "in", "out", device="cpu", workers=workers)
    assert not multiprocessing.active_children()
    assert 5 <= len(visible("out")) < len(many)
    assert {torchtex.read_mask(path).shape for path in Path("out").iterdir()} == {(128, 128)}


class Hungry(torch.nn.Module):
    """Asks for more memory than there is, given more than two images or one that is all white."""

    def forward(self, batch):
        return (
            torch.empty(1 << 60, dtype=torch.uint8, device=batch.device)
            if len(batch) > 2 or batch.amin((1, 2, 3)).max() == 1
            else 1 - batch
        )


@pytest.mark.parametrize("workers", [0, 1])
def test_out_of_memory_shrinks_the_batch(device, workers):
    paths = [save(f"in/{index}.png") for index in range(9)]
    save("in/4.png", np.full((48, 48), 255, np.uint8))
    errors = []
    report = process_files(
        Features(Hungry()), "in", "out", device=device, workers=workers, on_error=errors.append
    )
    assert [*map(str, errors)] == ["in/4.png: there is not enough memory for it"]
    assert set(report.written) == set(paths) - {Path("in/4.png")}
    np.testing.assert_array_equal(np.load("out/8.npy"), 1 - torchtex.read_image("in/8.png"))


def test_spawned_workers(model, monkeypatch):
    monkeypatch.setattr(multiprocessing, "Process", multiprocessing.get_context("spawn").Process)
    monkeypatch.setattr("torchtex.runs.device.forks", lambda: False)
    monkeypatch.setattr("torchtex.runs.run._gpu", lambda _: torch.device("cpu"))  # so that it needs a tray
    image = torchtex.read_image(save("in/a.png"))
    process_files(Segment(model), "in", "out", device="cpu", workers=1)
    assert torch.equal(torchtex.read_mask("out/a.png"), model(image[None])[0])


def test_a_file_that_cannot_be_opened_is_refused_before_pytorch_loads():
    Path("a.tif").write_text("no")
    command = [sys.executable, "-X", "importtime", "-m", "torchtex", "boundaries", "a.tif", "-o", "out"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 1
    assert "cannot read a.tif" in run.stderr
    assert not any(line.endswith(" torch") for line in run.stderr.splitlines())
