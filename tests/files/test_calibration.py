"""Pixel sizes come from files, and results keep them, with their axes and names."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.transform import from_origin

from torchtex import Spacing, read_mask, read_spacing
from torchtex.files.layout import Layout, Style
from torchtex.files.pixels import read_header
from torchtex.files.results import result_suffix, write_result

GREY = np.uint8(np.indices((20, 24)).sum(0) % 3)
STACK = np.broadcast_to(GREY, (2, 3, 20, 24))
CLASSES = Style(no_data=255, class_names={1: "pore <µ> & co", 2: "grain"}, colours={1: 0xFF0000, 2: 0x0000FF})
FEI = "[User]\r\nDate=1\r\n[Scan]\r\nPixelWidth=2.5e-009\r\nPixelHeight=2.5e-009\r\n"
ZEISS = "0\r\n0\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 12.5 nm\r\n"


def tiff(pixels=GREY, **options):
    return lambda: tifffile.imwrite("a.tif", pixels, **options)


def geotiff(crs, side, north=4e6, name="a.tif", **options):
    def write():
        place = {"crs": crs, "transform": from_origin(10, north, side, side), "dtype": "uint8", **options}
        with rasterio.open(name, "w", None, 24, 20, 1, **place) as file:
            file.write(GREY, 1)

    return write


def result(style=CLASSES, side=None, source="a.tif"):
    header = read_header(Path(source))
    path, layout = (
        Path("out" + (".tif" if style.planes else result_suffix(header))),
        Layout(header.sizes, side),
    )
    page = np.float32([GREY, GREY + 1]) if style.planes else GREY
    tiles = (page[..., *window] for index in range(len(header.sizes)) for window in layout.windows(index))
    write_result(path, tiles, layout, header, style)
    return path


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "volume", "expected"),
    [
        ("0.2um", False, Spacing(0.2, 0.2, "µm")),
        ("0.2 μm", False, Spacing(0.2, 0.2, "µm")),
        ("1e3nm,2microns", False, Spacing(1, 2, "µm")),
        ("10m", False, Spacing(10, 10, "m")),
        ("1mm", True, Spacing(1, 1, "mm", 1)),
        ("5um,200nm,200nm", True, Spacing(200, 200, "nm", 5000)),
        ("50x4x4nm", True, Spacing(4, 4, "nm", 50)),
        ("5,1,1", True, Spacing(1, 1, "", 5)),
    ],
)
def test_spacings_as_typed(text, volume, expected):
    assert Spacing.parse(text, volume) == expected


@pytest.mark.parametrize(
    "text", ["", "0.2", "0um", "-1um", "1s", "1..2um", "1e999um", "1,1,1,1um", "0,1,1um"]
)
def test_what_is_no_spacing(text):
    with pytest.raises(ValueError, match="a spacing is one length above 0"):
        Spacing.parse(text)


CALIBRATED = [
    (tiff(resolution=(50000, 25000), resolutionunit="centimeter"), Spacing(0.4, 0.2, "µm")),
    (tiff(resolution=(2400, 2400), resolutionunit="inch"), Spacing(25400 / 2400, 25400 / 2400, "µm")),
    (tiff(imagej=True, resolution=(20, 10), metadata={"unit": "micron"}), Spacing(0.1, 0.05, "µm")),
    (tiff(imagej=True, resolution=(72, 72), metadata={"unit": "\\u00B5m"}), Spacing(1 / 72, 1 / 72, "µm")),
    (
        tiff(STACK, imagej=True, resolution=(20, 20), metadata={"axes": "TZYX", "unit": "um", "spacing": 2}),
        Spacing(0.05, 0.05, "µm", 2),
    ),
    (tiff(STACK[0], imagej=True, metadata={"axes": "ZYX", "spacing": 4}), Spacing(1, 1, "", 4)),
    (
        tiff(STACK, ome=True, metadata={"axes": "TZYX", "PhysicalSizeX": 0.3, "PhysicalSizeY": 0.3}),
        Spacing(0.3, 0.3, "µm"),
    ),
    (tiff(extratags=[(34682, "s", 0, FEI)], resolution=(96, 96)), Spacing(2.5, 2.5, "nm")),
    (tiff(extratags=[(34118, "B", len(ZEISS), ZEISS.encode())]), Spacing(12.5, 12.5, "nm")),
    (geotiff("EPSG:32633", 10), Spacing(10, 10, "m")),
    (geotiff("EPSG:2263", 10), Spacing(3.048006, 3.048006, "m")),  # survey feet
    (geotiff("EPSG:3857", 10, north=8_399_838), Spacing(5, 5, "m")),  # at 60° north
]


@pytest.mark.parametrize(("write", "expected"), CALIBRATED)
def test_spacings_are_read_and_kept(write, expected):
    write()
    assert read_spacing("a.tif").unit == expected.unit
    assert read_spacing("a.tif").sides == pytest.approx(expected.sides)
    for options in {}, {"side": 16}, {"style": Style(True, band_names=["a", "b"]), "side": 16}:
        header = read_header(result(**options))
        assert header.spacing.stretch(expected) == pytest.approx(1, abs=1e-5)
        assert (header.axes, header.shape) == (
            read_header(Path("a.tif")).axes,
            read_header(Path("a.tif")).shape,
        )
    assert header.band_names == ("a", "b")


@pytest.mark.parametrize(
    "write",
    [
        tiff(),
        *(tiff(resolution=(dpi, dpi), resolutionunit="inch") for dpi in (1, 72, 96, 300)),
        tiff(resolution=(37.8, 37.8), resolutionunit="centimeter"),
        tiff(imagej=True, resolution=(72, 72), metadata={"unit": "inch"}),
        tiff(imagej=True, metadata={"unit": "pixel"}),
        geotiff("EPSG:4326", 0.001, north=50),
    ],
)
def test_a_screen_s_dpi_and_degrees_are_no_calibration(write):
    write()
    assert read_spacing("a.tif") is None


def test_a_png_keeps_its_density():
    Image.fromarray(GREY).save("screen.png", dpi=(96, 96))
    Image.fromarray(GREY).save("a.png", dpi=(25400, 25400))
    assert read_spacing("screen.png") is None
    assert read_spacing(result(source="a.png")).sides == pytest.approx((1, 1))


def test_imagej_in_gives_imagej_out():
    CALIBRATED[4][0]()
    with tifffile.TiffFile(result()) as file:
        about = file.imagej_metadata
        assert (about["unit"], about["spacing"], file.pages.first.resolution) == ("um", 2, (20, 20))
        assert "class 1 = pore <µ> & co" in about["Info"]
        assert file.pages.first.colormap[:, 1].tolist() == [0xFFFF, 0, 0]
        np.testing.assert_array_equal(file.asarray(), STACK)
    assert read_mask("out.tif", 5).tolist() == GREY.tolist()


@pytest.mark.parametrize("options", [{}, {"name": "a.png"}, {"profile": "baseline", "tfw": "yes"}])
def test_gdal_finds_a_result_s_place_names_and_colours(options):
    geotiff("EPSG:32633", 10, **options)()
    source = options.get("name", "a.tif")
    with rasterio.open(result(source=source)) as file:
        assert (file.crs, file.transform, file.nodata) == ("EPSG:32633", from_origin(10, 4e6, 10, 10), 255)
        assert (file.tags(1)["CLASS_1"], file.colormap(1)[2]) == ("pore <µ> & co", (0, 0, 255, 255))
    with rasterio.open(result(Style(True, band_names=["asm", "a<b"]), source=source)) as file:
        assert file.descriptions == ("asm", "a<b")
