"""One table of primitives through one set of checks. `cases.py` holds the table."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from torch.utils._pytree import tree_map

from tests.kernels.cases import CASES

each_primitive = pytest.mark.parametrize("case", {case.name: case for case in CASES}.values(), ids=str)
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")


def check_kernel(case, backend, device):
    arguments = case.arguments(device)
    expected = case.reference(*case.arguments("cpu"))
    result = torch.full_like(expected, torch.nan if expected.is_floating_point() else -7, device=device)
    result = result.contiguous()
    assert case.kernel(backend)(*arguments, result) is not NotImplemented
    torch.testing.assert_close(result.cpu(), expected, rtol=1e-5, atol=case.tolerance, equal_nan=True)
    for used, fresh in zip(arguments, case.arguments(device), strict=True):
        if isinstance(used, torch.Tensor):
            torch.testing.assert_close(used, fresh, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("case", [case for case in CASES if case.has_kernel("cpu")], ids=str)
def test_numba_kernel_matches_reference(case):
    check_kernel(case, "cpu", "cpu")


@needs_triton
@pytest.mark.parametrize("case", [case for case in CASES if case.has_triton], ids=str)
def test_triton_kernel_matches_reference(case):
    check_kernel(case, "cuda", "cuda" if torch.cuda.is_available() else "cpu")


@each_primitive
def test_operator_is_registered_soundly(case, device):
    torch.library.opcheck(case.operator, case.arguments(device))


@each_primitive
def test_empty_batch(case, device):
    arguments = case.arguments(device)
    assert case.operator(*rebatched(case, arguments, lambda x: x[:0])).shape == (
        0,
        *case.operator(*arguments).shape[1:],
    )


@each_primitive
def test_image_does_not_depend_on_its_batch(case, device):
    arguments = case.arguments(device)
    alone = case.operator(*rebatched(case, arguments, lambda x: x[-1:]))
    together = case.operator(*rebatched(case, arguments, lambda x: torch.cat([x.flip(-1), x])))
    # cuFFT, cuDNN and sums plan by the batch's size.
    planned = case.name in ("filter_fft", "filter_half", "pixel_products") and device.type == "cuda"
    torch.testing.assert_close(alone, together[-1:], rtol=0, atol=planned * case.tolerance, equal_nan=True)


def rebatched(case, arguments, change):
    batched = 2 if case.name in ("pixel_products", "perceptron") else 1
    return *tree_map(change, arguments[:batched]), *arguments[batched:]


@needs_triton
def test_triton_kernels_compile_for_hopper_without_spills():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.kernels.compile_for_hopper"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    in_triton = {case.name for case in CASES if case.has_triton}
    assert {line.split()[1] for line in run.stdout.splitlines()[2:]} == in_triton
