import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from torch.testing import assert_close

from torchtex import read_image, read_mask
from torchtex.files.labels import label_pixels, unlabelled_value
from torchtex.files.results import write_png

imagecodecs = pytest.importorskip("imagecodecs")
RANDOM = np.random.default_rng(0)
GREY, RGB = (RANDOM.integers(256, size=(6, 7, bands), dtype=np.uint8) for bands in (1, 3))
DEEP, DEEP_RGB, BANDS = (RANDOM.integers(4096, size=(6, 7, bands), dtype=np.uint16) for bands in (1, 3, 5))


def pillow(pixels, mode=None, **options):
    return lambda path: Image.fromarray(pixels.squeeze()).convert(mode).save(path, **options)


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels.squeeze(), **options)


def png(pixels):
    return lambda path: path.write_bytes(imagecodecs.png_encode(pixels))


@pytest.mark.parametrize(
    ("name", "write", "expected"),
    [
        *((f"grey.{kind}", pillow(GREY), GREY / 255) for kind in ("png", "BMP", "gif", "pgm", "tif")),
        *((f"deep.{kind}", pillow(DEEP), DEEP / 65535) for kind in ("png", "pgm", "tif")),
        ("bits.png", pillow(GREY > 99), GREY > 99),
        ("bits.tif", pillow(GREY > 99), GREY > 99),
        ("palette.png", pillow(GREY, "P"), GREY / 255),
        ("palette.tif", pillow(GREY, "P"), GREY / 255),
        ("grey-alpha.png", pillow(GREY, "LA"), GREY / 255),
        ("deep-grey-alpha.png", png(np.dstack([DEEP, DEEP])), DEEP / 65535),
        ("colour.webp", pillow(RGB, lossless=True), RGB / 255),
        ("alpha.png", pillow(RGB, "RGBA"), RGB / 255),
        ("alpha.tif", pillow(RGB, "RGBA"), RGB / 255),
        ("cmyk.tif", pillow(RGB, "CMYK"), RGB / 255),
        ("infrared.tif", tiff(np.dstack([RGB, GREY]), photometric="rgb"), np.dstack([RGB, GREY]) / 255),
        ("deep-colour.png", png(DEEP_RGB), DEEP_RGB / 65535),
        (
            "deep.ppm",
            lambda path: path.write_bytes(b"P6 7 6 65535 " + DEEP_RGB.astype(">u2").tobytes()),
            DEEP_RGB / 65535,
        ),
        ("lzw.tif", tiff(DEEP, compression="lzw", byteorder=">"), DEEP / 65535),
        ("white-is-zero.tif", tiff(~GREY, photometric="miniswhite"), GREY / 255),
        ("float.tif", tiff(DEEP - 9.5), DEEP - 9.5),
        ("bands-last.tif", tiff(BANDS, photometric="minisblack", planarconfig="contig"), BANDS / 65535),
        ("bands-first.tif", tiff(BANDS.transpose(2, 0, 1), planarconfig="separate"), BANDS / 65535),
        ("plain-bands-first.tif", tiff(BANDS.transpose(2, 0, 1)), BANDS / 65535),
        ("plain-bands-last.tif", tiff(BANDS), BANDS / 65535),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_images_as_people_save_them(tmp_path, name, write, expected):
    write(tmp_path / name)
    assert_close(read_image(tmp_path / name), torch.from_numpy(expected).float().movedim(2, 0))


@pytest.mark.parametrize("kind", ["jpg", "png", "tif", "webp"])
def test_a_rotated_photograph_lines_up_with_a_mask_drawn_on_it(tmp_path, kind):
    upright = np.zeros((16, 32), np.uint8)
    upright[:8, :8] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / f"a.{kind}", exif=exif)
    assert torch.equal(read_image(tmp_path / f"a.{kind}")[0] > 0.5, torch.from_numpy(upright > 0))


@pytest.mark.parametrize("kind", ["png", "tif", "bmp"])
def test_a_palette_mask_gives_its_indices(tmp_path, kind):
    picture = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    picture.putpalette([9, 9, 9, 255, 0, 0, 0, 0, 255])
    picture.save(tmp_path / f"a.{kind}")
    assert read_mask(tmp_path / f"a.{kind}").tolist() == [[0, 1, 2]]


def test_strokes_on_a_clear_layer(tmp_path):
    Image.fromarray(np.array([[[1, 2, 3, 255], [255, 255, 255, 0]]], np.uint8)).save(tmp_path / "a.png")
    assert read_mask(tmp_path / "a.png").tolist() == [[0x010203, 0]]


def test_black_strokes_on_a_clear_layer_are_not_lost(tmp_path):
    Image.fromarray(np.array([[[0, 0, 0, 255], [0, 0, 0, 0]]], np.uint8)).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match=r"a\.png.*black strokes"):
        read_mask(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("values", "colour", "unlabelled"),
    [
        ([0, 255], False, 254),
        ([1, 300], False, 65535),
        ([0, 255], True, 0xFFFFFF),
        (range(256), False, 65535),
    ],
)
def test_label_maps_read_back(tmp_path, values, colour, unlabelled):
    assert unlabelled_value(values, colour) == unlabelled
    write_png(tmp_path / "a.png", label_pixels(values, unlabelled)[None])
    assert read_mask(tmp_path / "a.png").tolist() == [[unlabelled, *values]]


@pytest.mark.parametrize(
    ("read", "name", "write", "message"),
    [
        (read_image, "a.png", lambda path: path.write_bytes(b"\x89PNG"), "cannot read .*a.png"),
        (read_image, "a.tif", lambda path: path.write_bytes(b""), "cannot read .*a.tif"),
        (read_image, "a.txt", Path.touch, "a.txt is not a known kind of image"),
        (read_image, "a.tif", tiff(BANDS.T, imagej=True, metadata={"axes": "ZYX"}), "a.tif: it is a stack"),
        (read_mask, "a.tif", tiff(GREY / 2), "a.tif is not a mask: .* not whole numbers"),
    ],
)
def test_refuses(tmp_path, read, name, write, message):
    write(tmp_path / name)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_wide_integers_keep_their_small_values(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", GREY[..., 0].astype(dtype))
    assert_close(
        read_image(tmp_path / "a.tif")[0] * float(np.iinfo(dtype).max), torch.from_numpy(GREY[..., 0]).float()
    )


def test_no_data_is_nan(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.int16([[-9999, 5]]), extratags=[(42113, "s", 0, "-9999", True)])
    tifffile.imwrite(tmp_path / "b.tif", np.float32([[-3.4e38, 5]]))
    for name in "a.tif", "b.tif":
        assert read_image(tmp_path / name).isnan().tolist() == [[[True, False]]]


def test_appended_pages_are_a_stack(tmp_path):
    for _ in range(2):
        tifffile.imwrite(tmp_path / "a.tif", GREY[..., 0], append=True)
    with pytest.raises(ValueError, match="it is a stack of 2 pages"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("name", [b"eXIf", b"tEXt"])
def test_exif_after_the_pixels_of_a_png(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    pillow(np.rot90(GREY))(path := tmp_path / "a.png")
    as_text = b"Raw profile type exif\0\nexif\n0\n" + exif.tobytes().hex().encode()
    body = name + (exif.tobytes()[6:] if name == b"eXIf" else as_text)
    data, chunk = path.read_bytes(), (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
    path.write_bytes(data[:-12] + chunk + data[-12:])
    assert_close(read_image(path)[0], torch.from_numpy(GREY[..., 0]) / 255)


def test_lossy_webp_keeps_grey_grey_and_lossless_keeps_the_faintest_colour(tmp_path):
    ramp = np.arange(256, dtype=np.uint8)[None].repeat(16, 0)
    pillow(ramp, quality=95)(tmp_path / "grey.webp")
    red, green, blue = read_image(tmp_path / "grey.webp")
    assert_close([red, blue], [green, green], rtol=0, atol=0)
    assert_close(green, torch.from_numpy(ramp) / 255, rtol=0, atol=0.01)
    pillow(np.full((8, 8, 3), (200, 0, 0), np.uint8))(tmp_path / "red.webp")
    assert read_image(tmp_path / "red.webp")[:, 0, 0].tolist() == pytest.approx([0.78, 0, 0], abs=0.02)
    pillow(np.uint8([[[1, 0, 0], [0, 0, 1]]] * 2), lossless=True)(tmp_path / "mask.webp")
    assert read_mask(tmp_path / "mask.webp")[0].tolist() == [0x010000, 1]


@pytest.mark.parametrize(("text", "missing"), [("-9999", []), ("255.0", [255]), ("nan", [])])
def test_an_odd_no_data_value_is_not_taken_for_zero(tmp_path, text, missing):
    pixels = np.uint8([[0, 5, 255]])
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, text, True)])
    assert pixels[read_image(tmp_path / "a.tif")[0].isnan().numpy()].tolist() == missing
