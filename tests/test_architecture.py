"""The package keeps to the layout that docs/architecture.md gives."""

import ast
import pkgutil
import re

import numpy as np
import pytest

import torchtex.features
from tests.sources import ROOT, blocks, imports
from tests.user_files import write_user_files
from torchtex.cli import main

PAGE = ROOT / "docs/architecture.md"


def documented_order():
    layout = PAGE.read_text(encoding="utf-8").split("## Layout")[1].split("##")[0]
    first_column = " ".join(re.findall(r"^\|([^|]*)", layout, re.MULTILINE))
    return re.findall(r"`(\w+)(?:/|\.py)`", first_column)


def test_the_layout_lists_every_part():
    parts = {module.name for module in pkgutil.iter_modules([str(ROOT / "torchtex")])}
    assert set(documented_order()) == parts - {"__main__"}


def test_imports_run_one_way():
    order, against = [*documented_order(), "__init__", "__main__"], []
    for file, name in imports():
        package, part, *_ = *name.split("."), None
        if package == "torchtex" and part not in order[: order.index(file.with_suffix("").parts[1]) + 1]:
            against.append(f"{file} imports {name}")
    assert against == []


@pytest.mark.parametrize(
    ("library", "place"),
    [
        ("llvmlite", "torchtex/_kernels"),
        ("numba", "torchtex/_kernels"),
        ("triton", "torchtex/_kernels"),
        ("maxflow", "torchtex/labelling/mincut.py"),
    ],
)
def test_back_ends_stay_in_their_place(library, place):
    users = {file for file, name in imports() if name.split(".")[0] == library}
    assert users
    assert [file for file in users if not file.is_relative_to(place)] == []


def test_one_file_and_one_line_add_a_descriptor(tmp_path, monkeypatch, capsys):
    example = dict(blocks(PAGE))
    ((name, entry),) = ast.literal_eval(f"{{{example['text']}}}").items()
    (tmp_path / f"{name}.py").write_text(example["python"], encoding="utf-8")
    monkeypatch.setattr(torchtex.features, "__path__", [*torchtex.features.__path__, str(tmp_path)])
    monkeypatch.setitem(torchtex.DESCRIPTORS, name, entry)
    monkeypatch.chdir(tmp_path)
    write_user_files(tmp_path)

    with pytest.raises(SystemExit):
        main(["features", "--help"])
    assert name in capsys.readouterr().out
    assert main(f"features textures --descriptor {name} --set sigma=2 -o features".split()) == 0
    assert np.load("features/grass.npy").mean() > np.load("features/brick.npy").mean()
    assert main(f"fit --samples textures --descriptor {name} --score mixture -o model".split()) == 0
    labels = torchtex.load("model")(torchtex.read_image("by_class/brick/3.png")[None])
    assert labels.eq(0).float().mean() > 0.9
