import struct

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from torchtex import read_image, read_mask
from torchtex.files.pixels import open_raster

PAGES = np.random.default_rng(0).integers(4096, size=(2, 3, 37, 50), dtype=np.uint16)
GREY = np.uint8(PAGES[0, 0])
STORAGE = [
    {},
    {"byteorder": ">"},
    {"compression": "lzw", "rowsperstrip": 5, "predictor": True},
    {"compression": "zlib", "tile": (16, 32)},
    {"tile": (16, 16), "bigtiff": True},
]
BANDS = [
    lambda path, **options: tifffile.imwrite(
        path, PAGES, photometric="rgb", planarconfig="separate", **options
    ),
    lambda path, **options: tifffile.imwrite(path, np.moveaxis(PAGES, 1, 3), photometric="rgb", **options),
    lambda path, **options: tifffile.imwrite(
        path, PAGES, photometric="minisblack", metadata={"axes": "ZCYX"}, ome=True, **options
    ),
]


def spans(side):
    return st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True).map(
        lambda ends: slice(*sorted(ends))
    )


@given(
    st.sampled_from(BANDS),
    st.sampled_from(STORAGE),
    st.lists(st.tuples(st.integers(0, 1), spans(37), spans(50))),
)
def test_any_window_is_that_part_of_the_page(tmp_path_factory, write, storage, reads):
    write(path := tmp_path_factory.mktemp("tiff") / "a.tif", **storage)
    with open_raster(path) as raster:
        assert (raster.header.sizes, raster.header.bands) == (((37, 50),) * 2, 3)
        for page, *window in reads:
            np.testing.assert_array_equal(
                raster.read(page, window).pixels, np.moveaxis(PAGES[page], 0, 2)[*window]
            )


@pytest.mark.parametrize(
    "write",
    [
        lambda path: tifffile.imwrite(path, np.dstack([GREY] * 5), compression="zlib"),
        lambda path: tifffile.imwrite(path, GREY > 99, rowsperstrip=4),
        lambda path: tifffile.imwrite(path, np.dstack([GREY] * 3), compression="jpeg", tile=(16, 16)),
        lambda path: Image.fromarray(GREY).save(path, compression="jpeg", strip_size=800),
        lambda path: Image.fromarray(GREY > 99).save(path, compression="packbits"),
    ],
)
def test_windows_of_other_encodings(tmp_path, write):
    write(tmp_path / "a.tif")
    with open_raster(tmp_path / "a.tif") as raster:
        part = raster.read(0, (slice(7, 36), slice(9, 50))).pixels
    np.testing.assert_array_equal(part, np.atleast_3d(tifffile.imread(tmp_path / "a.tif"))[7:36, 9:])


@pytest.mark.parametrize("kind", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_windows_of_a_turned_image(tmp_path, kind, orientation):
    picture = Image.fromarray(GREY)
    picture.getexif()[0x0112] = orientation
    picture.save(tmp_path / f"a.{kind}", exif=picture.getexif())
    upright = np.asarray(ImageOps.exif_transpose(picture))
    with open_raster(tmp_path / f"a.{kind}") as raster:
        assert raster.header.sizes == (upright.shape,)
        np.testing.assert_array_equal(
            raster.read(0, (slice(1, 9), slice(5, 30))).pixels[..., 0], upright[1:9, 5:30]
        )


@pytest.mark.parametrize("kind", ["tif", "gif", "png"])
def test_pages_are_read_by_number(tmp_path, kind):
    first, second = (Image.fromarray(pixels) for pixels in (GREY, ~GREY))
    first.save(path := tmp_path / f"a.{kind}", save_all=True, append_images=[second])
    assert torch.equal(read_image(path, 1)[0], torch.from_numpy(~GREY) / 255)
    with pytest.raises(ValueError, match=r"page must be from 0 to 1 in .*, got 2"):
        read_image(path, 2)


def test_pages_of_several_sizes_keep_their_order_and_previews_are_no_pages(tmp_path):
    first, *others = map(Image.fromarray, (GREY, GREY[:30], ~GREY, GREY[::4, ::4]))
    first.save(tmp_path / "a.tif", save_all=True, append_images=others)
    with open_raster(tmp_path / "a.tif") as raster:
        assert raster.header.sizes == ((37, 50), (30, 50), (37, 50))
    assert read_mask(tmp_path / "a.tif", 2).tolist() == (~GREY).tolist()


def test_a_mask_page_or_a_georeferenced_alpha_band_marks_no_data(tmp_path):
    with tifffile.TiffWriter(tmp_path / "masked.tif") as writer:
        writer.write(GREY, metadata=None)
        writer.write(GREY > 9, subfiletype=4, photometric="mask", metadata=None)
    rgba = np.dstack([GREY] * 3 + [np.uint8(255) * (GREY > 9)])
    tifffile.imwrite(tmp_path / "drone.tif", rgba, extratags=[(33550, "d", 3, (1, 1, 0), True)])
    for name in "masked.tif", "drone.tif":
        assert read_image(tmp_path / name)[0].isnan().tolist() == (GREY <= 9).tolist()


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"imagej": True}, {"metadata": None}])
@pytest.mark.parametrize("share", [0.3, 0.7])
def test_a_stack_that_is_cut_short_is_refused(tmp_path, options, share):
    tifffile.imwrite(path := tmp_path / "a.tif", PAGES.reshape(6, 37, 50), **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"a\.tif: it is cut short"):
        open_raster(path)


@pytest.mark.parametrize(
    ("side", "options", "message"),
    [
        (1_000_000, {}, "1,000,000,000,000 pixels are past the limit"),
        (100_000, {}, "cut short"),
        (100_000, {"tile": (16, 16)}, "cut short"),
        (100_000, {"compression": "zlib"}, "strip of 10,000,000,000 bytes is past the limit"),
    ],
)
def test_a_header_that_claims_too_much_is_refused(tmp_path, side, options, message):
    tifffile.imwrite(path := tmp_path / "a.tif", GREY, metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name in {"ImageWidth", "ImageLength", "RowsPerStrip"} & {tag.name for tag in file.pages[0].tags}:
            file.pages[0].tags[name].overwrite(side, dtype=4)
    with pytest.raises(ValueError, match=message):
        open_raster(path)


def test_a_picture_past_the_limit_is_refused(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "a.bmp")
    data = path.read_bytes()
    path.write_bytes(data[:18] + struct.pack("<ii", 50_000, 50_000) + data[26:])
    with pytest.raises(ValueError, match="past the limit of 178,956,970 pixels; save it as a TIFF"):
        read_image(path)
