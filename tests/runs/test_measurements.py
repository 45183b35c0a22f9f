"""Areas in real units, mean shares and connected objects."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import tifffile
from PIL import Image

from tests.runs.files import run, save, scene, table
from torchtex.runs import Segment, process_files
from torchtex.runs.areas import students_t


def calibrated(name, pixels, size, unit):
    Path(name).parent.mkdir(exist_ok=True)
    tifffile.imwrite(name, pixels, imagej=True, resolution=(1 / size, 1 / size), metadata={"unit": unit})


def test_areas_share_one_unit_and_a_screens_dpi_is_none(model):
    calibrated("in/a.tif", scene(), 0.5, "um"), calibrated("in/b.tif", scene(), 2, "um")
    calibrated("in/c.tif", scene(), 100, "nm"), save("in/d.png", dpi=(96, 96))
    process_files(Segment(model), "in", "out")
    *rows, screen = table()
    for row, size in zip(rows, (0.5, 2, 0.1), strict=True):
        assert float(row["area 85"]) == pytest.approx(int(row["pixels 85"]) * size**2)
        assert (row["unit"], row["pixel size"]) == ("µm²", f"{size} x {size} µm")
    assert screen["area 85"] == screen["unit"] == ""


def test_a_stated_pixel_size_replaces_the_files_and_any_earlier_one(model):
    model.save("model")
    calibrated("in/a.tif", scene(), 0.5, "um"), save("in/b.tif")
    for size in 0.2, 3:
        assert run(f"segment in --model model -o out --pixel-size {size}mm") == 0
        for row in table():
            assert float(row["area 0"]) == pytest.approx(int(row["pixels 0"]) * size**2)
            assert row["unit"] == "mm²"
    with tifffile.TiffFile("out/a.tif") as result:
        assert result.pages[0].resolution == pytest.approx((1 / 3, 1 / 3))
    assert Path("out/b.png").exists()


def test_a_hyperstack_keeps_its_axes_calibration_and_class_names(model):
    stack = np.stack([scene() for _ in range(6)]).reshape(2, 3, 48, 48)
    about = {"axes": "TZYX", "unit": "um", "spacing": 4}
    tifffile.imwrite("a.tif", stack, imagej=True, resolution=(20, 20), metadata=about)
    process_files(Segment(model), "a.tif", "out")
    with tifffile.TiffFile("out/a.tif") as result:
        assert (result.pages[0].resolution, result.series[0].shape) == ((20, 20), (2, 3, 48, 48))
        assert result.imagej_metadata["spacing"] == 4
        assert "class 85 = 85" in result.imagej_metadata["Info"]
    assert [row["unit"] for row in table()] == ["µm²"] * 6


def test_a_run_prints_each_mean_share_with_its_interval(model, capsys):
    model.save("model")
    for index in range(5):
        save(f"in/{index}.png", scene()[: 48 - 5 * index])
    process_files(Segment(model), save("far.png"), "out")  # which is no input of the next run
    for _ in "fresh", "resumed":
        assert run("segment in --model model -o out") == 0
        shares = [100 * float(row["share 85"]) for row in table()[:5]]
        interval = scipy.stats.t.interval(0.95, 4, np.mean(shares), scipy.stats.sem(shares))
        printed = re.search(r"over 5 images.*\n.*\n +85 +(.*)% +(.*)% to (.*)%", capsys.readouterr().out)
        assert [*map(float, printed.groups())] == pytest.approx([np.mean(shares), *interval], abs=0.006)


@pytest.mark.parametrize("degrees", [1, 2, 30, 10**6])
def test_students_t(degrees):
    assert students_t(degrees) == pytest.approx(scipy.stats.t.ppf(0.975, degrees), rel=1e-4)


def drawn_objects(path):
    labels = np.zeros((48, 48), np.uint8)
    labels[10:14, 10:30] = labels[14, 30] = labels[:3, :3] = labels[40:42, 40:42] = 85
    labels[42, 40] = 255
    Image.fromarray(labels).save(path)


@pytest.mark.parametrize(("size", "side", "unit"), [(None, 1, "pixel"), ("0.5um", 0.5, "µm")])
def test_objects(model, size, side, unit):
    job = Segment(model)
    job.model.names = ["matrix", "=pore"]
    process_files(job, save("in/a.png"), "out")
    drawn_objects("out/a.png")
    process_files(job, "in", "out", objects=True)
    assert not process_files(job, "in", "out", pixel_size=size, objects=True).written
    matrix, corner, bar, beside_a_hole = rows = table(name="objects.csv")
    assert [row["class"] for row in rows] == ["matrix", *["'=pore"] * 3]
    assert [row["touches edge"] for row in rows] == ["1", "1", "0", "1"]
    assert [row["pixels"] for row in (corner, bar, beside_a_hole)] == ["9", "81", "4"]
    assert (matrix["unit"], corner["row"], beside_a_hole["column"]) == (unit, "1.0", "40.5")
    assert float(bar["area"]) == 81 * side**2
    assert float(bar["equivalent diameter"]) == pytest.approx(side * math.sqrt(4 * 81 / math.pi))
    assert float(corner["major axis"]) == pytest.approx(4 * side * math.sqrt(2 / 3))


def test_objects_stay_up_to_date_and_add_up_to_the_areas(model):
    calibrated("in/a.tif", scene(), 2, "um")
    process_files(Segment(model), "in", "out", objects=True)
    calibrated("in/b.tif", scene(), 100, "nm"), calibrated("in/a.tif", scene()[:30], 2, "um")
    process_files(Segment(model), "in", "out", workers=2)
    objects = table(name="objects.csv")
    for row in table():
        areas = [
            float(one["area"]) for one in objects if (one["image"], one["class"]) == (row["image"], "85")
        ]
        assert sum(areas) == pytest.approx(float(row["area 85"]))
