"""What a run writes for the files that people bring."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import torchtex
from tests.runs.files import labels_of, run, save, scene, table, visible
from tests.scenes import disc
from torchtex.runs import Boundaries, Cluster, Features, Segment, process_files
from torchtex.runs.naming import name_outputs

QUICK = "--recipe haddad-brodatz-L25"
GEOTAGS = [
    (33550, "d", 3, (10.0, 10.0, 0.0), True),
    (33922, "d", 6, (0.0, 0.0, 0.0, 500_000.0, 4_100_000.5, 0.0), True),
    (34735, "H", 12, (1, 1, 0, 2, 1026, 34737, 7, 0, 3072, 0, 1, 32633), True),
    (34737, "s", 0, "UTM 33|", True),
]


@pytest.mark.parametrize("workers", [0, 2])
def test_images_of_many_sizes_get_the_labels_of_the_model(model, device, workers):
    images = {f"{index}.png": scene(40 + 9 * (index % 3), 44) for index in range(9)}
    for name, pixels in images.items():
        save(f"in/{name}", pixels)
    report = process_files(Segment(model), "in", "out", device=device, workers=workers)
    assert report == ({Path("in", name): Path("out", name) for name in images}, {}, {})
    for name, pixels in images.items():
        assert (torchtex.read_mask(f"out/{name}") == labels_of(model, pixels)).float().mean() > 0.999


def test_a_recipe_that_refines_on_the_image(device):
    image = torchtex.read_image(save("in/a.png", scene(96, 96)))
    model = torchtex.fit([image], [disc()], recipe="haddad-brodatz-L24")
    process_files(Segment(model), "in", "out", device=device, workers=1)
    assert (torchtex.read_mask("out/a.png") == model(image[None])[0]).float().mean() > 0.999


def test_one_grey_picture_in_every_form_gives_one_result(model):
    grey = scene()
    for name, mode in ("a.png", "L"), ("b.BMP", "RGB"), ("c.gif", "L"), ("d.png", "RGBA"), ("e.TIF", "CMYK"):
        save(Path("in", name), grey)
        Image.fromarray(grey).convert(mode).save(Path("in", name))
    save("in/f.webp", grey, lossless=True)
    save("in/g.pgm", np.uint16(grey) * 257)
    tifffile.imwrite("in/h.tif", np.float32(grey) / 255, compression="lzw")
    tifffile.imwrite("in/i.tif", ~grey, photometric="miniswhite")
    tifffile.imwrite("in/j.tif", np.uint32(grey) * 0x01010101)
    assert len(process_files(Segment(model), "in", "out").written) == 10
    for path in Path("out").glob("*.png"):
        assert torch.equal(torchtex.read_mask(path), labels_of(model, grey)), path


def test_outputs_mirror_the_folders_and_never_collide(model):
    for name in "in/a.jpg", "in/a.PNG", "in/é b/c.1.tif", "in/out/old.png", "far/d.png":
        save(name)
    for name in "._a.jpg", "Thumbs.db", "@eaDir/e.png":
        Path("in", name).parent.mkdir(exist_ok=True)
        Path("in", name).touch()
    Path("in/linked").symlink_to("../far")
    Path("far/loop").symlink_to("../in")
    process_files(Segment(model), "in", "in/out")
    expected = {"a.PNG.png", "a.jpg.png", "é b/c.1.png", "linked/d.png", "old.png", "areas.csv"}
    assert set(visible("in/out")) == expected


def test_results_beside_their_inputs_are_not_inputs_next_time(model):
    save("in/a.jpg")
    process_files(Segment(model), "in", "in")
    assert process_files(Segment(model), "in", "in") == ({}, {Path("in/a.jpg"): Path("in/a.png")}, {})


def test_results_of_other_runs_are_inputs_only_away_from_their_images(model):
    save("a.png")
    process_files(Segment(model), ".", "labels", overlays="drawn")
    assert list(process_files(Features("laws", format="tif"), ".", "features/laws").written) == [
        Path("a.png")
    ]
    assert process_files(Segment(model), ".", "labels") == ({}, {Path("a.png"): Path("labels/a.png")}, {})
    for folder, name in ("labels", "a.png"), ("features", "laws/a.tif"):
        assert list(process_files(Features("laws"), folder, "out").written) == [Path(folder, name)]


def test_the_table_counts_each_class_and_keeps_names_as_text(model):
    pixels = np.float32(scene()) / 255
    pixels[:4] = np.nan
    for name in "=1+1.tif", "é;@a,b.tif", "-x/y.tif":
        save(Path("in", name), pixels)
    process_files(Segment(model), "in", "out")
    rows, inside = table(), int((torchtex.read_mask("out/=1+1.png") == 85).sum())
    assert [row["image"] for row in rows] == ["./-x/y.tif", "./=1+1.tif", "é;@a,b.tif"]
    assert 0 < inside < 44 * 48
    assert {name: float(value) for name, value in list(rows[1].items())[1:-2]} == pytest.approx(
        {
            "page": 0,
            "pixels 0": 44 * 48 - inside,
            "pixels 85": inside,
            "share 0": 1 - inside / (44 * 48),
            "share 85": inside / (44 * 48),
            "unlabelled": 4 * 48,
        },
        abs=1e-6,
    )


def test_the_table_grows_with_the_folder_and_names_sample_classes():
    save("samples/=flat.png", np.full((40, 40), 9, np.uint8))
    save("samples/rough/1.png")
    assert run(f"fit --samples samples {QUICK} -o model") == 0
    for name in "samples/=flat.png", "samples/rough":
        assert run(f"segment {name} --model model -o out") == 0
    assert [(row["image"], row["share =flat"]) for row in table()] == [
        ("1.png", "0.0"),
        ("./=flat.png", "1.0"),
    ]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_palette_masks_give_their_indices_in_their_colours(name):
    mask = Image.fromarray(np.uint8(1 + disc()))
    mask.putpalette([0, 0, 0, 200, 0, 0, 0, 0, 200])
    save("images/a.png", pixels := scene(96, 96))
    mask.save(save("masks/a.png"))
    Image.fromarray(pixels).save(name)
    if name == "a.tif":
        tifffile.imwrite(name, pixels, extratags=GEOTAGS)
    assert run(f"fit --images images --masks masks {QUICK} -o model") == 0
    assert run(f"segment {name} --model model -o out") == 0
    assert (torchtex.read_mask(f"out/{name}") == 1 + disc()).float().mean() > 0.9
    assert torchtex.read_image(f"out/{name}")[:, 48, 48].tolist() == pytest.approx([0, 0, 200 / 255])


@pytest.mark.parametrize(
    "make", [Segment, lambda _: Boundaries(), lambda _: Features("laws"), lambda _: Features("lbp")]
)
def test_georeferencing_carries_over(model, make):
    tifffile.imwrite("a.tif", scene(), byteorder=">", extratags=GEOTAGS)
    job = make(model)
    process_files(job, "a.tif", "out", overlays=None if isinstance(job, Features) else "drawn")
    with tifffile.TiffFile("a.tif") as source:
        for path in Path().glob("*/a.tif"):
            with tifffile.TiffFile(path) as result:
                assert result.geotiff_metadata == source.geotiff_metadata
                assert result.geotiff_metadata["GTCitationGeoKey"] == "UTM 33"
    assert Path("out/a.tif").exists()


def test_no_data_is_unlabelled_and_marked_so(model):
    pixels = np.uint16(scene()) * 257 | 1
    pixels[:, :7] = 0
    tifffile.imwrite("a.tif", pixels, extratags=[*GEOTAGS, (42113, "s", 0, "0", True)])
    for job in Segment(model), Features("lbp"), Features("gabor"), Features("glcm"):
        process_files(job, "a.tif", "out")
        assert torchtex.read_image("out/a.tif").isnan().any(0).tolist() == (pixels == 0).tolist()


STACKS = {
    "unnamed.tif": lambda path, pages: tifffile.imwrite(path, pages, photometric="minisblack"),
    "imagej.tif": lambda path, pages: tifffile.imwrite(path, pages, imagej=True, metadata={"axes": "ZYX"}),
    "pillow.tif": lambda path, pages: save(
        path, pages[0], save_all=True, append_images=[*map(Image.fromarray, pages[1:])]
    ),
    "moving.gif": lambda path, pages: save(
        path, pages[0], save_all=True, append_images=[*map(Image.fromarray, pages[1:])]
    ),
}


@pytest.mark.parametrize("name", STACKS)
def test_stacks_go_page_by_page(model, name):
    pages = np.stack([scene(), scene().T, scene()[::-1].T])
    STACKS[name](name, pages)
    (result,) = process_files(Segment(model), name, "out", overlays="drawn").written.values()
    np.testing.assert_array_equal(tifffile.imread(result), [labels_of(model, page) for page in pages])
    assert tifffile.imread(Path("drawn", result.name)).shape == (3, 48, 48, 3)
    assert [row["page"] for row in table()] == ["0", "1", "2"]


@pytest.mark.parametrize(("format", "read"), [("npy", np.load), ("tif", tifffile.imread)])
@pytest.mark.parametrize("name", ["laws", "lbp", "lindeberg-scale"])
def test_features_of_a_stack(name, format, read):
    STACKS["unnamed.tif"]("a.tif", pages := np.stack([scene(), scene().T]))
    process_files(Features(name, format=format), "a.tif", "out", stack=True)
    expected = torchtex.make_descriptor(name)(torch.from_numpy(pages)[:, None] / 255)
    np.testing.assert_allclose(read(f"out/a.{format}").squeeze(), expected.squeeze(), atol=1e-5)


def test_unnamed_layers_are_bands_for_a_model_with_as_many():
    bands = np.stack([scene(96, 96) for _ in range(5)])
    model = torchtex.fit([torch.from_numpy(bands) / 255], [disc()], recipe="haddad-brodatz-L4")
    tifffile.imwrite("first.tif", bands)
    tifffile.imwrite("last.tif", np.moveaxis(bands, 0, 2))
    process_files(Segment(model), ["first.tif", "last.tif"], "out")
    for name in "first", "last":
        assert torch.equal(
            torchtex.read_mask(f"out/{name}.png"), model(torch.from_numpy(bands)[None] / 255)[0]
        )


def test_a_stack_clustered_and_a_stack_to_fit_on(capsys):
    for folder, page in ("images", scene(96, 96)), ("masks", np.uint8(disc())):
        Path(folder).mkdir()
        STACKS["unnamed.tif"](f"{folder}/a.tif", np.stack([page, page[::-1], page]))
    assert run(f"fit --images images --masks masks {QUICK} -o model") == 0
    assert run("segment images --model model -o out") == 0
    assert (tifffile.imread("out/a.tif") == tifffile.imread("masks/a.tif")).mean() > 0.9
    process_files(Cluster(2), "images", "found", stack=True)
    assert np.unique(tifffile.imread("found/a.tif")).tolist() == [0, 1]
    assert list(table("found")[2])[2:4] == ["pixels 0", "pixels 1"]
    STACKS["unnamed.tif"]("masks/a.tif", np.stack([page, page]))
    assert run(f"fit --images images --masks masks {QUICK} -o model") == 1
    assert "must have as many pages, got 3 and 2" in capsys.readouterr().err


def test_overlays_tint_each_class_and_can_be_added_later(model):
    save("in/a.png", scene(96, 96))
    process_files(Segment(model), "in", "out")
    assert not process_files(Segment(model), "in", "out", overlays="drawn").written
    (red, _, blue), inside = torchtex.read_image("drawn/a.png"), torchtex.read_mask("out/a.png") == 85
    assert torch.equal(red > blue, inside)  # the second class is orange and the first is blue


def test_a_module_of_your_own():
    image = torchtex.read_image(save("in/a.png"))
    layer = torch.nn.Sequential(torchtex.Laws(), torch.nn.Dropout()).train()
    process_files(Features(layer), "in", "out")
    np.testing.assert_allclose(np.load("out/a.npy"), torchtex.Laws()(image), atol=1e-6)
    assert layer.training
    with pytest.raises(TypeError, match=r"descriptor must give .* gave \(1, 1, 24, 24\)"):
        process_files(Features(torch.nn.AvgPool2d(2)), "in", "out")


def test_a_module_that_no_worker_could_be_sent_stays_in_this_process(monkeypatch):
    class Local(torch.nn.Module):
        def forward(self, batch):
            assert batch.shape[2] == 48
            return 1 - batch

    monkeypatch.setattr("torchtex.runs.staffing.WORTH_A_WORKER", 1)
    monkeypatch.setattr("torchtex.runs.staffing.forks", lambda: False)
    monkeypatch.setattr("torchtex.runs.pipeline.Workers", None)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    save("in/a.png"), save("in/b.png")
    process_files(Features(Local()), "in", "out", device="cpu")
    np.testing.assert_array_equal(np.load("out/a.npy"), 1 - torchtex.read_image("in/a.png"))


def test_names_that_are_one_file_on_macos_do_not_collide(monkeypatch):
    def stems(*names):
        return [stem for _, stem in name_outputs(map(save, names), [Path("out")], Counter()).values()]

    assert stems("a.png", "A.jpg", "\u00e9.png", "e\u0301.bmp", "b.png") == [
        *("a.png", "A.jpg", "\u00e9.png", "e\u0301.bmp", "b")
    ]
    monkeypatch.setattr(sys, "platform", "linux")
    assert stems("x/c.png", "y/C.png") == ["c", "C"]
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(ValueError, match="would both be written to"):
        stems("x/c.png", "y/C.png")


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (3, {"photometric": "rgb", "planarconfig": "separate"}),
        (4, {"photometric": "rgb", "planarconfig": "separate"}),
        (5, {"imagej": True}),
    ],
)
def test_layers_that_tifffile_called_channels_are_pages_on_request(model, count, options):
    pages = np.stack([scene() for _ in range(count)])
    pages[-1] = 255 * (pages[-1] > 127)  # which could pass for alpha
    tifffile.imwrite("a.tif", pages, **options)
    with pytest.raises(ValueError, match=r"a\.tif: the image must have 1 channel.*pass --stack"):
        process_files(Segment(model), "a.tif", "out")
    process_files(Segment(model), "a.tif", "out", stack=True)
    np.testing.assert_array_equal(tifffile.imread("out/a.tif"), [labels_of(model, page) for page in pages])


def test_layers_that_could_be_either_are_refused_until_the_user_says(capsys):
    STACKS["unnamed.tif"]("a.tif", np.stack([scene(), scene()]))
    command = "features a.tif --descriptor laws --format npy"
    assert run(f"{command} -o neither") == 1
    assert "pass --stack for pages, or --layers bands" in capsys.readouterr().err
    assert run(f"{command} --stack -o pages") == run(f"{command} --layers bands -o bands") == 0
    pages, bands = np.load("pages/a.npy"), np.load("bands/a.npy")
    assert (len(pages), pages.ndim, bands.ndim) == (2, 4, 3)
