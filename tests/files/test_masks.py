"""The same picture gives the same labels, however each file was saved."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.scenes import disc
from torchtex import read_mask
from torchtex.datasets import ImageMaskFolder
from torchtex.files.masks import read_masks

FULL = np.uint8([[0, 100, 200]]).repeat(4, 0).repeat(4, 1)
PART = np.where(FULL == 100, 0, FULL)


def labels(folder, *pictures):
    for name, picture in pictures:
        picture.save(folder / name)
    masks, colours, _ = read_masks([folder / name for name, _ in pictures])
    return [mask.unique().tolist() for mask in masks], colours


def grey(pixels, mode="L"):
    return Image.fromarray(pixels).convert(mode)


def adaptive(pixels):
    return grey(pixels, "RGB").convert("P", palette=Image.Palette.ADAPTIVE)


def indexed(pixels):
    picture = Image.fromarray(pixels // 100)
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    return picture


@pytest.mark.parametrize(
    "pictures",
    [
        [("a.png", grey(FULL)), ("b.png", grey(PART, "RGB"))],
        [("a.gif", grey(FULL)), ("b.gif", grey(PART))],
        [("a.png", grey(FULL)), ("b.gif", grey(PART))],
        [("a.png", adaptive(FULL)), ("b.png", adaptive(PART))],
        [("a.png", grey(FULL, "RGBA")), ("b.png", adaptive(PART))],
    ],
)
def test_greys(tmp_path, pictures):
    assert labels(tmp_path, *pictures) == ([[0, 100, 200], [0, 200]], False)


def test_a_shared_palette_gives_indices_unless_the_others_are_colours(tmp_path):
    first, indices = ("a.png", indexed(FULL)), ([[0, 1, 2], [0, 2]], False)
    assert labels(tmp_path, first, ("b.png", indexed(PART))) == indices
    assert labels(tmp_path, first, ("b.png", grey(PART // 100))) == indices
    colours = [[0, 0x00FF00, 0xFF0000], [0, 0x00FF00]]
    assert labels(tmp_path, first, ("b.png", indexed(PART).convert("RGB"))) == (colours, True)


@pytest.mark.parametrize("white", [1, 255])
def test_one_bit_follows_the_other_files(tmp_path, white):
    pictures = ("a.png", Image.fromarray(PART > 0)), ("b.png", grey(np.uint8(PART > 0) * white))
    assert labels(tmp_path, *pictures) == ([[0, white]] * 2, False)


def test_blended_borders_are_refused_but_thin_scribbles_are_not(tmp_path):
    with pytest.raises(ValueError, match=r"a\.png looks anti-aliased"):
        labels(tmp_path, ("a.png", grey(np.uint8(255 * disc())).reduce(2)))
    strokes = np.zeros((64, 64), np.uint8)
    strokes[4:60:4, 5:50] = np.arange(1, 15)[:, None]
    assert labels(tmp_path, ("a.png", grey(strokes))) == ([list(range(15))], False)


def test_a_clear_tiff_layer(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint8([[[1, 2, 3, 255], [9, 9, 9, 0]]]), photometric="rgb")
    assert read_mask(tmp_path / "a.tif").tolist() == [[0x010203, 0]]


@pytest.mark.parametrize(
    ("name", "options"), [("a.jpg", {}), ("a.webp", {}), ("a.tif", {"compression": "jpeg"})]
)
def test_lossy_masks_are_refused_even_with_few_values(tmp_path, name, options):
    grey(np.uint8(disc())).save(tmp_path / name, **options)
    with pytest.raises(ValueError, match=rf"{name} is a \w+, whose lossy compression"):
        read_masks([tmp_path / name])


def test_an_accent_pairs_however_it_is_spelt_and_a_mask_of_one_layer_is_no_stack(tmp_path):
    for name, layers in ("images/\u00e9.tif", np.stack([FULL] * 2)), ("masks/e\u0301.tif", FULL[None]):
        (tmp_path / name).parent.mkdir()
        tifffile.imwrite(tmp_path / name, layers)
    ((image, mask),) = ImageMaskFolder(tmp_path / "images", tmp_path / "masks")
    assert (image.shape, mask.tolist()) == ((2, *FULL.shape), FULL.tolist())


@pytest.mark.parametrize("content", [b"P5 3 1 2 \0\1\2", b"P2 3 1 7 0 1 2", b"P5 3 1 300 \0\0\0\1\0\2"])
def test_a_pgm_gives_its_values_whatever_maximum_it_states(tmp_path, content):
    (tmp_path / "a.pgm").write_bytes(content)
    assert read_mask(tmp_path / "a.pgm").tolist() == [[0, 1, 2]]
