"""Draws the manual's pictures, from noise and scikit-image's CC0 photographs: python docs/make_pictures.py"""

from pathlib import Path

import torch
from matplotlib.figure import Figure
from PIL import Image
from skimage import data

import torchtex
from torchtex.datasets import make_mosaic
from torchtex.plots.segmentation import rendered

IMAGES = Path(__file__).parent / "images"
CLASS_COLOURS = torch.tensor([[0.0, 0.45, 0.7], [0.9, 0.62, 0.0], [0.95, 0.95, 0.95]])
# Each descriptor, and the value of it that is shown. Codes have only one.
SHOWN = {
    "ring-wedge": (5, "first wedge"),
    "sorted-ring-wedge": (5, "strongest wedge"),
    "gabor": (0, "finest, 0°"),
    "even-gabor": (0, "finest, 0°"),
    "mr8": (3, "finest bar"),
    "berkeley": (1, "finest odd, 0°"),
    "laws": (5, "EE"),
    "lbp": (0, "codes"),
    "glcm": (1, "entropy"),
    "blobworld": (2, "contrast"),
    "gradients": (0, "finest, 0°"),
}


def tiles(side):
    return [torch.from_numpy(photo())[:side, :side] / 255 for photo in (data.brick, data.grass, data.gravel)]


def grid(pictures, columns, panel):
    rows = -(-len(pictures) // columns)
    figure = Figure((columns * panel[0], rows * panel[1]), layout="constrained")
    for number, (title, picture) in enumerate(pictures.items(), 1):
        axes = figure.add_subplot(rows, columns, number, xticks=[], yticks=[])
        axes.imshow(picture, cmap="gray" if number == 1 else "magma")
        axes.set_title(title, fontsize=10)
    return figure


def responses():
    """One value of each descriptor, on three textures side by side."""
    image = torch.cat(tiles(96), 1)
    pictures = {"brick, grass, gravel": image}
    for name, (index, title) in SHOWN.items():
        values = torchtex.make_descriptor(name)(image[None])
        pictures[f"{name}: {title}"] = values.view(-1, *image.shape)[index]
    return grid(pictures, 3, (3, 1.27))


def likeness():
    """What each descriptor takes to be alike: three textures, above the same three turned or dimmed."""
    brick, grass, gravel = ((tile - tile.mean()) / tile.std() * 0.15 for tile in tiles(192))
    image = 0.5 + torch.cat(
        [torch.cat([brick, grass, gravel], 1), torch.cat([brick.rot90(), grass / 3, gravel.rot90()], 1)]
    )
    pictures = {"below: turned, faded, turned": image}
    for name in SHOWN:
        pictures[name] = histograms_as_colours(torchtex.make_descriptor(name), image.clamp(0, 1)[None, None])
    return grid(pictures, 4, (2.25, 1.75))


def histograms_as_colours(descriptor, batch, textons=36):
    codes = descriptor(batch)
    if codes.is_floating_point():
        codes = torchtex.TextonDictionary(textons, codes.shape[1]).fit(codes)(codes)
    roots = torchtex.local_histogram(codes, textons, 65).sqrt()
    colours = torchtex.PCA(3, textons).fit(roots[0].flatten(1).T)(roots)[0]
    return (0.5 + colours / (2 * colours.abs().max())).movedim(0, 2)


def cuts():
    """The example of graph-cuts.md, at several weights."""
    truth = torch.zeros(1, 96, 96, dtype=torch.long)
    truth[:, :, 48:], truth[:, 20:22] = 1, 2
    noise = torch.rand(1, 3, 96, 96, generator=torch.Generator().manual_seed(0))
    costs = 2 * noise - torch.nn.functional.one_hot(truth).movedim(3, 1)
    maps = {"truth": truth, "cheapest class": costs.argmin(1)}
    maps |= {f"weight {weight}": torchtex.alpha_expansion(costs, weight) for weight in (0.1, 0.5, 2)}
    return grid({title: CLASS_COLOURS[labels[0]] for title, labels in maps.items()}, 5, (1.8, 2))


def recipes():
    """Three of the thesis's recipes on a mosaic, each with a stage more than the one before."""
    image, truth, samples = make_mosaic([tile[None] for tile in tiles(512)], layout="sectors", size=256)
    pictures = {"mosaic": image[0], "truth": CLASS_COLOURS[truth]}
    for code, title in ("L21", "nearest"), ("L23", "expansion"), ("L24", "and edge cut"):
        model = torchtex.fit_samples(samples, recipe=f"haddad-brodatz-{code}")
        pictures[f"{code}: {title}"] = CLASS_COLOURS[model(image[None])[0]]
    return grid(pictures, 5, (1.8, 2))


if __name__ == "__main__":
    for name, draw in ("graph-cuts", cuts), ("recipes", recipes):
        Image.fromarray(rendered(draw())).save(IMAGES / f"{name}.png", optimize=True)
    for draw in responses, likeness:
        Image.fromarray(rendered(draw())).save(IMAGES / f"descriptors-{draw.__name__}.jpg", quality=80)
