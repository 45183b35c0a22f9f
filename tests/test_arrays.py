import numpy as np
import pytest
import tifffile
import torch
from torch.testing import assert_close

from torchtex import read_image
from torchtex._arrays import image_tensor, label_tensor

EXACTLY = {"rtol": 0, "atol": 0, "equal_nan": True}


def pixels(dtype):
    random = np.random.default_rng(0)
    if np.issubdtype(dtype, np.integer):
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (9, 11), dtype, endpoint=True)
    return (random.random((9, 11)) * 2 - 0.5).clip(0).astype(dtype)


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "float32", "float64"]
)
def test_arrays_and_tensors_are_scaled_as_files_are(dtype, tmp_path, device):
    array = pixels(dtype)
    tifffile.imwrite(tmp_path / "image.tif", array, photometric="minisblack")
    expected = read_image(tmp_path / "image.tif")
    assert_close(image_tensor(array[None]), expected, **EXACTLY)
    assert_close(image_tensor(torch.from_numpy(array).to(device)), expected.to(device), **EXACTLY)


def test_values_by_hand():
    assert image_tensor(np.array([[0, 51, 255]], np.uint8)).tolist() == [[[0, np.float32(0.2), 1]]]
    assert image_tensor(np.array([[-32768, 32767]], np.int16)).tolist() == [[[0, 1]]]
    assert image_tensor(torch.tensor([[0, 2**62]])).tolist() == [[[0, 0.5]]]
    assert image_tensor(np.array([[7.0, -3.4e38, np.inf]])).isnan().tolist() == [[[False, True, True]]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("convert", "dtype"), [(image_tensor, "u2"), (image_tensor, "f4"), (label_tensor, "i8")]
)
def test_any_layout_in_memory(convert, dtype):
    array = pixels(dtype)
    expected = convert(array)
    frozen = np.frombuffer(array.tobytes(), dtype).reshape(array.shape)
    for same in frozen, array[::-1].copy()[::-1], array.astype(f">{dtype}"), np.asfortranarray(array):
        assert_close(convert(same), expected, **EXACTLY)


def test_masked_values_are_missing():
    array = np.ma.masked_equal(np.array([[3, 255]], np.uint8), 3)
    assert_close(image_tensor(array), torch.tensor([[[torch.nan, 1]]]), **EXACTLY)
    assert label_tensor(array).tolist() == [[-1, 255]]
    assert array.data.tolist() == [[3, 255]]


def test_a_float_tensor_is_not_copied():
    image = torch.rand(1, 3, 4, 4, requires_grad=True)
    assert image_tensor(image, axes="B, C, H, W") is image


def test_tensors_pass_through_the_compiler():
    def convert(batch, labels):
        return image_tensor(batch, "batch", "B, C, H, W", channels=3), label_tensor(labels)

    compiled = torch.compile(convert, backend="aot_eager", fullgraph=True, dynamic=True)
    for dtype in torch.uint8, torch.float32:
        given = torch.randint(255, (2, 3, 8, 9)).to(dtype), torch.randint(5, (8, 9), dtype=torch.uint8)
        assert_close(compiled(*given), convert(*given), **EXACTLY)


def test_a_narrow_image_with_the_wanted_channels_is_taken():
    assert image_tensor(np.zeros((8, 20, 3)), channels=8).shape == (8, 20, 3)


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.zeros((20, 30, 3)), {}, r"channels last; .*moveaxis\(array, -1, 0\)"),
        (torch.zeros(2, 20, 30, 1), {"axes": "B, C, H, W"}, r"movedim\(-1, 1\)"),
        (np.zeros((1, 20, 30)), {"axes": "B, C, H, W"}, r"image\[None\]"),
        (np.zeros((2, 5, 20, 30)), {"axes": "C, D, H, W", "channels": 1}, "1 channel, got 2"),
        (np.zeros((0, 5, 20, 30)), {"axes": "C, D, H, W"}, "at least one channel"),
        (np.zeros(5), {}, r"shape \(C, H, W\), got \(5,\)"),
        (np.zeros((1, 5, 5), complex), {}, "real numbers, got complex128"),
        ("brick.png", {}, "NumPy array .* got str"),
    ],
)
def test_bad_images(value, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        image_tensor(value, **options)


def test_labels_keep_their_values():
    assert label_tensor(np.array([[2**32 - 1, 0]], np.uint32)).tolist() == [[2**32 - 1, 0]]
    assert label_tensor(np.array([[2.0, -1]])).tolist() == [[2, -1]]
    assert label_tensor(torch.tensor([[True, False]])).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.array([[0.5]]), "whole numbers .* got 0.5"),
        (np.array([[np.nan]]), "whole numbers .* got nan"),
        (np.array([[2**63]], np.uint64), "below 2"),
        (torch.ones(2, 2), "must hold integers"),
        (np.zeros((4, 4, 3), int), r"shape \(H, W\)"),
    ],
)
def test_bad_labels(value, message):
    with pytest.raises((TypeError, ValueError), match=message):
        label_tensor(value)
