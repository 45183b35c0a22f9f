"""The hot primitives. Only this package knows of back ends.

A primitive `x` is up to three files: `x.py` holds the tensor reference, which is its definition, and
registers the operator; `x_cpu.py` (Numba) and `x_cuda.py` (Triton) make it fast and load on first use.
"""
