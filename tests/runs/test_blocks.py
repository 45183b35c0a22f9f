"""NIfTI and Zarr through the runner. A large Zarr resumes block by block, and ranks share its blocks."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import zarr

import torchtex
from tests.runs.files import labels_of, ome_zarr, other, run, scene, table
from torchtex.runs import Features, Segment, blocks, job, process_files

PAGES = 6


@pytest.fixture
def stack(monkeypatch):
    monkeypatch.setattr(job, "MOST_WHOLE_PIXELS", 48 * 48)
    pages = np.stack([scene() for _ in range(PAGES)])
    ome_zarr("in/a.ome.zarr", pages)
    return pages


@pytest.fixture
def written(monkeypatch):
    """The index of each block that is written. The one numbered `dying` ends the run."""

    class Watched(blocks.BlockResult):
        indices, dying = [], None

        def write(self, index, *arguments):
            if index == Watched.dying:
                raise KeyboardInterrupt
            self.indices.append(index)
            super().write(index, *arguments)

    monkeypatch.setattr(blocks, "BlockResult", Watched)
    return Watched


def check_labels(model, stack):
    expected = np.stack([labels_of(model, page) for page in stack])
    np.testing.assert_array_equal(zarr.open("out/a.ome.zarr")["0"], expected)
    assert [int(row["pixels 85"]) for row in table()] == (expected == 85).sum((1, 2)).tolist()
    assert {path.name for path in Path("out").iterdir()} == {"a.ome.zarr", "areas.csv", ".torchtex"}


@pytest.mark.parametrize("workers", [0, 2])
def test_a_killed_run_leaves_no_zarr_and_the_next_does_the_other_blocks(model, stack, written, workers):
    written.dying = 4
    with pytest.raises(KeyboardInterrupt):
        process_files(Segment(model), "in", "out", workers=workers)
    assert not Path("out/a.ome.zarr").exists()
    written.dying = None
    assert process_files(Segment(model), "in", "out", workers=workers).written
    assert written.indices == list(range(PAGES))
    check_labels(model, stack)
    assert process_files(Segment(model), "in/a.ome.zarr", "out").kept


def test_the_blocks_of_another_model_are_not_used(model, stack, written):
    written.dying = 4
    with pytest.raises(KeyboardInterrupt):
        process_files(Segment(other(model)), "in", "out")
    written.dying = None
    process_files(Segment(model), "in", "out")
    check_labels(model, stack)


def test_ranks_share_the_blocks(model, stack, written, monkeypatch, capsys):
    model.save("model")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank, said in (0, "1 wait for the blocks of other ranks"), (1, "wrote 1 of 1"):
        assert not Path("out/a.ome.zarr").exists()
        monkeypatch.setenv("RANK", str(rank))
        assert run("segment in --model model -o out --overlays drawn") == 0
        assert said in capsys.readouterr().out
    assert written.indices == [0, 2, 4, 1, 3, 5]
    check_labels(model, stack)
    assert torchtex.read_volume("drawn/a.ome.zarr").shape == (3, *stack.shape)


def test_a_zarr_that_is_painted_in_stays_and_one_whose_input_changes_is_redone(model, stack):
    process_files(Segment(model), "in", "out")
    ome_zarr("in/a.ome.zarr", stack := stack[::-1].copy())
    assert process_files(Segment(model), "in", "out").written
    check_labels(model, stack)
    zarr.open("out/a.ome.zarr")["0"][0] = 85
    assert process_files(Segment(other(model)), "in", "out").kept
    assert table()[0]["pixels 85"] == str(48 * 48)


def test_features_of_a_zarr(stack):
    process_files(Features("laws"), "in", "out")
    expected = torchtex.Laws()(torchtex.read_volume("in/a.ome.zarr").transpose(0, 1)).transpose(0, 1)
    np.testing.assert_allclose(torchtex.read_volume("out/a.ome.zarr"), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["a.nii", "a.b.nii.gz"])
def test_a_flat_model_takes_a_nifti_page_by_page(model, name):
    pages, affine = np.stack([scene(), scene()]), np.diag([0.5, -0.5, 3, 1])
    nibabel.save(nibabel.Nifti1Image(pages.T, affine), name)
    assert process_files(Segment(model), name, "out").written
    assert process_files(Segment(model), name, "out").kept
    result = nibabel.load(Path("out", name))
    np.testing.assert_array_equal(result.get_fdata().T, [labels_of(model, page) for page in pages])
    np.testing.assert_array_equal(result.affine, affine)
    assert [(row["page"], row["unit"]) for row in table()] == [("0", "mm²"), ("1", "mm²")]
    nibabel.save(nibabel.Nifti1Image(np.zeros_like(pages.T), affine, result.header), Path("out", name))
    assert process_files(Segment(other(model)), name, "out").kept
    assert table()[1]["pixels 0"] == str(48 * 48)
