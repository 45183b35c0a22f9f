"""A compiled kernel is kept on disk until something that it compiles in changes."""

from importlib import import_module
from types import FunctionType

from tests.sources import imports
from torchtex._kernels import cpu


def test_a_folder_is_stale_after_its_own_edits_alone(tmp_path):
    def digests():
        return [cpu._digest.__wrapped__(tmp_path / name) for name in ("one", "other")]

    for name in "one", "other":
        (tmp_path / name).mkdir()
        (tmp_path / name / "cpu.py").write_text("")
    before = digests()
    (tmp_path / "one/cuda.py").write_text("BLOCK = 2")
    assert digests() == before
    (tmp_path / "one/__init__.py").write_text("BLOCK = 2")
    assert [new == old for new, old in zip(digests(), before, strict=True)] == [False, True]


def test_kernels_compile_in_nothing_from_another_primitive():
    borrowed = []
    for file, name in imports():
        match name.split("."):
            case ["torchtex", "_kernels", folder, "cpu" | "simd", *_] if folder not in (
                "cpu",
                file.parent.name,
            ):
                module, _, member = name.rpartition(".")
                if isinstance(getattr(import_module(module), member), FunctionType):
                    continue  # plain Python, which Numba cannot compile in
                borrowed.append(f"{file} imports {name}")
    assert borrowed == []
