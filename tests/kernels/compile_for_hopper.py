"""Compiles every launch of the table for sm_90, without a GPU, and prints each binary's size."""

from unittest.mock import Mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from tests.kernels.cases import CASES

HOPPER_SHARED_MEMORY = 227 * 1024


def main():
    driver = Mock(get_current_device=lambda: 0, get_current_target=lambda: GPUTarget("cuda", 90, 32))
    triton.runtime.driver.set_active(driver)
    run = triton.JITFunction.run

    def compile_only(kernel, *arguments, warmup, **options):
        compiled = run(kernel, *arguments, warmup=True, **options)
        assert compiled.metadata.shared <= HOPPER_SHARED_MEMORY, case
        print(case.name, case.label, len(compiled.asm["cubin"]))

    triton.JITFunction.run = compile_only
    for case in CASES:
        arguments = case.arguments("cpu")
        case.kernel("cuda")(*arguments, torch.empty_like(case.reference(*arguments)).contiguous())


if __name__ == "__main__":
    main()
