"""The harness and its command, on made-up operators."""

import json
from functools import partial

import pytest
import torch

from benchmarks.__main__ import main
from benchmarks.common import saved
from benchmarks.speed import floors, harness
from benchmarks.speed.agreement import as_good, close, same
from benchmarks.speed.memory import weighed
from benchmarks.speed.processes import Command
from benchmarks.speed.table import BASE, OPERATORS, SMALL, Case, Contest, Operator, Peer

TINY = ((64, 64), (65, 67))


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(harness, "TURN", 0.001)
    monkeypatch.setattr(floors, "rates", lambda device: {"GB/s": 2.0, "GFLOP/s": 10.0})


def doubling(at, error=0.0):
    image = torch.ones(at.batch, *at.size)
    peers = {"right": Peer(lambda: (image + image).numpy()), "other": Peer(lambda: 2 * image + error)}
    peers["part"] = Peer(lambda: 2 * image, share=0.25)
    return Contest(partial(torch.mul, image, 2), peers, operations=5)


@pytest.fixture
def table(monkeypatch):
    for name in "first", "second":
        monkeypatch.setitem(OPERATORS, name, Operator(name, doubling, sizes=TINY))
    monkeypatch.setitem(OPERATORS, "wrong", Operator("wrong", partial_error, sizes=TINY))


def partial_error(at):
    return doubling(at, 0.01)


def test_a_peer_that_disagrees_is_not_timed_and_fails_the_run(table, tmp_path, capsys):
    assert main(["--only", "wrong", "--at", "64x64", "--output", str(tmp_path)]) == 1
    assert "wrong at 64x64" in capsys.readouterr().err
    (row,) = saved("speed-cpu", tmp_path)["rows"]
    assert list(row["peers"]) == ["right", "part"]
    assert row["disagrees"] == {"other": pytest.approx(0.005, rel=0.01)}


def test_a_broken_operator_fails_the_run_and_the_rest_are_timed(table, monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(OPERATORS, "first", Operator("first", lambda at: 1 / 0, sizes=TINY))
    assert main(["--only", "first", "second", "--output", str(tmp_path)]) == 1
    assert "first at 64x64; first at 65x67" in capsys.readouterr().err
    assert [row["operator"] for row in saved("speed-cpu", tmp_path)["rows"]] == ["second"] * 2


def test_a_row_has_its_spread_floor_and_marks():
    (row,) = harness.measure(Operator("fit", doubling), [Case(SMALL, 2)])
    assert row["calls"] >= 3
    assert row["spread"] >= 0
    assert row["peers"]["part"]["scaled from"] == 0.25
    assert "scaled from" not in row["peers"]["right"]
    assert row["floor"]["bytes"] == 2 * 4 * 8192
    assert row["floor"]["memory ms"] == pytest.approx(65536 / 2e6, rel=1e-3)
    assert row["floor"]["arithmetic ms"] == pytest.approx(5 * 8192 / 1e7, rel=1e-3)


def test_a_slow_peer_is_skipped_and_named_unless_a_target_needs_it(monkeypatch):
    monkeypatch.setattr("benchmarks.speed.targets.RATIOS", [("fit", "other", 1)])
    times = {"right": {"ms": 100.0}, "other": {"ms": 100.0}}  # 6.4 s at 512²
    earlier = {"operator": "fit", "case": "64x64", "size": SMALL, "batch": 1, "changed": {}, "peers": times}
    (row,) = harness.measure(Operator("fit", doubling), [Case(BASE)], earlier=[earlier])
    assert (row["skipped"], list(row["peers"])) == (["right"], ["other", "part"])
    assert row["first call ms"] > 0


def test_only_replaces_its_own_rows(table, tmp_path):
    def after(*options):
        assert main([*options, "--output", str(tmp_path)]) == 0
        found = json.loads(path.read_text(encoding="utf-8"))
        path.write_text(json.dumps(found | {"rows": [row | {"old": True} for row in found["rows"]]}))
        return [(row["operator"], row["case"], "old" in row) for row in found["rows"]]

    path = tmp_path / "speed-cpu.json"
    assert after("--only", "second") == [("second", "64x64", False), ("second", "65x67", False)]
    assert [old for *_, old in after("--only", "first")] == [False, False, True, True]
    assert [old for *_, old in after("--only", "second", "--at", "64x64")] == [True, True, False, True]

    path.write_text(text := path.read_text().replace('"threads": ', '"threads": 9'))
    with pytest.raises(SystemExit):
        main(["--only", "first", "--at", "64x64", "--output", str(tmp_path)])
    assert path.read_text() == text
    after("--only", "first")
    assert ["cpu" in row for row in json.loads(path.read_text())["rows"]] == [False, False, True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [("--only window_distanse", "nearest: window_distance"), ("--only LBP --at 64x64 5x5", "got 5x5")],
)
def test_a_wrong_name_is_refused(options, message, capsys):
    with pytest.raises(SystemExit):
        main(options.split())
    assert message in capsys.readouterr().err


def test_checks_measure_what_they_say():
    ours = torch.ones(1, 10, 10)
    rim = torch.nn.functional.pad(torch.ones(8, 8), (1, 1, 1, 1), value=3)
    assert close().error(ours, rim) == pytest.approx(2 * 0.36)
    assert same().error(ours, rim.numpy()) == pytest.approx(0.36)
    assert close(margin=1).error(ours, rim) == 0
    assert not close().error(ours, ours * torch.nan) <= 1
    assert as_good(sum, 0).error([3], [1]) == 2


def test_memory_counts_what_a_call_frees_again(device):
    megabytes = weighed(lambda: torch.ones(25_000_000, device=device).sum(), device.type)[2]
    if megabytes is None:
        pytest.skip("needs glibc")
    assert 95 < megabytes < 120


def test_a_failing_command_is_not_timed():
    with pytest.raises(RuntimeError, match="invalid choice"):
        Command(["no-such-command"])()
