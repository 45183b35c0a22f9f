"""A run never replaces what it cannot make again, and its table describes the inputs that are there."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
import tifffile
from PIL import Image

import torchtex
from tests.runs.files import other, run, save, scene, table, visible
from torchtex.files.raster import Header
from torchtex.files.results import Layout, write_result
from torchtex.runs import Boundaries, Cluster, Features, Segment, pipeline, process_files
from torchtex.runs.stamps import read_stamp


def day(name, files="abc"):
    return [save(f"{name}/{stem}.png") for stem in files]


def images(folder="out"):
    return [row["image"] for row in table(folder)]


def paint(path, value=85, mode=None):
    """Fills the top ten rows, as an editor would, and gives the pixels that then have that value."""
    with Image.open(path) as picture:
        pixels = np.array(picture)
    pixels[:10] = value
    Image.fromarray(pixels).convert(mode).save(path)
    return str((pixels == value).sum())


@pytest.mark.parametrize("make", [Segment, lambda _: Features("laws")])
@pytest.mark.parametrize("first_day_stays", [True, False])
def test_a_second_folder_does_not_replace_the_first_ones_results(model, make, first_day_stays):
    day("day1"), day("day2")
    process_files(make(model), "day1", "out")
    if not first_day_stays:
        shutil.rmtree("day1")
    before = visible("out")
    with pytest.raises(FileExistsError, match=r"out/a\.\w+ was made from day1/a\.png.*day2/a\.png"):
        process_files(make(model), "day2", "out")
    assert visible("out") == before


def test_nor_its_overlays_nor_its_corrections(model):
    day("day1"), day("day2")
    process_files(Segment(model), "day1", "out", overlays="drawn")
    with pytest.raises(FileExistsError, match=r"drawn/a\.png was made from day1"):
        process_files(Segment(model), "day2", "elsewhere", overlays="drawn")
    paint("out/a.png")
    with pytest.raises(FileExistsError, match=r"out/a\.png was made from day1"):
        process_files(Segment(model), "day2/a.png", "out")


def test_a_damaged_namesake_leaves_the_first_result_alone(model):
    day("day1", "a"), day("day2", "ab")[0].write_bytes(b"")
    process_files(Segment(model), "day1", "out")
    process_files(Segment(model), "day2", "out", on_error=id)
    assert images() == ["a.png", "b.png"]


@pytest.mark.parametrize("files", ["a", "abc"])
def test_a_data_set_that_has_moved_resumes_and_can_be_edited(model, files):
    day("in", files)
    process_files(Segment(model), "in", "out")
    Path("in").rename("archive")
    if len(files) == 1:
        assert process_files(Segment(model), "archive", "out").kept
    save("archive/a.png")
    assert list(process_files(Segment(model), "archive", "out").written) == [Path("archive/a.png")]
    save("archive/z.png"), Path("archive", f"{files[-1]}.png").unlink()
    process_files(Segment(model), "archive", "out")
    assert images() == [f"{stem}.png" for stem in (*files[:-1], "z")]


def test_a_project_that_moves_whole_is_the_same(model):
    day("here/in", "a")
    process_files(Segment(model), "here/in", "here/out")
    Path("here").rename("there")
    save("there/in/a.png")
    assert process_files(Segment(model), "there/in", "there/out").written
    assert b"there" not in Path("there/out/a.png").read_bytes()


def test_an_input_converted_to_another_format_takes_over_the_name(model):
    save("in/a.bmp")
    process_files(Segment(model), "in", "out")
    with pytest.raises(FileExistsError, match=r"was made from in/a\.bmp"):
        process_files(Segment(model), save("in/a.jpg"), "out")
    Path("in/a.bmp").unlink()
    process_files(Segment(model), "in", "out")
    assert (images(), set(visible("out"))) == (["a.jpg"], {"a.png", "a.png.outdated", "areas.csv"})


@pytest.mark.parametrize("mode", [None, "RGB", "RGBA", "P"])
def test_a_corrected_map_stays_and_is_counted_while_the_rest_are_done(model, mode):
    day("in", "ab")
    process_files(Segment(model), "in", "out")
    pixels, corrected = paint("out/a.png", mode=mode), Path("out/a.png").read_bytes()
    for job, source in (Segment(other(model)), "in"), (Segment(model), save("far/z.png")):
        assert len(process_files(job, source, "out").written) == 1
        first, second, *_ = table()
        assert (first["pixels 85"], first["pixels 86"], second["pixels 85"]) == (pixels, "0", "0")
        assert first["model"].endswith(", corrected")
    assert Path("out/a.png").read_bytes() == corrected


def test_an_overlay_follows_a_correction(model):
    day("in", "a")
    process_files(Segment(model), "in", "out", overlays="drawn")
    paint("out/a.png")
    process_files(Segment(model), "in", "out", overlays="drawn")
    red, _, blue = torchtex.read_image("drawn/a.png")
    assert (red > blue)[:10].all()


def test_a_correction_may_add_a_class_but_not_change_the_size():
    day("in", "ab")
    process_files(Cluster(2), "in", "out")
    paint("out/a.png", 7), save("out/b.png", np.zeros((5, 5), np.uint8))
    with pytest.raises(
        ValueError, match=r"out/b\.png: it has been edited, and is no longer of its image's size"
    ):
        process_files(Cluster(2), "in", "out")
    assert [(row["image"], row["pixels 7"]) for row in table()] == [("a.png", "480")]


def test_a_palette_map_saved_as_rgb_is_counted_by_its_colours(model):
    model = other(model)
    model.palette = [0xFF0000, 0x0000FF]
    day("in", "a")
    process_files(Segment(model), "in", "out")
    (before,) = table()
    with Image.open("out/a.png") as picture:
        picture.convert("RGB").save("out/a.png")
    process_files(Segment(model), "in", "out", overlays="drawn")
    assert table() == [before | {"model": f"{before['model']}, corrected"}]


def test_a_tiff_edited_in_place_is_counted_though_its_stamp_remains(model):
    import rasterio

    tifffile.imwrite("a.tif", scene(), extratags=[(33550, "d", 3, (10.0, 10.0, 0.0), True)])
    process_files(Segment(model), "a.tif", "out")
    with rasterio.open("out/a.tif", "r+") as dataset:
        dataset.write(np.full((1, 48, 48), 85, np.uint8))
    assert not process_files(Segment(other(model)), "a.tif", "out").written
    assert table()[0]["pixels 85"] == str(48 * 48)


def test_a_corrected_boundary_map_does_not_stop_the_rest():
    day("in", "ab")
    process_files(Boundaries(), "in", "out")
    paint("out/a.png"), save("in/c.png")
    assert list(process_files(Boundaries(), "in", "out").written) == [Path("in/c.png")]


def meanwhile(monkeypatch, act):
    """`act` happens once the run has made its plan."""
    with_digest = pipeline.with_digest
    monkeypatch.setattr(pipeline, "with_digest", lambda task: (act(), with_digest(task))[1])


def test_a_map_corrected_during_a_run_stays(model, monkeypatch):
    day("in", "a")
    process_files(Segment(model), "in", "out")
    meanwhile(monkeypatch, lambda: paint("out/a.png", 7))
    assert process_files(Segment(other(model)), "in", "out").kept
    assert (table()[0]["pixels 7"], set(visible("out"))) == ("480", {"a.png", "areas.csv"})


def test_the_fresh_result_of_an_input_that_changes_during_a_rerun_stays(model, monkeypatch):
    day("in", "a")
    process_files(Segment(model), "in", "out")
    save("in/a.png")
    with monkeypatch.context() as patches:
        meanwhile(patches, lambda: save("in/a.png"))
        process_files(Segment(model), "in", "out")
    assert set(visible("out")) == {"a.png", "areas.csv"}
    assert process_files(Segment(model), "in", "out").kept


def test_a_row_goes_only_when_a_run_searches_for_its_input_in_vain(model):
    day("in", "ab"), day("far", "z")
    process_files(Segment(model), "in", "out")
    Path("in/b.png").rename("in/c.png")
    for source, rows in ("far", "abz"), ("in/a.png", "abz"), ("in", "acz"), ("far", "acz"):
        process_files(Segment(model), source, "out")
        assert images() == [f"{stem}.png" for stem in rows]
    assert Path("out/b.png").exists()
    Path("in/c.png").rename("in/b.png")
    assert not process_files(Segment(model), "in", "out").written
    assert images() == ["a.png", "b.png", "z.png"]


def test_each_row_names_its_model(model):
    day("in")
    model.save("steel.safetensors")
    process_files(Segment("steel.safetensors"), "in", "out")
    other(model).save("steel.safetensors")
    process_files(Segment("steel.safetensors"), "in/c.png", "out")
    first, second, third = (row["model"] for row in table())
    assert first == second != third
    assert third.startswith("steel.safetensors ")


def test_the_same_command_twice_at_once(model, monkeypatch):
    tifffile.imwrite("a.tif", np.stack([scene()] * 3), imagej=True, metadata={"axes": "ZYX"})
    both, fsync = Barrier(2, timeout=60), os.fsync
    calls = iter(range(99))
    monkeypatch.setattr("os.fsync", lambda file: both.wait() if next(calls) < 2 else fsync(file))
    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(process_files, Segment(model), "a.tif", "out") for _ in range(2)]
    assert all(one.result().written for one in runs)
    assert (set(visible("out")), len(table())) == ({"a.tif", "areas.csv"}, 3)


def test_results_among_the_inputs_are_no_inputs_even_if_corrected(model):
    day("h/s1/images", "ab")
    process_files(Segment(model), "h/s1/images", "h/s1/labels", overlays="h/s1/drawn")
    paint("h/s1/labels/a.png"), Path("h/loop.png").symlink_to("loop.png")
    process_files(Segment(model), "h", "out")
    assert images() == ["s1/images/a.png", "s1/images/b.png"]


def test_the_files_of_an_ome_set_are_one_input(model):
    names = [f"z{z}.ome.tif" for z in range(3)]
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{name}">urn:uuid:{z}</UUID></TiffData>'
        for z, name in enumerate(names)
    )

    def write(z):
        sizes = 'SizeX="48" SizeY="48" SizeZ="3" SizeC="1" SizeT="1"'
        pixels = f'<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" {sizes}>'
        image = f'<Image ID="Image:0">{pixels}<Channel ID="Channel:0:0"/>{planes}</Pixels></Image>'
        schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
        xml = f'<?xml version="1.0"?><OME xmlns="{schema}" UUID="urn:uuid:{z}">{image}</OME>'
        tifffile.imwrite(Path("in", names[z]), scene(), description=xml, metadata=None)

    Path("in").mkdir()
    for z in range(3):
        write(z)
    process_files(Segment(model), "in", "out")
    assert images() == ["z0.ome.tif"] * 3
    write(2)
    assert process_files(Segment(model), "in", "out").written


def test_the_results_of_version_two_are_redone_or_keep_their_rows(model):
    day("in", "ab")
    process_files(Segment(model), "in", "out")
    for path in Path("out").glob("*.png"):
        stamp = read_stamp(path)
        old = str([*stamp._replace(job="old")][:7]).replace("'", '"')
        labels = np.uint8(torchtex.read_mask(path))
        header = Header((labels.shape,), 1)
        layout = Layout(header.sizes)
        write_result(path, [labels], layout, header, note=lambda text=old: text)
    model.save("model")
    assert run("segment in/a.png --model model -o out") == 0
    assert [bool(row["model"]) for row in table()] == [True, False]
