import numba
import numpy as np
import pytest
import torch

from torchtex._kernels import cpu


@pytest.fixture(autouse=True, params=["openmp", "pool"])
def three_threads(request, monkeypatch):
    if request.param == "pool":
        monkeypatch.setattr(cpu, "openmp_parallel", None)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@numba.njit(nogil=True)
def add(values, step, start, stop):
    values[start:stop] += step


@numba.njit(nogil=True)
def allocate(sizes, start, stop):
    for item in range(start, stop):
        sizes[item] = np.empty(sizes[item], np.uint8).ctypes.data


@pytest.mark.parametrize("count", [2, 13, 1000])
def test_each_item_runs_once_whatever_the_types(count):
    for values, step in (np.zeros(count, int), 3), (np.zeros(count), 0.5), (np.zeros(2 * count)[::2], 0.25):
        cpu.run_parallel(add, count, values, step, item_cost=10**6)
        assert (values == step).all()


def test_an_error_in_one_piece_keeps_its_kind():
    with pytest.raises(ValueError, match="negative dimensions"):
        cpu.run_parallel(allocate, 4, np.array([1, 1, -1, 1]), item_cost=10**6)


def test_running_out_of_memory_in_one_piece_is_reported():
    with pytest.raises(MemoryError):
        cpu.run_parallel(allocate, 4, np.array([1, 1, 1 << 60, 1]), item_cost=10**6)
