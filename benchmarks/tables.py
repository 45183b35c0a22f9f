"""Tables of texture beside scikit-image, mahotas and mirp: agreement, classification, speed and growth."""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import mahotas
import mirp
import numpy as np
import skimage.data
from PIL import Image
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import record, timed
from benchmarks.speed.memory import weighed
from torchtex import TextureFeatures, texture_table

LEVELS, STEP = 32, 8  # of 8-bit values to a level
IN_SCIKIT_IMAGE = "ASM", "contrast", "dissimilarity", "homogeneity", "correlation", "variance", "entropy"
IN_MAHOTAS = (
    *("asm", "contrast", "correlation", "variance", "homogeneity", "sum_average", "sum_variance"),
    *("sum_entropy", "entropy", "difference_variance", "difference_entropy", "imc1", "imc2"),
)
IN_MIRP = (  # in the order of the table's columns
    *("energy", "contrast", "dissimilarity", "inv_diff_mom", "corr", "joint_var", "joint_entr", "sum_avg"),
    *("sum_var", "sum_entr", "diff_var", "diff_entr", "info_corr1", "info_corr2"),
)
OJALAS_CIRCLES = (8, 1), (16, 2), (24, 3)
CROP, TRAINING_CROPS, TEST_CROPS, DRAWS = 64, 8, 50, 5

glcm_table = partial(texture_table, features="glcm")


def photograph(side: int) -> np.ndarray:
    textures = np.hstack([skimage.data.brick(), skimage.data.grass(), skimage.data.gravel()])
    return np.pad(textures, (0, side), "symmetric")[:side, :side].copy()


def cells(side: int, count: int) -> np.ndarray:
    """A Voronoi mosaic."""
    seeds = np.zeros((side, side), np.int32)
    seeds.flat[np.random.default_rng(0).choice(seeds.size, count, replace=False)] = np.arange(1, count + 1)
    return seeds[
        tuple(ndimage.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True))
    ]


def crops(image: np.ndarray, count: int, random: np.random.Generator) -> list[np.ndarray]:
    corners = random.integers(np.subtract(image.shape, CROP - 1), size=(count, 2))
    return [image[y : y + CROP, x : x + CROP].copy() for y, x in corners]


def volume() -> tuple[np.ndarray, np.ndarray]:
    """64³ voxels of smooth noise, and a ball within them."""
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 64, 64)), 1)
    voxels = (128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8)
    return voxels, ((np.indices(voxels.shape) - 31.5) ** 2).sum(0) < 32**2


def by_scikit_image(image: np.ndarray, inside: np.ndarray | None = None) -> list[float]:
    grey = image // STEP if inside is None else np.where(inside, image // STEP, LEVELS)
    matrix = graycomatrix(grey, [1], np.arange(4) * np.pi / 4, LEVELS + 1, symmetric=True)[:-1, :-1]
    return [graycoprops(matrix, name).mean() for name in IN_SCIKIT_IMAGE]


def by_mahotas(image: np.ndarray, inside: np.ndarray | None = None) -> np.ndarray:
    grey = image // STEP if inside is None else (image // STEP + 1) * inside
    options = {"ignore_zeros": inside is not None, "return_mean": True, "use_x_minus_y_variance": True}
    return mahotas.features.haralick(grey, **options)


def by_mirp(voxels: np.ndarray, inside: np.ndarray) -> list[float]:
    (table,) = mirp.extract_features(
        image=voxels // STEP + 1.0,
        mask=inside,
        base_feature_families="glcm",
        base_discretisation_method="none",
        glcm_spatial_method="3d_average",
    )
    return [table[f"cm_{name}_d1_3d_avg"].item() for name in IN_MIRP]


def lbp_and_haralick(image: np.ndarray, inside: np.ndarray | None = None) -> np.ndarray:
    """The usual recipe. It has 67 of the default table's columns."""
    columns = [by_mahotas(image, inside)]
    for points, radius in OJALAS_CIRCLES:
        codes = local_binary_pattern(image, points, radius, "uniform").astype(int)
        codes = codes[radius:-radius, radius:-radius].ravel() if inside is None else codes[inside]
        columns.append(np.bincount(codes, minlength=points + 2) / codes.size)
    return np.concatenate(columns)


def region_by_region(measure: Callable, image: np.ndarray, labels: np.ndarray) -> list:
    boxes = enumerate(ndimage.find_objects(labels), 1)
    return [measure(image[box], labels[box] == label) for label, box in boxes]


def image_by_image(measure: Callable, images: list[np.ndarray]) -> list:
    return [measure(image) for image in images]


def agreement(_: Path) -> list[dict]:
    image, labels, (voxels, ball) = photograph(1024), cells(1024, 200), volume()
    table = glcm_table(image, labels)
    theirs = [np.array(region_by_region(peer, image, labels)).T for peer in (by_scikit_image, by_mahotas)]
    theirs[0][IN_SCIKIT_IMAGE.index("entropy")] /= np.log(2)
    theirs[1][IN_MAHOTAS.index("sum_average")] -= 2  # level 0 was given up to mark the outside
    comparisons = {
        "scikit-image": ([table[f"glcm_{name.lower()}"] for name in IN_SCIKIT_IMAGE], theirs[0]),
        "mahotas": ([table[f"glcm_{name}"] for name in IN_MAHOTAS], theirs[1]),
        "mirp": (np.concatenate([*glcm_table(voxels, ball).values()])[1:], by_mirp(voxels, ball)),
    }
    return [
        {
            "Peer": peer,
            "Statistics": len(ours),
            "Largest difference": f"{abs(np.subtract(ours, other)).max():.0e}",
        }
        for peer, (ours, other) in comparisons.items()
    ]


def classification(data: Path) -> list[dict]:
    """Training crops come from the left half of each plate, and test crops from the right."""
    plates = [np.array(Image.open(path).convert("L")) for path in sorted(data.glob("brodatz/*.gif"))]
    random, (lefts, rights) = np.random.default_rng(0), zip(*(np.hsplit(p, 2) for p in plates), strict=True)
    draws = [[crop for half in lefts for crop in crops(half, TRAINING_CROPS, random)] for _ in range(DRAWS)]
    test = [crop for half in rights for crop in crops(half, TEST_CROPS, random)]
    taught, truth = (np.repeat(range(len(plates)), count) for count in (TRAINING_CROPS, TEST_CROPS))
    contenders = {
        "torchtex, the default table": TextureFeatures().fit_transform,
        'torchtex, `("glcm", "lbp")`': TextureFeatures(("glcm", "lbp")).fit_transform,
        "scikit-image's LBP and mahotas's Haralick": partial(image_by_image, lbp_and_haralick),
    }
    rows = []
    for name, describe in contenders.items():
        classifier, vectors = (
            make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
            describe(test),
        )
        errors = [100 * (1 - classifier.fit(describe(draw), taught).score(vectors, truth)) for draw in draws]
        spread = {"Best draw": min(errors), "Worst draw": max(errors)}
        rows.append({"Features": name, "Columns": len(vectors[0]), "Error %": np.mean(errors), **spread})
    return rows


def least_ms(work: Callable[[], object], seconds: float = 1) -> float:
    """The quickest of the calls that fill `seconds`."""
    times: list[float] = []
    while sum(times) < seconds:
        times.append(timed(work)[1])
    return 1000 * min(times)


def speed(_: Path) -> list[dict]:
    image, labels, (voxels, ball) = photograph(2048), cells(2048, 2000), volume()
    small, one = crops(image, 10_000, np.random.default_rng(0)), image[:200, -200:].copy()
    works = {
        "2,000 regions of 2048²": ((image, labels), region_by_region),
        "10,000 images of 64²": ((small,), image_by_image),
        "One image of 200²": ((one,), lambda peer, image: peer(image)),
    }
    tables = {
        "`glcm`": (glcm_table, {"scikit-image": by_scikit_image, "mahotas": by_mahotas}),
        "default": (texture_table, {"the two together": lbp_and_haralick}),
    }
    races = [
        (
            work,
            columns,
            partial(ours, *inputs),
            {name: partial(loop, peer, *inputs) for name, peer in peers.items()},
        )
        for columns, (ours, peers) in tables.items()
        for work, (inputs, loop) in works.items()
    ]
    in_depth = partial(glcm_table, voxels, ball), {"mirp": partial(by_mirp, voxels, ball)}
    rows = []
    for work, columns, ours, peers in [*races, ("A ball in 64³ voxels", "`glcm`", *in_depth)]:
        ours()  # which compiles
        ms, (peer_ms, peer) = least_ms(ours), min((least_ms(call), name) for name, call in peers.items())
        times = {"ms": ms, "Fastest peer": peer, "Its ms": peer_ms, "Times as fast": peer_ms / ms}
        rows.append({"Work": work, "Columns": columns, **times})
    return rows


def growth(_: Path) -> list[dict]:
    rows = []
    for side, count in (648, 1_000), (2048, 10_000), (6476, 100_000), (2048, 100_000):
        work = partial(texture_table, photograph(side), cells(side, count))
        ms, megabytes = least_ms(work, 2), weighed(work, "cpu")[2]
        rows.append({"Pixels": f"{side}²", "Regions": f"{count:,}", "ms": ms, "Peak MB": megabytes})
    return rows


if __name__ == "__main__":
    parts = {part.__name__: part for part in (agreement, classification, speed, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds brodatz")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    logging.disable(logging.INFO)  # mirp reports each step
    for name in arguments.only:
        record(f"tables-{name}", parts[name](arguments.data))
