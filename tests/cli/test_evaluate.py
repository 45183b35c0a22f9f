import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

from torchtex import evaluate
from torchtex.cli import main
from torchtex.evaluation import cache, scorers


def halves(border, values=(1, 2)):
    """Two regions side by side in a 30 x 40 image. Their boundary is column `border` - 1."""
    return np.where(np.arange(40) < border, *values).astype(np.uint8) * np.ones((30, 1), np.uint8)


def line(column, value=255):
    return halves(column + 1, (value, 0)) - halves(column, (value, 0))


def cells(*items):
    row = np.empty((1, len(items)), object)
    for index, item in enumerate(items):
        row[0, index] = item
    return row


def bsds(*borders):
    return {
        "groundTruth": cells(*({"Segmentation": halves(b), "Boundaries": line(b - 1, 1)} for b in borders))
    }


def save(name, content):
    if isinstance(content, dict):
        savemat(name, content)
    else:
        Image.fromarray(content).save(name, **({"compress_level": 0} if name.endswith("png") else {}))


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("results")
    os.mkdir("truth")


@pytest.fixture
def scores(capsys):
    def run(kind, *options):
        assert main(["evaluate", kind, "results", "truth", "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def error(capsys):
    def run(kind, *options):
        assert main(["evaluate", kind, "results", "truth", *options]) == 1
        printed = capsys.readouterr()
        assert not printed.out
        return printed.err

    return run


@pytest.fixture
def label_maps():
    for stem, border in ("a", 20), ("b", 30):
        save(f"results/{stem}.png", halves(border))
        save(f"truth/{stem}.png", halves(20))


def test_labels(label_maps, scores):
    printed = scores("labels", "--per-image", "--window", "31")
    assert (printed["accuracy"], printed["images"], printed["iou"]) == (0.875, 2, {"1": 0.8, "2": 0.75})
    assert printed["confusion"] == {"labels": [1, 2], "matrix": [[1200, 0], [300, 900]]}
    assert printed["per_image"]["b.png"]["accuracy"] == 0.75
    assert printed["homogeneous_accuracy"] is None
    assert scores("labels", "--ignore", "0x2")["accuracy"] == 1


def test_the_table(label_maps, capsys):
    assert main(["evaluate", "regions", "results", "truth", "--per-image"]) == 0
    rows = [row.split() for row in capsys.readouterr().out.splitlines()]
    assert rows[1][:3] == ["a.png", "1.0000", "1.0000"]
    assert ["covering", "0.7917"] in rows


def test_two_files(label_maps):
    assert evaluate("labels", "results/b.png", "truth/a.png").scores()["accuracy"] == 0.75
    with pytest.raises(FileNotFoundError, match=r"c\.png"):
        evaluate("labels", "results/b.png", "truth/c.png")


def test_strengths_hierarchies_and_label_maps_give_the_same_scores(scores):
    save("truth/a.mat", bsds(10, 20))
    ucm2 = np.zeros((61, 81))
    ucm2[:, 20], ucm2[:, 60] = 0.8, 0.4
    fine = halves(10) + halves(30)
    results = [
        ("a.png", line(9, 204) + line(29, 102)),
        ("a.png", np.dstack([line(9, 204) + line(29, 102)] * 3)),
        ("a.tif", ucm2[2::2, 2::2].astype(np.float32)),
        ("a.mat", {"ucm2": ucm2}),
        ("a.mat", {"segs": cells(fine.astype(float), halves(10))}),
    ]
    for name, content in results:
        save(f"results/{name}", content)
        printed = scores("boundaries", "--thresholds", "2")
        assert printed["curves"]["precision"] == [0.5, 1]
        assert (printed["ods"], printed["ois"], printed["ap"]) == pytest.approx((2 / 3, 2 / 3, 0.01))
        if name == "a.mat":
            printed = scores("regions", "--thresholds", "2")
            assert printed["curves"]["covering"] == pytest.approx([0.625, 19 / 24])
            assert printed["scale"] == (2 / 3 if "ucm2" in content else 2)
        os.remove(f"results/{name}")


def test_boundaries_of_label_maps(label_maps, scores):
    assert scores("boundaries", "--labels")["ods"] == 0.5


def test_the_outline_of_an_ignored_area_is_no_boundary(scores):
    save("results/a.png", line(9) + line(35))
    save("truth/a.png", np.maximum(halves(10), halves(30, (0, 255))))
    assert scores("boundaries", "--ignore", "255")["ods"] == 1
    assert len(scores("boundaries")["curves"]["f"]) == 99


def test_drawn_edges_are_not_taken_for_regions(scores, error):
    save("results/a.png", line(9))
    save("truth/a.png", line(9))
    assert "--truth-as" in error("boundaries")
    assert scores("boundaries", "--truth-as", "edges")["ods"] == 1


@pytest.mark.parametrize("kind", ["labels", "regions", "boundaries"])
class TestEveryKind:
    @pytest.mark.parametrize("name", ["results/c.png", "truth/c.png"])
    def test_a_file_alone_is_named(self, kind, name, label_maps, error):
        save(name, halves(5))
        assert str(Path(name)) in error(kind)

    def test_sizes_that_differ_name_both_files(self, kind, label_maps, error):
        save("results/a.png", halves(5).T)
        assert f"{Path('results/a.png')} is 40 x 30 (rows x columns) but {Path('truth/a.png')}" in error(kind)

    def test_threads_and_the_cache_change_no_score(self, kind, label_maps, scores, monkeypatch):
        scores = partial(scores, kind, *["--labels"] * (kind == "boundaries"))
        expected = scores("--jobs", "1", "--per-image")
        assert scores("--jobs", "3", "--per-image", "--cache", "cache") == expected
        monkeypatch.delattr(scorers.SCORERS[kind], "__call__")
        assert scores("--per-image", "--cache", "cache") == expected

    def test_a_plot_is_saved(self, kind, label_maps, scores):
        scores(kind, "--plot", "plot.svg", *["--labels"] * (kind == "boundaries"))
        assert "<svg" in Path("plot.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["results/a.png", "truth/a.png"])
def test_a_changed_file_is_scored_again_whatever_its_size_and_date(name, label_maps, scores):
    assert scores("labels", "--cache", "cache")["accuracy"] == 0.875
    before = os.stat(name)
    save(name, halves(10))
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat(name).st_size == before.st_size
    assert scores("labels", "--cache", "cache")["accuracy"] == 0.75


def test_changed_options_or_code_and_damaged_entries_are_scored_again(label_maps, scores, monkeypatch):
    scores("labels", "--cache", "cache")
    for entry, length in zip(Path("cache").iterdir(), (0, 200), strict=True):
        entry.write_bytes(entry.read_bytes()[:length])
    assert scores("labels", "--cache", "cache")["accuracy"] == 0.875
    assert scores("labels", "--cache", "cache", "--ignore", "2")["accuracy"] == 1
    monkeypatch.setattr(cache, "RESULTS_VERSION", 0)
    scores("labels", "--cache", "cache")
    assert len(os.listdir("cache")) == 6


def test_a_file_that_changes_while_it_is_scored_is_not_cached(label_maps, monkeypatch):
    def overwrite_and_read(*arguments):
        save("results/a.png", halves(10))
        return read(*arguments)

    read = scorers.mask_pages
    monkeypatch.setattr(scorers, "mask_pages", overwrite_and_read)
    evaluate("labels", "results/a.png", "truth/a.png", cache="cache")
    assert not os.path.exists("cache")


@pytest.mark.parametrize(
    ("kind", "name", "content", "message"),
    [
        ("labels", "a.jpg", halves(20), "JPEG"),
        ("labels", "a.png", np.dstack([halves(20), halves(9), halves(9)]), "holds colours"),
        ("boundaries", "a.png", halves(20), "--labels"),
        ("boundaries", "a.png", np.dstack([halves(20), halves(9), halves(9)]), "--labels"),
        ("boundaries", "a.tif", line(9).astype(np.float32), "got 0 to 255"),
        ("boundaries", "a.mat", {"E": line(9)}, "no variable called ucm2 or segs"),
        ("regions", "a.mat", {"ucm2": np.zeros((30, 40))}, "2H + 1"),
        ("regions", "a.mat", {"segs": cells(halves(9) / 3)}, "whole numbers"),
    ],
)
def test_unsuitable_results_are_named(kind, name, content, message, error):
    save("truth/a.png", halves(20))
    save(f"results/{name}", content)
    printed = error(kind)
    assert str(Path("results", name)) in printed
    assert message in printed


def test_a_damaged_truth_is_named(error):
    save("results/a.png", halves(20))
    Path("truth/a.mat").write_bytes(b"MATLAB 5.0")
    assert f"cannot read {Path('truth/a.mat')}" in error("regions")


def test_results_with_different_scales_do_not_add_up(label_maps, error):
    os.remove("results/b.png")
    save("results/b.mat", {"segs": cells(halves(9), halves(20))})
    assert "b.mat do not go together" in error("regions")


def test_a_plot_never_replaces_an_input(label_maps, error):
    before = Path("truth/a.png").read_bytes()
    assert "would replace" in error("labels", "--plot", "truth/a.png")
    assert Path("truth/a.png").read_bytes() == before


@pytest.mark.parametrize(
    "options",
    [{"photometric": "minisblack"}, {"photometric": "rgb", "planarconfig": "separate"}, {"imagej": True}],
)
@pytest.mark.parametrize("kind", ["labels", "regions"])
def test_stacks_score_as_their_pages_would(kind, options):
    results, truths = [halves(20), halves(10), halves(30)], [halves(20), halves(20), halves(25)]
    for page, (result, truth) in enumerate(zip(results, truths, strict=True)):
        save(f"results/{page}.png", result)
        save(f"truth/{page}.png", truth)
    for result in results:
        tifffile.imwrite("result.tif", result, append=True)
    tifffile.imwrite("truth.tif", np.stack(truths), **options)
    whole = evaluate(kind, "result.tif", "truth.tif").total.scores()
    assert whole == evaluate(kind, "results", "truth").total.scores()
    assert whole["accuracy"] == 0.875 if kind == "labels" else 0.5 < whole["covering"] < 1
    with pytest.raises(ValueError, match="must have as many pages, got 3 and 1"):
        evaluate(kind, "result.tif", "truth/0.png")


def test_a_subset_is_scored_on_request(label_maps, scores, error):
    os.remove("results/a.png")
    assert "a.png; --subset uses the 1 that do pair" in error("labels")
    assert scores("labels", "--subset")["accuracy"] == 0.75
    os.rename("results/b.png", "results/c.png")
    assert "no file to match" in error("labels", "--subset")


def test_the_table_has_true_and_found_shares(label_maps, capsys):
    assert main(["evaluate", "labels", "results", "truth"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[-2:]]
    assert rows == [["1", "0.8000", "0.5000", "0.6250"], ["2", "0.7500", "0.5000", "0.3750"]]
