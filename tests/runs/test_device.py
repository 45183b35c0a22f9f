"""What passes between the workers and the device. The CPU stands in for it."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

import torchtex
from tests.runs.files import labels_of, save, scene
from torchtex.files.raster import Header, Raster
from torchtex.runs import Features, Segment, device, machine, process_files, staffing, writing
from torchtex.runs.job import Scale, Task


@pytest.fixture
def traffic(monkeypatch):
    """The types that went to the device and came back, and each batch's size."""
    seen, score_stored = [], device.score_stored

    def watched(job, batch, scale):
        scores = score_stored(job, batch, scale)
        seen.append((batch.dtype, {tensor.element_size() for tensor in scores.values()}, len(batch)))
        return scores

    monkeypatch.setattr(device, "score_stored", watched)
    return seen


def test_every_type_of_file_gets_the_labels_of_the_model(model, as_if_on_a_gpu, traffic):
    grey = scene()
    holed = np.where(np.eye(48), np.nan, np.float32(grey) / 255)
    forms = grey, np.uint16(grey) * 257, np.int16(np.int32(grey) * 257 - 32768), np.float64(grey) / 255, holed
    Path("in").mkdir()
    for index, pixels in enumerate(forms):
        tifffile.imwrite(f"in/{index}.tif", pixels, byteorder=">")
    process_files(Segment(model), "in", "out", **as_if_on_a_gpu)
    for index in range(4):
        assert torch.equal(torchtex.read_mask(f"out/{index}.png"), labels_of(model, grey))
    assert (torchtex.read_mask("out/4.png") == 255).tolist() == np.eye(48, dtype=bool).tolist()
    assert {dtype for dtype, *_ in traffic} == {torch.uint8, torch.uint16, torch.int16, torch.float32}


def test_the_default_sends_bytes_and_gets_bytes(default_model, as_if_on_a_gpu, traffic):
    save("a.png", pixels := scene(96, 96))
    process_files(Segment(default_model), "a.png", "out", **as_if_on_a_gpu)
    assert traffic == [(torch.uint8, {1}, 1)]
    assert torch.equal(torchtex.read_mask("out/a.png"), labels_of(default_model, pixels))


def test_the_host_never_waits_between_the_defaults_image_and_its_labels(default_model):
    from tests.fake_gpu import on_fake_gpu

    job, stored = Segment(default_model).with_probabilities(), torch.empty(32, 1, 512, 512, dtype=torch.uint8)
    scores, launches = on_fake_gpu(
        lambda *both: device.score_stored(*both, Scale("uint8", 0, 255)), job, stored
    )
    assert (scores["output"].dtype, scores["output"].is_cuda) == (torch.uint8, True)
    assert launches.total() < 800  # at 30 µs each, 1,300 images a second


def test_batches_are_powers_of_two_and_large_scores_pass_by_the_tray(as_if_on_a_gpu, traffic, monkeypatch):
    monkeypatch.setattr(device, "TRAY_BYTES", 1 << 16)
    paths = [save(f"in/{index}.png") for index in range(19)]
    process_files(Features("laws"), "in", "out", **as_if_on_a_gpu)
    counts = [count for *_, count in traffic]
    assert (sum(counts), {count.bit_count() for count in counts}) == (19, {1})
    assert max(counts) > 1
    for path in paths:
        expected = torchtex.Laws()(torchtex.read_image(path))
        np.testing.assert_allclose(np.load(f"out/{path.stem}.npy"), expected, atol=1e-6)


def test_workers_decode_cut_and_write_while_this_process_only_scores(model, monkeypatch):
    monkeypatch.setattr("torchtex.runs.run._gpu", lambda _: torch.device("cpu"))

    def logged(owner, name):
        function = getattr(owner, name)

        def logging(*arguments):
            Path(f"{name} {'here' if os.getpid() == parent else 'apart'}.log").touch()
            return function(*arguments)

        monkeypatch.setattr(owner, name, logging)

    parent = os.getpid()
    logged(Raster, "read"), logged(writing, "write_result")
    logged(Segment, "score"), logged(Segment, "finish")
    process_files(Segment(model), [save("a.png"), save("b.png")], "out", workers=2)
    logs = {path.stem for path in Path().glob("*.log")}
    assert logs == {"read apart", "score here", "finish apart", "write_result apart"}


@pytest.mark.parametrize(("free", "on_gpu", "processes"), [(99e9, False, 8), (3e9, False, 0), (3e9, True, 4)])
def test_workers_fit_the_memory(model, monkeypatch, free, on_gpu, processes):
    monkeypatch.setattr(machine, "cores", lambda: 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(machine, "free_memory", lambda: free)
    task = Task(Path("a.tif"), Header(((20_000, 20_000),), 1), {})
    job = Segment(model)
    assert staffing.threads_and_processes(job, [task], on_gpu, None) == (8, processes)
