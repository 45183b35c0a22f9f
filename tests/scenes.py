"""Small images whose right labels are known."""

import skimage.data
import torch

import torchtex


def photographs():
    return [
        torch.from_numpy(getattr(skimage.data, name)())[None] / 255 for name in ("brick", "grass", "gravel")
    ]


def mosaic(seed=0):
    return torchtex.datasets.make_mosaic(photographs(), size=192, sample_size=128, equalise=True, seed=seed)


def disc(height=96, width=96):
    y, x = torch.meshgrid(torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij")
    return (y.hypot(x) < 0.6).long()


def grain(mask):
    """Noise that is drawn out along the rows where `mask` is 0, and along the columns elsewhere."""
    noise = torch.rand(1, *mask.shape)
    along_rows, along_columns = (sum(noise.roll(shift, axis) for shift in range(4)) / 4 for axis in (2, 1))
    return along_rows.where(mask == 0, along_columns)


def right(model, image, truth):
    return (model(image[None])[0].cpu() == truth).float().mean().item()
