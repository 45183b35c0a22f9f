"""Huge images, tried small: the tiles shrink instead."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torchtex
from tests.networks import BANKS
from tests.runs.files import labels_of, save, scene, table, tiles_of
from tests.scenes import grain
from torchtex.files.raster import Header, lengths
from torchtex.runs import Boundaries, Cluster, Features, Segment, overlays, process_files


def patchwork(rows, columns):
    y, x = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
    truth = ((y / 70).sin() + (x / 90 + y / 200).cos() > 0).long()
    return (255 * grain(truth)[0].clamp(0, 1)).byte().numpy(), truth


def both_ways(job, side, name, read, **options):
    (whole,) = process_files(job, name, Path(name).parent / "whole", **options).written.values()
    with tiles_of(side, type(job)):
        (tiled,) = process_files(job, name, Path(name).parent / "tiled", **options).written.values()
    return read(tiled), read(whole)


@pytest.mark.parametrize("name", BANKS)
def test_every_descriptor_gives_the_same_features_in_tiles(name):
    tifffile.imwrite("a.tif", scene(257, 263), compression="lzw", rowsperstrip=20)
    tiled, whole = both_ways(Features(name), 128, "a.tif", tifffile.imread)
    assert tiled.shape == whole.shape
    # Rounding may tip a choice between two scales.
    assert np.isclose(tiled, whole, rtol=1e-3, atol=1e-4).mean() >= (
        0.999 if "scale" in name or name == "blobworld" else 1
    )


@settings(max_examples=25)
@given(
    size=st.tuples(st.integers(1, 90), st.integers(1, 90)),
    side=st.sampled_from([16, 32, 48]),
    name=st.sampled_from(["laws", "lbp", "glcm", "patches"]),
    storage=st.sampled_from([{}, {"tile": (16, 16)}, {"compression": "zlib", "rowsperstrip": 3}]),
    format=st.sampled_from(["npy", "tif"]),
    missing=st.sampled_from([0, 0.02, 0.9]),
)
def test_any_tiling_gives_the_same_features(tmp_path_factory, size, side, name, storage, format, missing):
    pixels, holes = np.random.default_rng(size).random((2, *size), np.float32)
    tifffile.imwrite(
        path := tmp_path_factory.mktemp("tiles") / "a.tif",
        np.where(holes < missing, np.nan, pixels),
        **storage,
    )
    read = np.load if format == "npy" else tifffile.imread
    np.testing.assert_allclose(
        *both_ways(Features(name, format=format), side, path, read), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("workers", [0, 2])
def test_labels_show_no_seam(default_model, device, workers):
    pixels, _ = patchwork(600, 700)
    tifffile.imwrite("a.tif", np.stack([pixels, pixels[::-1]]), tile=(64, 64), metadata={"axes": "ZYX"})
    with tiles_of(256, Segment):
        process_files(Segment(default_model), "a.tif", "out", device=device, workers=workers)
    tiled, whole = tifffile.imread("out/a.tif")[0], labels_of(default_model, pixels).numpy()
    assert (tiled == whole).mean() > 0.9995
    assert (tiled[255:257] == whole[255:257]).mean() > 0.995
    assert int(table()[0]["pixels 1"]) == tiled.sum()


@pytest.mark.parametrize("storage", [{"tile": (16, 16)}, {"compression": "zlib"}])
def test_tiles_through_a_device(model, as_if_on_a_gpu, storage):
    tifffile.imwrite("a.tif", pixels := scene(200, 200), **storage)
    with tiles_of(64, Segment):
        process_files(Segment(model), "a.tif", "out", **as_if_on_a_gpu)
    assert torch.equal(torchtex.read_mask("out/a.png"), labels_of(model, pixels))


@pytest.mark.parametrize("floats", [False, True])
def test_a_tile_is_not_divided_again(default_model, floats):
    header = Header(((9000, 9000),), 1, may_lack_data=floats)
    labelling, detecting = Segment(default_model), Boundaries()
    with (
        patch.object(type(default_model.scorer), "forward", side_effect=lambda batch: batch) as score,
        patch.object(
            type(detecting.detector), "_detect", side_effect=lambda batch, thin: batch[:, 0]
        ) as detect,
    ):
        for job, compute in (labelling, labelling.model.score), (detecting, detecting.detector):
            compute(torch.rand(1, 1, *max(lengths(tile.padded) for _, tile in job.parts(header))))
    assert (score.call_count, detect.call_count) == (1, 1)


def test_a_data_bar_is_found_in_the_whole_page_and_not_in_its_tiles(default_model):
    pixels, _ = patchwork(600, 300)
    pixels[64:90] = pixels[520:] = 0  # the first lies at the top of a tile's halo
    with tiles_of(256, Segment):
        process_files(Segment(default_model), save("a.png", pixels), "out")
    labels = torchtex.read_mask("out/a.png")
    assert torch.equal(labels == 255, labels_of(default_model, pixels) < 0)
    assert int(table()[0]["unlabelled"]) == 80 * 300


def test_boundaries_and_their_overlay_share_one_exposure():
    pixels, _ = patchwork(300, 420)
    save("a.png", np.uint8(pixels * np.linspace(0.2, 1, 420)))
    process_files(Boundaries(), "a.png", "whole", overlays="drawn whole")
    with tiles_of(128, Boundaries), patch.multiple(overlays, MOST_WHOLE_PIXELS=0, TILE_SIDE=64):
        process_files(Boundaries(), "a.png", "tiled", overlays="drawn tiled")
    for prefix in "", "drawn ":
        tiled, whole = (torchtex.read_image(f"{prefix}{kind}/a.png") for kind in ("tiled", "whole"))
        assert whole.max() > 0.3
        assert ((tiled - whole).abs() < 0.02).float().mean() > 0.9995


def test_clusters_keep_their_numbers_across_tiles():
    pixels, truth = patchwork(400, 1300)
    with tiles_of(512, Cluster):
        process_files(Cluster(2), save("a.png", pixels), "out")
    agreement = (torchtex.read_mask("out/a.png") == truth).float().mean()
    assert max(agreement, 1 - agreement) > 0.95


def test_a_class_that_fills_a_small_part_of_a_huge_image_is_found():
    truth = torch.zeros(2304, 2304, dtype=torch.int64)
    truth[:, 1152:] = 1
    pixels = (255 * grain(truth)[0].clamp(0, 1)).byte().numpy()
    small = slice(640, 900), slice(620, 880)  # between the crops of an even grid
    pixels[small] = np.random.default_rng(0).integers(0, 256, (260, 260))
    with tiles_of(1024, Cluster):
        process_files(Cluster(3), save("a.png", pixels), "out")
    labels = torchtex.read_mask("out/a.png")
    found = labels == labels[small].flatten().mode().values
    assert found[small].float().mean() > 0.9
    assert found.sum() < 1.2 * 260**2


def test_a_damaged_tile_leaves_no_file(model):
    tifffile.imwrite("a.tif", scene(200, 200), compression="zlib", tile=(16, 16))
    data = Path("a.tif").read_bytes()
    Path("a.tif").write_bytes(data[:-300] + bytes(300))
    with tiles_of(32, Features), pytest.raises(ValueError, match=r"cannot read a\.tif"):
        process_files(Features("lbp"), "a.tif", "out")
    assert not any(Path("out").iterdir())


def test_only_large_images_are_tiled_and_huge_tiffs_stay_tiffs(model):
    job = Segment(model)
    large, huge = Header(((4000, 6000),), 1, "TIFF"), Header(((9000, 9000),), 1, "TIFF")
    assert (job.layout(Header(((2048, 2048),), 1)).side, job.layout(large).side) == (None, 1024)
    assert [job.suffix(Path("a.tif"), header) for header in (large, huge)] == [".png", ".tif"]
