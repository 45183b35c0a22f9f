"""Masks as people draw and save them make no class that nobody drew, in commands and Python alike."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.transform import from_origin

import torchtex
from tests.scenes import disc, grain
from torchtex.cli import main
from torchtex.datasets import ImageMaskFolder
from torchtex.files.training import read_samples

FIT = "fit --images images --masks masks --recipe haddad-brodatz-L25 -o model"
TRUTH = np.uint8(disc()) + 1
DRAWN = np.indices(TRUTH.shape)[0] % 12 == 0
STROKES = TRUTH * DRAWN
COLOURS = np.uint8([[255, 255, 255], [0, 0, 255], [0, 255, 0]])


def micrograph():
    return (255 * grain(disc())[0].clamp(0, 1)).byte().numpy()


def indexed(indices, colours, name="masks/a.png", **options):
    picture = Image.fromarray(indices)
    picture.putpalette(colours.tobytes())
    picture.save(name, **options)


def geotiff(name, pixels, east=0, **options):
    place = {"crs": "EPSG:32633", "transform": from_origin(5e5 + east, 4e6, 10, 10), **options}
    with rasterio.open(name, "w", "GTiff", *pixels.shape[::-1], 1, dtype=pixels.dtype, **place) as file:
        file.write(pixels, 1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, seeded):
    monkeypatch.chdir(tmp_path)
    for name in "images", "masks", "results":
        Path(name).mkdir()
    tifffile.imwrite("images/a.tif", micrograph())


@pytest.fixture
def fitted(capsys):
    def run(options=""):
        assert main(f"{FIT} {options}".split()) == 0
        return torchtex.load("model").values.tolist(), capsys.readouterr().out

    return run


@pytest.fixture
def refused(capsys):
    def run(options=""):
        assert main(f"{FIT} {options}".split()) == 1
        assert not Path("model").exists()
        return capsys.readouterr().err

    return run


def labels(**options):
    return ImageMaskFolder("images", "masks", **options)[0][1].unique().tolist()


@pytest.mark.parametrize(
    "write",
    [
        lambda mask: geotiff("masks/a.tif", mask, nodata=255),
        lambda mask: Image.fromarray(mask).save("masks/a.png", transparency=255),
    ],
)
def test_declared_no_data_is_unlabelled(write, fitted):
    write(np.where(DRAWN, TRUTH, 255))
    classes, said = fitted()
    assert (classes, labels()) == ([1, 2], [-1, 1, 2])
    assert "declare 255 as no data" in said
    Image.fromarray(TRUTH).save("results/a.png")
    scores = torchtex.evaluate("labels", "results", "masks").scores()
    assert (scores["accuracy"], scores["pixels"]) == (1, DRAWN.sum())


@pytest.mark.parametrize(
    ("write", "ignore", "classes"),
    [
        (lambda: indexed(STROKES, COLOURS), "0xFFFFFF", [1, 2]),
        (lambda: indexed(STROKES, COLOURS), "0", [1, 2]),
        (lambda: Image.fromarray(COLOURS[STROKES]).save("masks/a.png"), "255", [0x0000FF, 0x00FF00]),
        (
            lambda: Image.fromarray(COLOURS[[1, 0, 2]][STROKES]).save("masks/a.png"),
            "0x0000FF",
            [0xFF00, 0xFFFFFF],
        ),
        (lambda: Image.fromarray(np.where(DRAWN, TRUTH, 255)).save("masks/a.png"), "#FFFFFF", [1, 2]),
        (lambda: indexed((STROKES + 2) % 3, COLOURS[[1, 2, 0]], transparency=2), "0", [0x0000FF, 0x00FF00]),
        (lambda: indexed(STROKES, COLOURS, transparency=0), "0", [1, 2]),
    ],
)
def test_ignore_matches_what_is_shown(write, ignore, classes, fitted):
    write()
    assert fitted(f"--ignore {ignore}")[0] == classes
    assert labels(ignore=int(ignore) if ignore.isdigit() else ignore) == [-1, *classes]
    assert main(f"evaluate labels masks masks --ignore {ignore}".split()) == 0
    assert torchtex.evaluate("labels", "masks", "masks", ignore=ignore).scores()["pixels"] == DRAWN.sum()


def test_an_ignore_that_matches_nothing(fitted, refused):
    Image.fromarray(TRUTH).save("masks/a.png")
    assert "--ignore 7 matches nothing in the masks, which hold 1, 2" in refused("--ignore 7")
    assert "matches nothing" in refused("--ignore #FF00FF")
    classes, said = fitted("--ignore 255")
    assert classes == [1, 2]
    assert f"2 ({(TRUTH == 2).mean():.1%})" in said


@pytest.mark.parametrize("blank", [0, 255])
def test_scribbles_with_no_ignore_give_no_model(blank, capsys):
    Image.fromarray(np.where(DRAWN, TRUTH, blank)).save("masks/a.png")
    assert main(["fit", "--images", "images", "--masks", "masks", "-o", "model"]) == 1
    said = capsys.readouterr()
    assert f"{blank} (91.7%)" in said.out
    assert f"pass --ignore {blank}" in said.err
    assert not Path("model").exists()


@pytest.mark.parametrize("kind", ["grey", "rgb", "dark"])
def test_strokes_on_the_micrograph_itself(kind, refused):
    image = micrograph()
    if kind == "dark":
        image[:, 12:] = 0
        tifffile.imwrite("images/a.tif", image)
    painted = np.where(DRAWN[..., None], COLOURS[TRUTH], image[..., None])
    Image.fromarray(np.where(DRAWN, TRUTH, image) if kind == "grey" else painted).save("masks/a.png")
    assert "looks like the image itself" in refused()
    with pytest.raises(ValueError, match="looks like the image itself"):
        labels()


def test_a_single_class(refused):
    geotiff("masks/a.tif", TRUTH - 1, nodata=0)
    assert "only one class, 1, and they declare 0 as no data" in refused()
    assert main(["fit", "--samples", "images", "-o", "model"]) == 1


def test_python_reads_masks_as_the_commands_do():
    white = Image.fromarray(255 * (TRUTH - 1))
    for name in "bc":
        tifffile.imwrite(f"images/{name}.tif", micrograph())
    for name, mode in zip("abc", ("1", "L", "RGB"), strict=True):
        white.convert(mode).save(f"masks/{name}.png")
    assert all(mask.tolist() == np.asarray(white).tolist() for _, mask in ImageMaskFolder("images", "masks"))
    white.resize((300, 300)).resize(white.size).save("masks/a.png")
    with pytest.raises(ValueError, match="anti-aliased"):
        labels()
    Path("masks/a.png").unlink()
    white.save("masks/a.jpg")
    with pytest.raises(ValueError, match=r"a\.jpg is a JPEG"):
        labels()


def test_white_is_zero_reads_as_it_is_shown():
    shown = TRUTH > 1
    tifffile.imwrite("fax.tif", ~shown, photometric="miniswhite", metadata=None, software=False)
    tifffile.imwrite("grey.tif", ~np.uint8(shown), photometric="miniswhite", metadata=None)
    tifffile.imwrite("array.tif", shown)
    tifffile.imwrite("fiji.tif", np.uint8(shown), photometric="miniswhite", imagej=True)
    for name in "fax", "grey", "array", "fiji":
        assert torchtex.read_mask(f"{name}.tif").tolist() == shown.tolist(), name


def test_fiji_s_tables_do_not_change_a_mask_s_values():
    tifffile.imwrite("images/b.tif", micrograph())
    for name, seed in ("a", 0), ("b", 1):
        table = np.random.default_rng(seed).integers(1 << 16, size=(3, 256), dtype=np.uint16)
        tifffile.imwrite(f"masks/{name}.tif", TRUTH, colormap=table, imagej=True)
    assert labels() == [1, 2]


def test_a_turned_tiff_needs_a_mask_that_says_how_it_lies(refused):
    turned = {"extratags": [(274, "H", 1, 3, True)]}
    tifffile.imwrite("images/a.tif", micrograph(), **turned)
    tifffile.imwrite("masks/a.tif", TRUTH)
    assert "orientation tag (3)" in refused()
    tifffile.imwrite("masks/a.tif", TRUTH, **turned)
    assert labels() == [1, 2]


def test_a_mask_from_elsewhere_on_the_map(refused):
    geotiff("images/a.tif", micrograph())
    geotiff("masks/a.tif", TRUTH, east=1000)
    assert "differ in their georeferencing, and lie up to 100.0 pixels apart" in refused()
    geotiff("masks/a.tif", TRUTH, crs="EPSG:32632")
    assert "differ in their coordinate systems" in refused()
    geotiff("masks/a.tif", TRUTH, east=1, crs="EPSG:25833")  # the same zone, on Europe's datum
    assert labels() == [1, 2]


@pytest.mark.parametrize("ending", ["_masks", "_Simple Segmentation", "-gt", "mask", ".ome"])
def test_an_ending_that_all_masks_share(ending):
    for stem in "a", "a_2", "b11":
        tifffile.imwrite(f"images/{stem}.tif", micrograph())
        Image.fromarray(TRUTH).save(f"masks/{stem}{ending}.png")
    pairs = ImageMaskFolder("images", "masks").files
    assert [image.stem + ending for image, _ in pairs] == [mask.stem for _, mask in pairs]
    assert len(pairs) == 3


def test_digits_are_no_ending(refused):
    Image.fromarray(TRUTH).save("masks/a0.png")
    assert (
        f"match {Path('images/a.tif')}, and images has no file to match {Path('masks/a0.png')}" in refused()
    )


def test_results_numbered_otherwise_are_pointed_out(capsys):
    Image.fromarray(TRUTH).save("results/a.png")
    Image.fromarray(TRUTH - 1).save("masks/a.png")
    assert main(["evaluate", "labels", "results", "masks"]) == 0
    assert "the values differ: the results hold 1, 2 but the truth holds 0, 1" in capsys.readouterr().err


def test_a_colour_mask_that_shows_only_white_and_black_scores_with_the_others():
    Image.fromarray(COLOURS[TRUTH - 1]).save("masks/a.png")
    Image.fromarray(COLOURS[0 * TRUTH]).save("masks/b.png")
    assert torchtex.evaluate("labels", "masks", "masks").scores()["iou"] == {0x0000FF: 1, 0xFFFFFF: 1}


def test_scattered_pixels_of_many_classes_are_no_photograph():
    fields = np.uint8(np.indices(TRUTH.shape)[0] // 4 + 1)
    Image.fromarray(fields * (np.random.default_rng(0).random(TRUTH.shape) < 0.4)).save("masks/a.png")
    assert labels() == list(range(25))


def test_a_coloured_data_bar_among_grey_training_images():
    annotated = np.dstack([micrograph()] * 3)
    annotated[-2:, :20] = 255, 0, 0
    Image.fromarray(annotated).save("images/b.png")
    for name in "ab":
        Image.fromarray(TRUTH).save(f"masks/{name}.png")
    assert [len(image) for image, _ in ImageMaskFolder("images", "masks")] == [1, 1]
    assert [len(image) for group in read_samples(Path("images")).values() for image in group.values()] == [
        1,
        1,
    ]


def test_classes_that_look_alike_give_no_model(refused):
    tifffile.imwrite("images/a.tif", np.full_like(TRUTH, 9))
    Image.fromarray(TRUTH).save("masks/a.png")
    assert "finds only one class, so it is not saved: the classes look alike" in refused()


def test_the_command_reports_held_out_scores_and_takes_a_smoothing(capsys):
    Image.fromarray(TRUTH).save("masks/a.png")
    command = "fit --images images --masks masks --names matrix disc --smoothing 1.5 -o model"
    assert main(command.split()) == 0
    model, said = torchtex.load("model"), capsys.readouterr().out
    assert model.smoothing == 1.5
    assert "fitting a 2-D model\n" in said
    assert "IoU of class matrix: {:.1%}, disc: {:.1%}".format(*model.validation["iou"]) in said


@pytest.mark.parametrize(
    ("about", "options", "kind", "spacing"),
    [
        (
            {"axes": "ZYX", "spacing": 2, "unit": "um"},
            "",
            "volume model, for voxels of 2 x 1 x 1 µm",
            (2, 1, 1),
        ),
        ({"axes": "ZYX", "spacing": 2, "unit": "um"}, "--stack", "2-D model, page by page", None),
        ({"axes": "TYX", "spacing": 2, "unit": "um"}, "", "2-D model", None),
        ({}, "", "2-D model, page by page", None),
        ({}, "--spacing 50 4 4nm", "volume model, for voxels of 50 x 4 x 4 nm", (50, 4, 4)),
    ],
)
def test_the_command_says_which_kind_of_model_it_makes(about, options, kind, spacing, capsys):
    for name, page in ("images", micrograph()), ("masks", TRUTH):
        tifffile.imwrite(f"{name}/a.tif", np.stack([page] * 2), imagej=True, metadata=about)
    assert main(f"fit --images images --masks masks -o model {options}".split()) == 0
    assert f"fitting a {kind}" in capsys.readouterr().out
    assert torchtex.load("model").spacing == spacing
