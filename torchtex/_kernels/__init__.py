"""The hot primitives. Only this package knows of back ends.

A primitive is a folder: `__init__.py` holds the tensor reference, which is its definition, and registers the
operator; `cpu.py` (Numba) and `cuda.py` (Triton) make it fast and load on first use.
"""
