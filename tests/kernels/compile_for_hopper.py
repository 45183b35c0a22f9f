"""Compiles the Triton kernels for sm_90, without a GPU, and prints what each binary needs.

Run it as `python -m tests.kernels.compile_for_hopper [--all]`. It fails if a kernel spills registers.
"""

import argparse
import re
import subprocess
import sys
from itertools import product
from tempfile import NamedTemporaryFile
from unittest.mock import Mock, patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from tests.kernels.cases import CASES, network

HOPPER_SHARED_MEMORY = 227 * 1024
# Triton compiles apart for sides that are multiples of 16, and some tiles follow the number of pixels.
SHAPES = (1, 63, 65), (64, 512, 512), (1, 4095, 4097)
TEXTONS, CLASSES, WINDOWS = (16, 32, 64, 128, 256, 512), (2, 32), (5, 25, 101)


def floats(*shape):
    return torch.empty(shape, device="meta")


def planes(shape, depth):
    return floats(shape[0], depth, *shape[1:])


def gaussians(shape, depth, classes):
    return (
        planes(shape, depth),
        floats(classes, 6, depth),
        floats(classes, 6, depth, depth),
        floats(classes, 6),
    )


# For each primitive: the values of its parameters, and its arguments for a shape and one choice of those.
LAUNCHES = [
    ("borrow_missing", {}, lambda shape: (floats(*shape),)),
    (
        "nearest_centre",
        {"textons": TEXTONS, "depth": (3, 10, 49)},
        lambda shape, textons, depth: (planes(shape, depth), floats(textons, depth)),
    ),
    ("gaussian_score", {"depth": (3, 25, 36, 64, 88, 128), "classes": CLASSES}, gaussians),
    (
        "window_mean",
        {"window": (5, 15, 25, 101), "transposed": (False, True)},
        lambda shape, window, transposed: (planes(shape, 9), window, transposed),
    ),
    (
        "window_histogram",
        {"textons": TEXTONS, "window": WINDOWS},
        lambda shape, textons, window: (floats(*shape).long(), textons, window),
    ),
    (
        "window_score",
        {"textons": TEXTONS, "window": WINDOWS, "classes": CLASSES},
        lambda shape, textons, window, classes: (
            floats(*shape).long(),
            floats(classes, 1, textons),
            window,
            None,
        ),
    ),
    (
        "window_score",
        {"embedded": TEXTONS, "window": WINDOWS},
        lambda shape, bins, window: (floats(*shape).long(), floats(5, 1, bins), window, floats(bins, bins)),
    ),
    (
        "half_disc_chi2",
        {"textons": TEXTONS, "radius": (2, 10, 50), "orientations": (8, 16)},
        lambda shape, *options: (floats(*shape).long(), *options),
    ),
    (
        "filter_direct",
        {"filters": (1, 4, 10, 48), "side": WINDOWS},
        lambda shape, filters, side: (floats(*shape), floats(filters, side, side)),
    ),
    (
        "filter_separable",
        {"side": (5, 13, 101)},
        lambda shape, side: (floats(*shape), floats(5, side), floats(5, side)),
    ),
    *[
        (name, {"group": (1, 2, 6)}, lambda shape, group: (floats(*shape), floats(12, 25, 25), group, 2))
        for name in ("filter_fft", "filter_half")
    ],
    (
        "perceptron",
        {"units": ((96, 5), (256, 32), (48, 24, 5))},
        lambda shape, units: network(*shape, (4, 17, 37), units, floats),
    ),
    ("halve_maps", {}, lambda shape: (planes(shape, 3),)),
    (
        "affine_softmax",
        {"textons": (8, 32, 1024), "depth": (10, 30)},
        lambda shape, textons, depth: (
            planes(shape, depth).flatten(2),
            floats(depth),
            floats(textons, depth),
            floats(textons),
        ),
    ),
    ("pixel_products", {}, lambda shape: (planes(shape, 32).flatten(2), planes(shape, 10).flatten(2))),
    (
        "filter_energy",
        {"window": (15,)},
        lambda shape, window: (floats(*shape), floats(14, 5), floats(14, 5), window),
    ),
    (
        "lbp_codes",
        {"points": (8, 16, 24), "method": ("uniform", "ror", "nri_uniform")},
        lambda shape, points, method: (floats(*shape), points, points / 8, method, False),
    ),
    (
        "glcm_statistics",
        {"window": WINDOWS, "levels": (8, 64), "statistics": (10, 17)},
        lambda shape, window, levels, statistics: (
            floats(*shape).int(),
            window,
            levels,
            [0, 1, 1, 1, 1, 0, 1, -1],
            [*range(statistics)],
            torch.float32,
        ),
    ),
]


def choices(axes, everything):
    """Every combination of the values; or as few as use each value, the largest of all together."""
    if everything:
        return product(*axes)
    count = max(map(len, axes))
    return [[values[(turn - count) % len(values)] for values in axes] for turn in range(count)]


def resources(compiled):
    """Registers a thread, bytes a thread spilled to local memory, and bytes of shared memory."""
    with NamedTemporaryFile() as binary:
        binary.write(compiled.asm["cubin"])
        binary.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", binary.name]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    return int(usage["REG"]), int(usage["STACK"]) + int(usage["LOCAL"]), compiled.metadata.shared


def compile_launches(name, arguments):
    """The binaries that a primitive would launch."""
    case, binaries, run = next(case for case in CASES if case.name == name), {}, triton.JITFunction.run

    def compile_only(kernel, *arguments, warmup, **options):
        compiled = run(kernel, *arguments, warmup=True, **options)
        binaries[compiled.hash] = compiled

    with patch.object(triton.JITFunction, "run", compile_only):
        assert case.kernel("cuda")(*arguments, case.operator(*arguments)) is not NotImplemented
    return binaries.values()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="every combination of parameters, not a sample")
    parser.add_argument("--only", nargs="+", metavar="PRIMITIVE")
    options = parser.parse_args()
    driver = Mock(get_current_device=lambda: 0, get_current_target=lambda: GPUTarget("cuda", 90, 32))
    triton.runtime.driver.set_active(driver)
    print(
        "| primitive | kernel | parameters | registers | spilled bytes | shared bytes |\n" + "|---" * 6 + "|"
    )
    faults = 0
    for name, parameters, make in LAUNCHES:
        if options.only and name not in options.only:
            continue
        for shape, *values in choices([SHAPES, *parameters.values()], options.all):
            label = ", ".join(f"{key} {value}" for key, value in zip(parameters, values, strict=True))
            for compiled in compile_launches(name, make(shape, *values)):
                registers, spilled, shared = resources(compiled)
                faults += spilled > 0 or shared > HOPPER_SHARED_MEMORY
                print(
                    f"| {name} | {compiled.name} | {shape}, {label} | {registers} | {spilled} | {shared} |",
                    flush=True,
                )
    sys.exit(f"{faults} kernels spill or need too much shared memory" if faults else 0)


if __name__ == "__main__":
    main()
