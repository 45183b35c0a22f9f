"""Images whose texture is known, as `(1, 1, size, size)`."""

import math

import torch


def coordinates(size):
    x = torch.arange(size).float() - size // 2
    return x.expand(1, 1, size, size), x[:, None].expand(1, 1, size, size)


def grating(frequency, degrees, size=97, phase=0.0):
    """Brightness varies along the direction that turns from rightwards (0°) to downwards (90°)."""
    x, y = coordinates(size)
    angle = math.radians(degrees)
    return 0.5 + 0.4 * torch.cos(
        2 * math.pi * frequency * (x * math.cos(angle) + y * math.sin(angle)) + phase
    )


def blob(sigma, size=129):
    x, y = coordinates(size)
    return torch.exp(-(x**2 + y**2) / (2 * sigma**2))


def centre(features):
    return features[0, :, features.shape[2] // 2, features.shape[3] // 2]
