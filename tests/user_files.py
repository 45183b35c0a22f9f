"""Stand-ins for the files that the docs' examples name, made from scikit-image's CC0 photographs."""

import numpy as np
import skimage.data
import skimage.io
import tifffile
import torch
from scipy.io import savemat
from skimage.segmentation import find_boundaries

from torchtex import fit_samples, read_image
from torchtex.datasets import make_mosaic

SIDE = 96
# Folders that hold the same two mosaics, or their labels.
IMAGES = "micrographs", "new", "scans", "photos", "holiday"
LABELS = "masks", "results", "truth"


def write_user_files(root):
    def save(name, pixels):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".mat"):
            savemat(root / name, pixels)
        else:
            skimage.io.imsave(root / name, np.asarray(pixels, np.uint8), check_contrast=False)

    photos = {name: getattr(skimage.data, name)() for name in ("brick", "grass", "gravel")}
    for name, photo in photos.items():
        save(f"textures/{name}.png", photo[:SIDE, :SIDE])
        for index, tile in enumerate([*np.split(photo[:SIDE, : 5 * SIDE], 5, 1), photo[-SIDE:, :SIDE]]):
            save(f"album/{name}{index}.png", tile)
            save(f"by_class/{name}/{index}.png", tile)

    for seed, stem in enumerate("ab"):
        textures = [torch.from_numpy(photo)[None].float() for photo in photos.values()]
        image, truth, _ = make_mosaic(textures, size=SIDE, seed=seed)
        for folder in IMAGES:
            save(f"{folder}/{stem}.png", image[0].numpy())
        for folder in LABELS:
            save(f"{folder}/{stem}.png", truth.numpy())
        edges = find_boundaries(truth.numpy(), mode="inner")
        save(f"edges/{stem}.png", 200 * edges)
        save(f"ucm2/{stem}.mat", {"ucm2": 0.8 * np.pad(find_boundaries(truth.numpy(), mode="subpixel"), 1)})
        annotator = {"Segmentation": truth.numpy().astype(np.uint16) + 1, "Boundaries": edges}
        save(f"BSDS500/data/groundTruth/test/{stem}.mat", {"groundTruth": np.array([annotator], object)})
    for folder, page in ("stacks", image[0]), ("stack_masks", truth):
        (root / folder).mkdir()
        voxel = {"axes": "ZYX", "spacing": 2, "unit": "um"}
        tifffile.imwrite(root / folder / "a.tif", np.uint8([page.numpy()] * 5), imagej=True, metadata=voxel)
    save("extra.tif", image[0].numpy())
    fit_samples(read_image(root / f"textures/{name}.png") for name in photos).save(root / "model.safetensors")
