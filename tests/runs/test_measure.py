"""One table of texture for a folder."""

import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

import torchtex
from tests.runs.files import run, save, scene, table
from torchtex.runs import Measure, Segment, process_files


def rows():
    return table(".", "table.csv")


def check(found, expected):
    assert len(found) == len(expected["label"])
    for name, column in expected.items():
        np.testing.assert_allclose(
            [float(row[name] or math.nan) for row in found], column, rtol=1e-6, err_msg=name
        )


def quarters(first=1):
    labels = np.zeros((48, 48), np.uint8)
    labels[:24, :24], labels[24:, 24:], labels[0, 47] = first, 7, 9
    return labels


@pytest.mark.parametrize("workers", [0, 2])
def test_a_row_for_each_image_and_names_stay_text(workers, capsys):
    images = {"./=1+1.png": scene(), "deep/é.png": scene(30, 40)}
    for name, pixels in images.items():
        save(Path("in", name), pixels)
    Path("in/notes.txt").touch(), Path("in/b.czi").touch(), Path("in/a.CZI").touch()
    assert run(f"measure in -o table.csv --workers {workers}") == 0
    assert re.fullmatch(
        r"wrote 2 of 2 measurements to table\.csv; .* 2 \.czi, 1 \.txt\n", capsys.readouterr().out
    )
    assert [row["image"] for row in rows()] == list(images)
    for row, pixels in zip(rows(), images.values(), strict=True):
        check([row], torchtex.texture_table(pixels))


def test_regions_in_real_units_with_options():
    save("in/a.png", pixels := scene()), save("in/cells/a_masks.png", quarters())
    options = "--features glcm intensity --levels 8 --distances 1 3 --pixel-size 0.5um"
    assert run(f"measure in --regions in/cells -o table.csv {options}") == 0
    arguments = {"features": ["glcm", "intensity"], "levels": 8, "distances": [1, 3], "spacing": (0.5, 0.5)}
    check(rows(), torchtex.texture_table(pixels, quarters(), **arguments))
    assert [rows()[2][name] for name in ("pixels", "area", "unit", "glcm_asm_d1")] == ["1", "0.25", "µm²", ""]


def test_only_what_has_changed_is_measured_again():
    for name in "abc":
        save(f"in/{name}.png"), save(f"cells/{name}.png", quarters())
    job = Measure("cells", features="glcm")
    process_files(job, "in", "table.csv")
    save("cells/a.png", quarters(2**7)), Path("in/c.png").unlink()
    assert list(process_files(job, "in", "table.csv").written) == [Path("in/a.png")]
    assert [(row["image"][0], int(row["label"])) for row in rows()] == [
        *(("a", label) for label in (7, 9, 128)),
        *(("b", label) for label in (1, 7, 9)),
    ]


def test_a_table_is_not_lost_or_mixed_until_it_is_moved(capsys):
    save("day1/a.png"), save("day2/a.png"), save("day3/z.png")
    assert run("measure day1 -o table.csv") == 0
    before = Path("table.csv").read_bytes()
    for options, message in ("day2", "table.csv was made from day1"), ("day3 --levels 8", "other options"):
        assert run(f"measure {options} -o table.csv") == 1
        assert message in capsys.readouterr().err
    Path("table.csv").write_bytes(before + b"my notes")
    assert run("measure day1 -o table.csv") == 1
    assert Path("table.csv").read_bytes() == before + b"my notes"
    shutil.move("table.csv", "first.csv")
    assert run("measure day2 -o table.csv") == run("measure day3 -o table.csv") == 0
    assert [row["image"] for row in rows()] == ["a.png", "z.png"]


def test_a_label_map_that_is_missing_or_of_another_size_is_named(capsys):
    for name in "abc":
        save(f"in/{name}.png")
    save("cells/a.png", quarters()), save("cells/b.png", quarters()[:9])
    assert run("measure in --regions cells -o table.csv") == 1
    size, missing = capsys.readouterr().err.splitlines()
    assert re.search(r"in/b\.png is 48 x 48 .* cells/b\.png is 9 x 48", size)
    assert "in/c.png: cells has no label map" in missing
    assert len(rows()) == 3


def test_sixteen_bits_get_levels_that_suit_them_and_no_data_is_left_out(capsys):
    pixels = np.uint16(scene()) * 6 + 300
    pixels[:9] = 0
    tifffile.imwrite("a.tif", pixels, extratags=[(42113, "s", 0, "0", True)])
    for options in "", "--value-range 200 3200":
        assert run(f"measure a.tif -o table.csv {options}") == 0
        ends = [*map(float, re.search(r"divide (\d+) to (\d+)", capsys.readouterr().out).groups())]
        check(rows(), torchtex.texture_table(pixels[9:], features="glcm", value_range=ends))
        assert float(rows()[0]["glcm_contrast"]) > 5


def test_the_classes_of_a_label_map_in_grey(model):
    pixels = np.float32(scene()) / 255
    pixels[:5] = np.nan
    tifffile.imwrite("a.tif", np.dstack([pixels] * 3), photometric="rgb")
    process_files(Segment(model), "a.tif", "out")
    process_files(Measure("out", features="glcm", grey=True, value_range=(0, 1)), "a.tif", "table.csv")
    check(rows(), torchtex.texture_table(pixels, torchtex.read_mask("out/a.png") % 255, features="glcm"))


@pytest.mark.parametrize("options", ["", "--stack", "--spacing 1,1,1mm"])
def test_a_stack_with_a_depth_is_a_volume(options):
    volume, labels = np.stack([scene() for _ in range(5)]), np.stack([quarters()] * 5)
    about = {"axes": "ZYX", "unit": "um", "spacing": 2}
    Path("cells").mkdir()
    tifffile.imwrite("a.tif", volume, imagej=True, resolution=(2, 2), metadata=about)
    tifffile.imwrite("cells/a.tif", labels)
    assert run(f"measure a.tif --regions cells -o table.csv {options}") == 0
    if options == "--stack":
        check(rows()[-3:], torchtex.texture_table(volume[4], labels[4], spacing=(0.5, 0.5)))
    else:
        spacing = (1, 1, 1) if options else (2, 0.5, 0.5)
        check(rows(), torchtex.texture_table(volume[None], labels, spacing=spacing))
        assert rows()[0]["unit"] == ("mm³" if options else "µm³")
