"""The table of operators is whole, and all of it runs."""

import json
import pickle
from types import ModuleType

import torchtex
from benchmarks.__main__ import main
from benchmarks.common import RESULTS
from benchmarks.speed.cases import OPERATORS, TIMED_ELSEWHERE, UNTIMED
from benchmarks.speed.table import Case
from torchtex.cli import COMMANDS


def public_names(module=torchtex):
    for name in module.__all__:
        value = getattr(module, name)
        yield from public_names(value) if isinstance(value, ModuleType) else [name]


def test_every_public_name_and_command_is_timed():
    public, timed = set(public_names()), set(OPERATORS) | TIMED_ELSEWHERE
    covered = {name for operator in OPERATORS.values() for name in operator.covers}
    assert public - timed - covered == UNTIMED
    assert covered <= public
    assert {f"torchtex {name}" for name in COMMANDS if name != "paint"} <= timed  # it waits for a user


def test_the_cases_span_the_stated_ranges():
    cases = {str(case) for case in OPERATORS["window_distance"].cases("cpu")}
    ends = "textons=16", "textons=512", "classes=2", "classes=32", "window=5", "window=101"
    assert cases >= {"64x64", "401x403", "4096x4096", "64x256x256", *(f"512x512,{end}" for end in ends)}


def test_a_quick_run_agrees_with_every_peer_and_leaves_the_saved_results(tmp_path):
    before = {path: path.read_bytes() for path in RESULTS.iterdir()}
    assert main(["--quick", "--output", str(tmp_path)]) == 0
    assert main(["--quick", "--only", "LBP"]) == 0
    assert {path: path.read_bytes() for path in RESULTS.iterdir()} == before
    rows = json.loads((tmp_path / "quick-cpu.json").read_text(encoding="utf-8"))["rows"]
    assert [row["operator"] for row in rows] == [name for name in OPERATORS if OPERATORS[name].quick]
    assert sum(len(row["peers"]) for row in rows) > 80


def test_every_call_can_go_to_a_fresh_process():
    for operator in OPERATORS.values():
        assert pickle.dumps(operator.build(Case((64, 64))).ours)
