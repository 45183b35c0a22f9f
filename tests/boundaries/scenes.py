import torch
from skimage import data


def disc(size=96, radius=28):
    y, x = torch.meshgrid(*[torch.arange(size) - size // 2] * 2, indexing="ij")
    return x**2 + y**2 < radius**2


def coloured_disc():
    inside, outside = torch.tensor([[0.8, 0.3, 0.2], [0.1, 0.3, 0.6]])[..., None, None]
    return inside.where(disc(), outside)[None] + 0.02 * torch.randn(1, 3, 96, 96)


def crossed_stripes(mask):
    """Two textures that differ in direction alone."""
    y, x = torch.meshgrid(*map(torch.arange, mask.shape), indexing="ij")
    return (0.5 + 0.3 * torch.sin(1.3 * x.where(mask, y)) + 0.05 * torch.randn(mask.shape))[None, None]


def photograph():
    return torch.from_numpy(data.astronaut()[:300:3, 60:420:3]).permute(2, 0, 1)[None] / 255
