"""The sdist and the wheel, and the wheel at work in a read-only environment that has no Triton."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
import skimage.data
import skimage.io
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import torchtex
from tests.sources import ROOT, imports

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
SOURCES = "torchtex", "benchmarks", "docs", "notebooks", "tests"
DEVELOPERS_EXTRAS = "benchmarks", "notebooks", "test", "dev"  # the package itself imports none of these


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def files(folder):
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return {path.as_posix() for path in paths if not re.search(r"/(\.|__pycache__)", f"/{path.as_posix()}")}


def needed(requirements, extras=()):
    """The installed distributions that meet `requirements`, with all that they need but Triton."""
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        applies = not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and requirement.name != "triton":
            distribution = metadata.distribution(requirement.name)
            yield distribution
            yield from needed(distribution.requires or [], requirement.extras)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    copy = tmp_path_factory.mktemp("source")
    for name in SOURCES:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "MANIFEST.in", "README.md", "CHANGELOG.md":
        shutil.copy(ROOT / name, copy)
    run(sys.executable, "-m", "build", "--no-isolation", copy)
    return next(copy.glob("dist/*.tar.gz")), next(copy.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def programs(built, tmp_path_factory):
    """The `bin` of an environment with the wheel, and links to only the dependencies that it declares."""
    if os.name != "posix":
        pytest.skip("needs links")
    root = tmp_path_factory.mktemp("environment")
    venv.create(root, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": root}))
    pip = sys.executable, "-m", "pip", "--python", root / "bin/python"
    run(*pip, "install", "--no-deps", "--no-index", "--no-compile", built[1])
    for distribution in {each.name: each for each in needed(PROJECT["dependencies"])}.values():
        for name in {file.parts[0] for file in distribution.files} - {"..", *os.listdir(site)}:
            (site / name).symlink_to(distribution.locate_file(name))
    folders = [path.parent for path in (site / "torchtex").rglob("__init__.py")]
    for folder in folders:
        (folder / "__pycache__").touch()  # root ignores permissions, but cannot make a folder where a file is
        folder.chmod(0o555)
    before = files(site / "torchtex")
    yield root / "bin"
    assert files(site / "torchtex") == before
    for folder in folders:
        folder.chmod(0o755)


def as_user(home, folder):
    """Options that run a command in `folder`, with none of this process's Python or cache settings."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return {"cwd": folder, "env": {**kept, "HOME": str(home), "OMP_NUM_THREADS": "1"}}


def names(requirements):
    return {canonicalize_name(Requirement(line).name) for line in requirements} - {"torchtex"}


def test_dependencies_and_extras_are_what_the_package_imports():
    libraries = {name.split(".")[0] for _, name in imports()}
    libraries -= {*sys.stdlib_module_names, "torchtex", "triton"}
    providers = metadata.packages_distributions()
    # A library that is not installed, as an extra's may not be, goes by its own name.
    used = {canonicalize_name(providers.get(library, [library])[0]) for library in libraries}
    required = names(PROJECT["dependencies"])
    extras = {
        extra: names(requirements)
        for extra, requirements in PROJECT["optional-dependencies"].items()
        if extra not in DEVELOPERS_EXTRAS
    }
    assert used.difference(*extras.values()) == required
    # An extra may also bring what its library needs to run, such as a window system.
    assert [extra for extra, brought in extras.items() if not brought & used] == []


def test_wheel_holds_the_whole_package_and_nothing_else(built):
    with zipfile.ZipFile(built[1]) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {f"torchtex/{name}" for name in files(ROOT / "torchtex")}
    assert {"torchtex/py.typed", "torchtex/boundaries/weights/default.safetensors"} <= held


def test_sdist_holds_what_its_tests_need(built):
    with tarfile.open(built[0]) as sdist:
        held = {name.partition("/")[2] for name in sdist.getnames()}
    wanted = {f"{folder}/{name}" for folder in SOURCES for name in files(ROOT / folder)}
    assert wanted - held == set()


def test_wheel_runs_the_commands_and_caches_kernels_at_home(programs, tmp_path):
    home, samples = tmp_path / "home", tmp_path / "samples"
    home.mkdir()
    samples.mkdir()
    for name in "brick", "grass":
        skimage.io.imsave(samples / f"{name}.png", getattr(skimage.data, name)()[:96, :96])

    def command(line):
        return run(programs / "torchtex", *line.split(), **as_user(home, tmp_path))

    assert float(command("demo").split("accuracy ")[1].split("%")[0]) > 95
    assert list(home.rglob("*.nbc"))
    command("fit --samples samples -o model.safetensors")
    command("segment samples --model model.safetensors -o labels")
    for label, name in enumerate(["brick", "grass"]):
        assert torchtex.read_mask(tmp_path / f"labels/{name}.png").eq(label).float().mean() > 0.95


def test_wheel_works_with_no_writable_home(programs, tmp_path):
    script = """
import importlib.util, sys, torch, torchtex
assert torchtex.__file__.startswith(sys.prefix) and not importlib.util.find_spec("triton")
torchtex.load_boundaries()
codes = torchtex.local_binary_pattern(torch.zeros(1, 1, 9, 9), 8, 1, "uniform")
torchtex.plot_responses(codes).savefig("codes.png")
print(codes.unique().item(), "numba" in sys.modules)
"""
    assert run(programs / "python", "-c", script, **as_user(os.devnull, tmp_path)).split() == ["8", "True"]


def test_every_public_name_loads_without_the_extras(programs, tmp_path):
    script = "from torchtex import *; import torchtex.cli"
    run(programs / "python", "-c", script, **as_user(os.devnull, tmp_path))
