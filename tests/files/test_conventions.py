"""Files as microscopes, Fiji and GIS programs write them give what those programs show."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.transform import from_origin

from torchtex import read_image
from torchtex.files.folders import find_files
from torchtex.files.pairs import leads
from torchtex.files.pixels import open_raster, read_header, settle

RANDOM = np.random.default_rng(0)
GREY, RGB = (RANDOM.integers(1, 256, shape, np.uint8) for shape in ((32, 40), (32, 40, 3)))
SMOOTH = np.uint8(np.dstack([*np.indices((32, 40)) * 2 + 60, np.full((32, 40), 120)]))
HOLE = np.indices((32, 40))[0] < 12
GREEN = np.uint16([[0] * 256, np.arange(256) * 256, [0] * 256])
FIJI = {"description": "ImageJ=1.54f\n", "metadata": None}


def image(name, **options):
    """`(H, W, C)` in levels of 8 bits."""
    return 255 * read_image(name, **options).movedim(0, 2).numpy()


def assert_shows(name, expected, within=0.01, **options):
    np.testing.assert_allclose(image(name, **options), np.atleast_3d(expected), atol=within)


def gdal(name, pixels, mask=None, **options):
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    options = {"crs": "EPSG:32633", "transform": from_origin(5e5, 4e6, 10, 10), **options}
    with rasterio.open(
        name, "w", width=40, height=32, count=len(bands), dtype=bands.dtype, **options
    ) as file:
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "options", [{"photometric": "palette", "colormap": GREEN}, {"photometric": "miniswhite"}]
)
def test_imagej_s_tables_are_only_for_display(options):
    tifffile.imwrite("a.tif", GREY, **FIJI, **options)
    assert_shows("a.tif", GREY)
    about = "ImageJ=1.54f\nimages=2\nchannels=2\nmode=composite\n"
    tifffile.imwrite("b.tif", np.stack([GREY, ~GREY]), description=about, metadata=None, **options)
    assert_shows("b.tif", np.dstack([GREY, ~GREY]))


@pytest.mark.parametrize("name", ["palette.png", "palette.tif", "rgb.png", "rgb.tif"])
def test_a_micrograph_with_a_coloured_data_bar_is_grey(name):
    rgb = np.dstack([GREY // 2 * 2] * 3)
    rgb[-1, :9] = 255, 0, 0
    picture = Image.fromarray(rgb)
    (picture if "rgb" in name else picture.convert("P", palette=Image.Palette.ADAPTIVE)).save(
        path := Path(name)
    )
    header = settle(path, read_header(path), lambda header: header.bands == 1)
    np.testing.assert_allclose(image(path, layers=header.layers)[:-1], rgb[:-1, :, :1], atol=0.01)


def test_a_photograph_is_not_taken_for_grey():
    Image.fromarray(RGB).save(path := Path("a.png"))
    with pytest.raises(ValueError, match="must have 1 channel, got 3"):
        open_raster(path, settle(path, read_header(path), lambda header: header.bands == 1).layers)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("YCbCr", {}),
        ("YCbCr", {"compression": "tiff_lzw"}),
        ("YCbCr", {"compression": "jpeg", "quality": 98}),
        ("CMYK", {}),
        ("LAB", {}),
    ],
)
def test_colour_models(mode, options):
    Image.fromarray(SMOOTH).convert(mode).save("a.tif", **options)
    assert_shows("a.tif", SMOOTH, 7 if mode == "LAB" else 4)


def test_subsampled_ycbcr():
    data = bytes([100] * 4 + [128, 128]) * 64
    tags = {256: 16, 257: 16, 258: 8, 259: 1, 262: 6, 273: 8, 277: 3, 278: 16, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", code, 4, 1, value) for code, value in tags.items())
    Path("a.tif").write_bytes(
        b"II*\0" + struct.pack("<I", 8 + len(data)) + data + b"\x09\0" + entries + bytes(4)
    )
    assert_shows("a.tif", np.full((16, 16, 3), 100), 1)


@pytest.mark.parametrize("bits", [1, 2, 4, 10, 12, 14])
@pytest.mark.parametrize("photometric", ["MINISBLACK", "MINISWHITE"])
def test_bit_depths(bits, photometric):
    top = (1 << bits) - 1
    levels = RANDOM.integers(top + 1, size=GREY.shape).astype(np.min_scalar_type(top))
    gdal("a.tif", levels, nbits=bits, photometric=photometric)
    assert_shows("a.tif", 255 * ((levels if photometric == "MINISBLACK" else top - levels) / top))


@pytest.mark.parametrize("bits", [2, 4])
def test_a_png_of_few_bits(bits):
    gdal("a.png", levels := GREY >> 8 - bits, nbits=bits)
    assert_shows("a.png", levels / ((1 << bits) - 1) * 255)


@pytest.mark.parametrize(
    ("pixels", "options", "name"),
    [
        (GREY, {"photometric": "cfa"}, "CFA"),
        (np.float32(RGB), {"photometric": "cielab"}, "CIELAB in float32"),
        (np.uint16(RGB), {"photometric": "ycbcr", "subsampling": (1, 1)}, "YCBCR in uint16"),
        (RGB, {"photometric": "ycbcr", "subsampling": (1, 1), "compression": "png"}, "YCBCR within PNG"),
    ],
)
def test_what_no_library_decodes_is_refused_by_name(pixels, options, name):
    tifffile.imwrite("a.tif", pixels, metadata=None, **options)
    with pytest.raises(ValueError, match=rf"a\.tif: its colour model, {name}, is not supported"):
        read_image("a.tif")


def test_an_array_whose_last_side_is_shortest_is_not_taken_for_bands():
    tifffile.imwrite(path := Path("a.tif"), np.zeros((50, 32, 24), np.uint8))
    with pytest.raises(ValueError, match="pages or bands"):
        read_image(path)
    assert settle(path, read_header(path), lambda header: header.bands == 1).shape == (50, 32, 24)
    assert settle(path, read_header(path), lambda header: header.bands == 24).shape == (50, 32)
    assert read_image(path, layers="bands").shape == (50, 32, 24)


@pytest.mark.parametrize("options", [{}, {"metadata": None}])
@pytest.mark.parametrize(
    ("sides", "kept"),
    [([32, 16, 32], 3), ([32, 16, 32, 8], 3), ([32, 32, 16, 8], 2), ([32, 24], 2), ([16, 32], 2)],
)
def test_only_small_pages_at_the_end_are_previews(sides, kept, options):
    for number, side in enumerate(sides):
        tifffile.imwrite("a.tif", np.full((side, side), number, np.uint8), append=True, **options)
    assert len(read_header(Path("a.tif")).sizes) == kept
    for page in range(kept):
        assert_shows("a.tif", np.full((sides[page],) * 2, page), page=page)


@pytest.mark.parametrize("leader", [None, "z1.ome.tif", "set.companion.ome"])
def test_an_ome_set_is_one_image(leader):
    names = [f"z{z}.ome.tif" for z in range(3)]
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{name}">urn:uuid:{z}</UUID>'
        "</TiffData>"
        for z, name in enumerate(names)
    )
    for z, name in enumerate(names):
        xml = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{z}"><Image>'
            '<Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="40" SizeY="32" SizeZ="3" SizeC="1" SizeT="1">'
            f'<Channel SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
        )
        if leader == "set.companion.ome":
            Path(leader).write_text(xml.replace(f'UUID="urn:uuid:{z}"', 'UUID="urn:uuid:9"'))
        if leader not in (None, name):
            xml = f'{xml.partition("<Image>")[0]}<BinaryOnly MetadataFile="{leader}" UUID="x"/></OME>'
        tifffile.imwrite(name, GREY // (z + 1), description=xml, metadata=None)
    assert [*filter(leads, find_files(Path()))] == [Path("z0.ome.tif")]
    for z, name in enumerate(names):
        assert read_header(Path(name)).parts == tuple(map(Path, names))
        assert_shows("z2.ome.tif", GREY // (z + 1), page=z)
    Path("z2.ome.tif").unlink()
    with pytest.raises(ValueError, match=r"z0\.ome\.tif.*z2\.ome\.tif"):
        read_image("z0.ome.tif", 0)


def test_a_slide_without_its_thumbnail_and_label():
    about = "Aperio Image Library v1\n"
    with tifffile.TiffWriter("a.svs") as file:
        file.write(RGB, tile=(16, 16), description=f"{about}40x32|MPP = 0.25", metadata=None)
        file.write(RGB[::4, ::4], description=f"{about}40x32 -> 10x8", metadata=None)
        file.write(RGB[:30], description=f"{about}label 40x30", metadata=None)
    assert_shows(*find_files(Path()), RGB)
    assert read_header(Path("a.svs")).spacing.sides == (0.25, 0.25)


def with_alpha(alpha, dtype=np.uint8):
    return np.dstack([RGB, alpha]).astype(dtype)


def external_mask(name):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        gdal(name, RGB, ~HOLE)


def no_data_beside(name):
    gdal(name, np.where(HOLE, 0, GREY))
    band = '<PAMRasterBand band="1"><NoDataValue>0</NoDataValue></PAMRasterBand>'
    Path(f"{name}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


def no_data_colour(name):
    gdal(name, np.where(HOLE[..., None], np.uint8([0, 5, 0]), RGB))
    with rasterio.open(name, "r+") as file:
        file.update_tags(NODATA_VALUES="0 5 0")


SOFT = np.where(HOLE, 0, 255 - (np.indices(HOLE.shape)[0] == 12))


@pytest.mark.parametrize(
    ("write", "bands"),
    [
        (lambda name: gdal(name, np.where(HOLE, 0, GREY), nodata=0), 1),
        (lambda name: gdal(name, np.where(HOLE, -9999.9, np.float32(GREY)), nodata=-9999.9), 1),
        (lambda name: gdal(name, np.where(HOLE, np.nan, np.float32(GREY)), compress="lerc"), 1),
        (lambda name: gdal(name, np.where(HOLE, 7, GREY | 8), nodata=7, sparse_ok=True, blockysize=4), 1),
        (lambda name: gdal(name, RGB, ~HOLE), 3),
        (lambda name: gdal(name, RGB, ~HOLE, compress="jpeg", photometric="ycbcr"), 3),
        (lambda name: gdal(name, RGB, ~HOLE, driver="COG", blocksize=128), 3),
        (lambda name: gdal(name, with_alpha(SOFT), photometric="rgb", alpha="yes"), 3),
        (lambda name: gdal(name, with_alpha(SOFT, np.uint16), photometric="rgb", alpha="yes"), 3),
        (lambda name: gdal(name, with_alpha(SOFT), compress="lerc", photometric="rgb", alpha="yes"), 3),
        (lambda name: gdal(name, with_alpha(SOFT), compress="webp", photometric="rgb", alpha="yes"), 3),
        (lambda name: gdal(name, np.dstack([GREY, np.uint8(SOFT)]), alpha="yes"), 1),
        (external_mask, 3),
        (no_data_beside, 1),
        (no_data_colour, 3),
    ],
)
def test_whatever_gdal_masks_is_missing(write, bands):
    write("a.tif")
    assert read_header(Path("a.tif")).may_lack_data
    assert read_image("a.tif").isnan().tolist() == [HOLE.tolist()] * bands
    with open_raster(Path("a.tif")) as raster:
        part = raster.read(0, (slice(9, 20), slice(3, 8))).floats()
    assert np.isnan(part[0]).tolist() == HOLE[9:20, 3:8].tolist()


def test_no_data_in_one_band():
    bands = np.float32(RGB)
    bands[HOLE, 1] = -9999
    gdal("a.tif", bands, nodata=-9999)
    assert read_image("a.tif").isnan().sum((1, 2)).tolist() == [0, HOLE.sum(), 0]


def test_each_band_may_have_its_own_no_data_value():
    gdal("a.tif", np.where(HOLE[..., None], np.uint8([1, 2, 1]), RGB | 8))
    bands = "".join(
        f'<PAMRasterBand band="{b}"><NoDataValue>{b}</NoDataValue></PAMRasterBand>' for b in "123"
    )
    Path("a.tif.aux.xml").write_text(f"<PAMDataset>{bands}</PAMDataset>")
    assert read_image("a.tif").isnan().sum((1, 2)).tolist() == [HOLE.sum(), HOLE.sum(), 0]


@pytest.mark.parametrize("infrared", [GREY, 128])
def test_infrared_that_is_marked_as_alpha_is_a_band(infrared):
    gdal("a.tif", bands := with_alpha(np.where(HOLE, 0, infrared)), photometric="rgb", alpha="yes")
    assert_shows("a.tif", bands)


@pytest.mark.parametrize(
    "name", ["rgba.png", "la.png", "rgba.tif", "rgba.webp", "p.png", "p.gif", "l.png", "rgb.png"]
)
def test_transparent_pixels_are_missing(name):
    mode, levels = name.partition(".")[0].upper(), Image.fromarray(np.where(HOLE, 0, GREY))
    picture, options = levels.convert(mode), {"transparency": (0, 0, 0) if mode == "RGB" else 0}
    if "A" in mode:
        picture.putalpha(Image.fromarray(np.uint8(SOFT)))
        options = {"lossless": True}
    picture.save(name, **options)
    assert np.isnan(image(name)).all(2).tolist() == HOLE.tolist()
    np.testing.assert_allclose(image(name)[~HOLE][:, 0], GREY[~HOLE], atol=0.01)


def test_a_link_to_itself_is_no_image():
    Image.fromarray(GREY).save("a.png")
    Path("loop.png").symlink_to("loop.png")
    assert find_files(Path()) == [Path("a.png")]


def test_plain_files_load_no_library_of_other_formats():
    Image.fromarray(GREY).save("a.png")
    tifffile.imwrite("a.tif", GREY)
    script = "import sys, torchtex; [*map(torchtex.read_image, ('a.png', 'a.tif'))]; print(*sys.modules)"
    root = str(Path(__file__).parents[2])
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {root!r}); {script}"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"rasterio", "nibabel", "zarr", "ngff_zarr"} & {*loaded}
