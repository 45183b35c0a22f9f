import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import savemat
from torch.utils.data import DataLoader

from torchtex.datasets import BSDS, ImageMaskFolder

MASK = np.array([[0, 1, 255], [1, 1, 0]], np.uint8)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def test_images_pair_with_masks_and_batch(tmp_path):
    for index, stem in enumerate(["a", "deep/b"]):
        save(tmp_path / f"images/{stem}.tif", np.full((2, 3), 255 * index, np.uint8))
        save(tmp_path / f"masks/{stem}.png", MASK)
    folders = tmp_path / "images", tmp_path / "masks"
    images, masks = next(iter(DataLoader(ImageMaskFolder(*folders, ignore=255), batch_size=2)))
    assert images[:, 0, 0, 0].tolist() == [0, 1]
    assert masks[1].tolist() == [[0, 1, -1], [1, 1, 0]]
    assert ImageMaskFolder(*folders, transforms=lambda image, mask: (image.mT, mask.T))[0][1].shape == (3, 2)

    save(tmp_path / "masks/a.png", MASK.T)
    with pytest.raises(ValueError, match=r"a\.tif is 2 x 3 .*a\.png is 3 x 2"):
        ImageMaskFolder(*folders)[0]
    save(tmp_path / "masks/c.png", MASK)
    with pytest.raises(ValueError, match=r"c\.png"):
        ImageMaskFolder(*folders)


def test_palettes_give_indices_unless_they_differ(tmp_path):
    (tmp_path / "masks").mkdir()
    for stem, greys in ("a", [0, 85, 9]), ("b", [0, 85, 7]), ("c", [0, 170]):
        save(tmp_path / f"images/{stem}.png", MASK)
        mask = Image.fromarray(MASK % 2)
        mask.putpalette(np.repeat(greys, 3).tolist())
        mask.save(tmp_path / f"masks/{stem}.png")
        masks = [mask for _, mask in ImageMaskFolder(tmp_path / "images", tmp_path / "masks")]
        assert [int(mask.max()) for mask in masks] == {"a": [1], "b": [1, 1], "c": [85, 85, 170]}[stem]


def test_a_stack_of_masks_is_refused(tmp_path):
    save(tmp_path / "images/a.png", MASK)
    (tmp_path / "masks").mkdir()
    Image.fromarray(MASK).save(tmp_path / "masks/a.tif", append_images=[Image.fromarray(MASK)], save_all=True)
    with pytest.raises(ValueError, match=r"a\.tif must have as many pages, got 1 and 2"):
        ImageMaskFolder(tmp_path / "images", tmp_path / "masks")[0]


@pytest.mark.parametrize("annotators", [1, 3])
def test_bsds_gives_a_layer_per_annotator(tmp_path, annotators):
    save(tmp_path / "images/val/7.jpg", np.zeros((2, 3, 3), np.uint8))
    people = [
        {"Segmentation": MASK.astype(np.uint16) + k, "Boundaries": MASK == 1} for k in range(annotators)
    ]
    (tmp_path / "groundTruth/val").mkdir(parents=True)
    savemat(tmp_path / "groundTruth/val/7.mat", {"groundTruth": np.array(people, object)})
    ((image, truth),) = BSDS(tmp_path, "val")
    assert image.shape == (3, 2, 3)
    assert truth.segmentations[:, 0, 2].tolist() == list(range(255, 255 + annotators))
    assert torch.equal(truth.boundaries, torch.from_numpy(MASK == 1).expand(annotators, 2, 3))
