"""Targets are judged rightly, and the docs show the saved results."""

import pytest

from benchmarks import pages
from benchmarks.common import saved
from benchmarks.speed import chart, tables, targets
from benchmarks.speed.cases import OPERATORS
from benchmarks.speed.table import Case


def row(name, size, ms, peers=(), batch=1, megabytes=10, changed=None, **more):
    case = Case(size if isinstance(size, tuple) else (size, size), batch, changed=changed or {})
    times = {peer: time if isinstance(time, dict) else {"ms": time} for peer, time in dict(peers).items()}
    shape = {"case": str(case), "size": case.size, "batch": batch, "changed": case.changed}
    return {"operator": name, **shape, "ms": ms, "MB": megabytes, "peers": times, **more}


def judged(rows, device="cpu"):
    return {v.target: (pytest.approx(v.value), v.gap <= 1) for v in targets.verdicts(rows, device)}


def test_cpu_targets_by_hand():
    name, peer = "assign_textons", "scikit-learn"
    rows = [
        row(name, 64, 2, {peer: 1}),
        row(name, 256, 1, {peer: 100, "plain PyTorch": 0.5}),
        row(name, 512, 1, {peer: 2}, changed={"textons": 512}),  # too far from the base for the 5x
        row(name, (647, 649), 2, {peer: 16}, megabytes=1),
        row(name, 2048, 26, {peer: 260, "plain PyTorch": 52}, megabytes=40),
    ]
    assert judged(rows) == {
        targets.MEAN: ((0.5 * 2 * 8 * 2) ** 0.25, True),
        targets.LEAST: (0.5, False),
        targets.SMALL: (0.5, False),
        targets.TIME: (13, False),
        targets.MEMORY: (10, True),
        "speed-up over scikit-learn": (8, True),
    }


def test_a_scaled_time_counts_only_for_its_own_target():
    rows = [row("GLCM", 512, 1, {"scikit-image": {"ms": 300, "scaled from": 0.01}})]
    (verdict,) = targets.verdicts(rows, "cpu")
    assert (verdict.target, verdict.value, verdict.scaled) == ("speed-up over scikit-image", 300, True)


def test_gpu_targets_by_hand(monkeypatch):
    peers, floor = {"plain PyTorch": 24, "torch.compile": 4}, {"memory ms": 0.5, "arithmetic ms": 0.1}
    rows = [
        row("window_distance", 512, 1, {"plain PyTorch": 1}),
        row("window_distance", 512, 2, peers, 64, floor=floor),
        row(targets.PIPELINE, 512, 2**24 / 2e6, batch=64),
    ]
    assert judged(rows, "cuda") == {
        "speed-up over plain PyTorch": (12, True),
        "speed-up over torch.compile": (2, False),
        "times its floor": (4, False),
        "gigapixels a second": (2, True),
    }
    check = {
        "work": targets.PIPELINE,
        "TF32": True,
        "autocast": False,
        "same labels": 1,
        "synchronises": True,
    }
    monkeypatch.setattr(tables, "saved", lambda name: {"rows": rows if "speed" in name else [check]})
    assert [line[2] for line in tables.gpu_targets()[2:]] == [
        "12",
        "**2.0**",
        "**4.0**",
        "2.0",
        "100.00%",
        "**waits**",
    ]


def test_the_saved_results_are_of_todays_cases_and_all_agreed():
    rows = saved("speed-cpu")["rows"]
    cases = [(name, str(case)) for name, operator in OPERATORS.items() for case in operator.cases("cpu")]
    assert {(row["operator"], row["case"]) for row in rows} <= set(cases)
    assert [row for row in rows if "disagrees" in row] == []


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.name)
def test_the_docs_tables_are_those_of_the_saved_results(page):
    text = page.read_text(encoding="utf-8")
    assert pages.MARKED.search(text)
    assert text == pages.redrawn(page), "run python -m benchmarks.pages"


def test_the_chart_has_each_operator_of_the_table():
    (axes,) = chart.plot().axes
    assert len(axes.get_yticks()) == len(tables.peers()[2:])
