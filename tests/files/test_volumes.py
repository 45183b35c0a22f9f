"""Volumes as TIFF, NIfTI and OME-Zarr, read and written whole and in blocks."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

import torchtex
from torchtex import Spacing, read_image, read_spacing, read_volume, read_volume_mask
from torchtex._tiles import tiles
from torchtex.datasets import ImageMaskFolder
from torchtex.files.atomic import ForeignFileError
from torchtex.files.block_results import BlockResult
from torchtex.files.folders import find_files
from torchtex.files.layout import Layout, Style
from torchtex.files.pixels import open_raster, read_header, settle
from torchtex.files.results import read_note, result_suffix, write_result

nibabel, ngff_zarr, zarr = map(pytest.importorskip, ("nibabel", "ngff_zarr", "zarr"))

VOXELS = np.random.default_rng(0).integers(4096, size=(5, 20, 24), dtype=np.uint16)
LABELS = np.uint8(np.indices(VOXELS.shape).sum(0) // 12)
AFFINE = np.array([[0, -0.25, 0, 9], [0.5, 0, 0, -4], [0, 0, 2, 30], [0, 0, 0, 1]])
SUFFIXES = ".tif", ".ome.tif", ".nii", ".nii.gz", ".zarr"


def save(name, voxels, depth=2, shift=0, version="0.5"):
    """With voxels of `depth` x 0.25 x 0.5 mm."""
    (path := Path(name)).parent.mkdir(exist_ok=True)
    if ".nii" in name:
        affine = AFFINE * [1, 1, depth / 2, 1]
        affine[0, 3] += shift
        nibabel.save(nibabel.Nifti1Image(voxels.T, affine), path)
    elif ".zarr" in name:
        scale, origin = {"z": depth, "y": 0.25, "x": 0.5}, {"z": 30, "y": 0, "x": shift}
        image = ngff_zarr.to_ngff_image(
            voxels, "zyx", scale, origin, axes_units=dict.fromkeys("zyx", "millimeter")
        )
        ngff_zarr.to_ngff_zarr(path, ngff_zarr.to_multiscales(image, [], chunks=4), version=version)
    elif ".ome" in name:
        sizes = {
            f"PhysicalSize{axis}": side * 1000 for axis, side in zip("ZYX", (depth, 0.25, 0.5), strict=True)
        }
        tifffile.imwrite(path, voxels, metadata={"axes": "ZYX", **sizes}, compression="zlib")
    else:
        about = {"axes": "ZYX", "unit": "mm", "spacing": depth}
        tifffile.imwrite(path, voxels, imagej=True, resolution=(2, 4), metadata=about)
    return path


def in_blocks(source, key="job", style=Style()):  # noqa: B008
    header = read_header(source)
    return BlockResult(Path(f"out/a{result_suffix(header)}"), header, (2, 16, 16), key, style)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_gives_the_same_volume(suffix):
    path = save(f"in/a{suffix}", VOXELS)
    assert find_files(Path("in")) == [path]
    assert torch.equal(read_volume(path), torch.from_numpy(np.float32(VOXELS))[None] / 65535)
    assert torch.equal(read_image(path, 3), read_volume(path)[:, 3])
    assert read_spacing(path).to("mm").sides == (2, 0.25, 0.5)
    assert read_volume_mask(save(f"b{suffix}", LABELS)).tolist() == LABELS.tolist()
    with open_raster(path) as raster:
        assert raster.header.is_volume
        for tile in list(tiles(VOXELS.shape, (2, 16, 16), 1))[::-1]:
            np.testing.assert_array_equal(raster.read_block(tile.padded).pixels[..., 0], VOXELS[tile.padded])


@pytest.mark.parametrize("version", ["0.4", "0.6"])
def test_other_versions_of_ome_zarr_and_a_plain_array(version):
    zarr.save_array("plain.zarr", VOXELS)
    assert torch.equal(read_volume(save("a.zarr", VOXELS, version=version)), read_volume("plain.zarr"))
    assert (read_spacing("a.zarr"), read_spacing("plain.zarr")) == (Spacing(0.25, 0.5, "mm", 2), None)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_blocks_are_shared_and_resumed_and_the_result_appears_only_when_whole(suffix):
    source = save(f"a{suffix}", VOXELS)
    for rank in 0, 1:
        result = in_blocks(source)
        assert not result.finish()
        assert not result.path.exists()
        assert [*map(result.has, range(4))] == [bool(rank), False] * 2
        for index, box in list(enumerate(result.boxes))[rank::2]:
            result.write(index, LABELS[box], str(LABELS[box].size))
        assert not any("multiscales" in path.read_text() for path in Path("out").rglob(".zattrs"))
    assert not in_blocks(source, "another job").has(0)
    assert in_blocks(source).finish(lambda notes: str(sum(map(int, notes))))
    assert not result.finish()
    assert [*Path("out").iterdir()] == [result.path]
    assert read_note(result.path) == b"2400"
    assert read_volume_mask(result.path).tolist() == LABELS.tolist()
    assert read_header(result.path)[:6] == read_header(source)[:6]
    assert read_header(result.path).placement == read_header(source).placement


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("planes", [True, False])
@pytest.mark.parametrize("blocks", [True, False])
def test_results_with_bands(suffix, planes, blocks):
    source, values = save(f"a{suffix}", VOXELS), np.stack([LABELS, LABELS + 1, LABELS * 2])
    style = Style(planes, band_names=["asm", "mean", "<b>"] * planes)
    stored = np.float32(values) if planes else np.moveaxis(values, 0, -1)
    result, bands = in_blocks(source, style=style), (slice(None),) * planes
    if blocks:
        for index, box in enumerate(result.boxes):
            result.write(index, stored[*bands, *box])
        result.finish()
    else:
        layout = Layout(result.source.sizes, 16)
        parts = (stored[*bands, page, *window] for page in range(5) for window in layout.windows(page))
        write_result(result.path, parts, layout, result.source, style)
    np.testing.assert_allclose(read_volume(result.path) * (1 if planes else 255), values, rtol=1e-6)
    assert read_header(result.path).band_names == (() if ".nii" in suffix else tuple(style.band_names))


def written(source, style=Style(class_names={1: "pore"}, colours={1: 0xFF0000})):  # noqa: B008
    header = read_header(source)
    path = Path(f"out/a{result_suffix(header)}")
    write_result(path, LABELS[: len(header.sizes)], Layout(header.sizes), header, style)
    return path


@pytest.mark.parametrize("shape", [(5, 20, 24), (1, 20, 24), (20, 24)])
def test_nibabel_finds_the_result_on_its_volume(shape):
    voxels = VOXELS.ravel()[: np.prod(shape)].reshape(shape)
    result = nibabel.load(written(save("a.nii.gz", voxels)))
    np.testing.assert_array_equal(result.affine, AFFINE)
    np.testing.assert_array_equal(np.asarray(result.dataobj).T, LABELS.ravel()[: voxels.size].reshape(shape))


def test_ngff_zarr_finds_the_result_on_its_volume():
    (image,) = ngff_zarr.from_ngff_zarr(written(save("a.zarr", VOXELS, shift=7))).images
    assert (image.scale, image.translation) == ({"z": 2, "y": 0.25, "x": 0.5}, {"z": 30, "y": 0, "x": 7})
    assert set(image.axes_units.values()) == {"millimeter"}
    np.testing.assert_array_equal(image.data, LABELS)
    classes = json.loads(Path("out/a.zarr/.zattrs").read_text())["image-label"]
    assert classes["properties"] == [{"label-value": 1, "name": "pore"}]
    assert classes["colors"] == [{"label-value": 1, "rgba": [255, 0, 0, 255]}]


@pytest.mark.parametrize("axis", [0, 1, 3])
@pytest.mark.parametrize(("name", "write"), [("a.tif", tifffile.imwrite), ("a.zarr", zarr.save_array)])
def test_bands_among_four_unnamed_axes(axis, name, write):
    write(name, np.stack([VOXELS, VOXELS // 2], axis))
    np.testing.assert_allclose(read_volume(name) * 65535, [VOXELS, VOXELS // 2], rtol=1e-6)


def test_a_nested_zarr_of_five_axes():
    voxels = np.stack([VOXELS, VOXELS // 2])[None]
    image = ngff_zarr.to_ngff_image(voxels, "tczyx", {"z": 5, "y": 1, "x": 1})
    zarr.create_group("a.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    ngff_zarr.to_ngff_zarr("a.zarr/0", ngff_zarr.to_multiscales(image, []), version="0.4")
    np.testing.assert_allclose(read_volume("a.zarr") * 65535, voxels[0], rtol=1e-6)
    assert read_spacing("a.zarr") == Spacing(1, 1, "", 5)
    (result,) = ngff_zarr.from_ngff_zarr(written(Path("a.zarr"))).images
    assert (tuple(result.dims), result.data.shape, result.scale["z"]) == (tuple("tzyx"), (1, 5, 20, 24), 5)


def test_a_zarr_is_replaced_only_until_somebody_paints_in_it():
    source = save("a.zarr", VOXELS)
    written(source)
    zarr.open_array(written(source) / "0", mode="r+")[0, 0, 0] = 9
    with pytest.raises(ForeignFileError):
        written(source)
    assert read_volume_mask("out/a.zarr")[0, 0, 0] == 9
    assert [*Path("out").iterdir()] == [Path("out/a.zarr")]


def test_a_nifti_s_scale_and_fourth_axis():
    image = nibabel.Nifti1Image(np.stack([VOXELS.T, VOXELS.T + 1], -1), AFFINE)
    image.header.set_slope_inter(2, -1024)
    nibabel.save(image, path := Path("a.nii"))
    np.testing.assert_array_equal(read_volume(path), np.stack([VOXELS, VOXELS + 1]) * 2.0 - 1024)
    assert settle(path, read_header(path), lambda header: header.bands == 1).axes == "TZYX"
    assert settle(path, read_header(path), lambda header: header.bands == 2).axes == "ZYX"
    with pytest.raises(ValueError, match="pages or bands"):
        settle(path, read_header(path))


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
def test_a_nifti_that_is_cut_short(suffix):
    path = save(f"a{suffix}", VOXELS)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ValueError, match=r"cannot read a\.nii"):
        read_volume(path)


def test_the_extra_is_named(monkeypatch):
    save("a.nii", VOXELS)
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(ValueError, match=r"a\.nii.*torchtex\[volumes\]"):
        read_volume("a.nii")


def test_a_training_set_of_volumes_in_several_formats():
    for name, suffix, depth in ("a", ".nii.gz", 2), ("b", ".ome.zarr", 2.2), ("c", ".ome.tif", 2.1):
        save(f"images/{name}{suffix}", VOXELS, depth)
        save(f"masks/{name}_seg.tif", LABELS, depth)
    save("images/d.nii", VOXELS[:1])
    tifffile.imwrite("masks/d_seg.tif", LABELS[0])
    data = ImageMaskFolder("images", "masks", ignore=0)
    assert data.spacing == Spacing(0.25, 0.5, "mm", 2.1)
    assert [image.shape for image, _ in data] == [(1, 5, 20, 24)] * 3 + [(1, 1, 20, 24)]
    assert data[1][1].tolist() == np.where(LABELS, np.int64(LABELS), -1).tolist()
    pages = ImageMaskFolder("images", "masks", stack=True)
    assert (pages.spacing, len(pages), pages[6][1].tolist()) == (None, 16, LABELS[1].tolist())


@pytest.mark.parametrize("axes", [None, "ZYX", "TYX"])
def test_stacks_with_no_depth_go_page_by_page_unless_given_one(axes):
    for name, voxels in ("images", VOXELS), ("masks", LABELS):
        Path(name).mkdir()
        tifffile.imwrite(f"{name}/a.tif", voxels, imagej=bool(axes), metadata={"axes": axes} if axes else {})
    assert len(ImageMaskFolder("images", "masks")) == 5
    if axes == "TYX":
        with pytest.raises(ValueError, match=r"a\.tif is no volume, since its pages are times"):
            ImageMaskFolder("images", "masks", spacing=(4, 1, 1))
    else:
        data = ImageMaskFolder("images", "masks", spacing=(4, 1, 1))
        assert (data.spacing.sides, data[0][0].shape) == ((4, 1, 1), (1, 5, 20, 24))


@pytest.mark.parametrize(
    ("suffix", "labels", "options", "message"),
    [
        (".nii", LABELS[:4], {}, "as many pages, got 5 and 4, in shapes 5 x 20 x 24 and 4 x 20 x 24"),
        (".tif", LABELS[:, 1:], {}, "20 x 24 .* 19 x 24"),
        (".tif", LABELS, {"depth": 3}, "spacing of 2 x 0.25 x 0.5 mm but .* 3 x 0.25 x 0.5 mm"),
        (".nii.gz", LABELS, {"shift": 1}, "differ in their affines, and lie up to 4.0 pixels apart"),
        (".zarr", LABELS, {"shift": 1}, "differ in their affines"),
    ],
)
def test_a_mask_that_does_not_lie_on_its_volume(suffix, labels, options, message):
    save(f"images/a{suffix}", LABELS)
    save(f"masks/a{suffix}", labels, **options)
    with pytest.raises(ValueError, match=message):
        ImageMaskFolder("images", "masks")[0]
    with pytest.raises(ValueError, match=message):
        torchtex.evaluate("labels", "images", "masks")


def test_a_mask_made_from_an_affine_alone_lies_on_a_volume_in_microns():
    volume = nibabel.load(save("images/a.nii.gz", VOXELS))
    volume.header.set_xyzt_units("micron")
    nibabel.save(volume, "images/a.nii.gz")
    save("masks/a.nii.gz", LABELS)
    data = ImageMaskFolder("images", "masks")
    assert (data.spacing.unit, data[0][1].tolist()) == ("µm", LABELS.tolist())


def test_volumes_whose_spacings_are_far_apart_or_absent():
    save("images/a.tif", LABELS)
    save("images/b.tif", LABELS, depth=9)
    shutil.copytree("images", "masks")
    with pytest.raises(ValueError, match=r"a\.tif has a voxel spacing of 2 x .*b\.tif has 9 x"):
        ImageMaskFolder("images", "masks")
    tifffile.imwrite("images/b.tif", LABELS)
    with pytest.raises(
        ValueError, match=r"a\.tif states a voxel depth but .*b\.tif does not; give --spacing"
    ):
        ImageMaskFolder("images", "masks")


def test_a_volume_is_scored_under_one_renaming():
    truth = np.zeros((4, 20, 24), np.uint8)
    truth[..., 12:] = 1
    result = truth.copy()
    result[0] = 1 - result[0]
    scores = torchtex.evaluate(
        "labels", save("a.zarr", result), save("b.nii.gz", truth), cache="cache"
    ).scores()
    assert (scores["accuracy"], scores["matched_accuracy"], scores["iou"]) == (0.75, 0.75, {0: 0.6, 1: 0.6})
