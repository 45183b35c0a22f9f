"""One table of primitives through one set of checks. `cases.py` holds the table."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch

from tests.kernels.cases import CASES

each_case = pytest.mark.parametrize("case", CASES, ids=str)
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


@each_case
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
    first, *rest = case.arguments(device)
    assert case.operator(first[:0], *rest).shape == (0, *case.operator(first, *rest).shape[1:])


@each_primitive
def test_image_does_not_depend_on_its_batch(case, device):
    first, *rest = case.arguments(device)
    alone, together = (
        case.operator(first[-1:], *rest),
        case.operator(torch.cat([first.flip(-1), first]), *rest),
    )
    rounding = 2e-6 if case.name == "filter_fft" and device.type == "cuda" else 0  # cuFFT plans by batch size
    torch.testing.assert_close(alone, together[-1:], rtol=0, atol=rounding, equal_nan=True)


@needs_triton
def test_triton_kernels_compile_for_hopper_without_spills():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.kernels.compile_for_hopper"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    in_triton = {case.name for case in CASES if case.has_triton} - {"filter_fft"}  # which is cuFFT
    assert {line.split()[1] for line in run.stdout.splitlines()[2:]} == in_triton
