"""A run does what is missing or out of date, and nothing else."""

import os
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import PngImagePlugin

import torchtex
from tests.runs.files import other, save, scene, table, visible
from torchtex.cli import main
from torchtex.files.atomic import MARK
from torchtex.runs import Boundaries, Cluster, Features, Segment, process_files
from torchtex.runs.sheets import write_sheet


def killed_at(step):
    """Stops the run as that file is about to take its place."""
    replace, steps = Path.replace, iter(range(99))

    def dying(path, target):
        if next(steps) >= step:
            raise KeyboardInterrupt
        return replace(path, target)

    return patch.object(Path, "replace", dying)


EVENTS = st.one_of(
    st.tuples(st.just("run"), st.integers(0, 1), st.integers(0, 9)),
    st.tuples(st.sampled_from(["edit", "lose", "stack"]), st.integers(0, 2), st.just(0)),
)


@settings(max_examples=25)
@given(st.lists(EVENTS, min_size=2, max_size=6))
def test_any_history_ends_as_one_clean_run_would(tmp_path_factory, model, events):
    folder, jobs = tmp_path_factory.mktemp("history"), [Segment(model), Segment(other(model))]
    paths = [save(folder / f"in/{index}.tif", scene(24, 24)) for index in range(3)]

    def run(job, output):
        return process_files(job, folder / "in", folder / output, overlays=folder / f"{output} drawn")

    for kind, which, step in events:
        if kind == "run":
            with killed_at(step), suppress(KeyboardInterrupt):
                run(jobs[which], "out")
        elif kind == "lose":
            (folder / f"out/{which}.png").unlink(missing_ok=True)
        else:
            tifffile.imwrite(paths[which], scene(24, 24), append=kind == "stack")
    before, report = visible(folder / "out"), run(jobs[0], "out")
    run(jobs[0], "clean")
    for suffix in "", " drawn":
        found = {
            name: data for name, data in visible(folder / f"out{suffix}").items() if "outdated" not in name
        }
        assert found == visible(folder / f"clean{suffix}")
    right_already = {name for name, data in visible(folder / "clean").items() if before.get(name) == data}
    assert {path.name for path in report.kept.values()} == right_already - {"areas.csv"}


def test_an_edit_that_keeps_the_size_and_date_is_seen_and_a_touch_is_not(model):
    path, job = save("in/a.bmp"), Segment(model)
    process_files(job, "in", "out")
    os.utime(path, (1e9, 1e9))
    assert process_files(job, "in", "out").kept
    save(path, scene().T)
    os.utime(path, (1e9, 1e9))
    assert process_files(job, "in", "out").written


def test_every_option_counts(model):
    save("a.png")
    model.save("model")
    pca = Features("laws").fit_components(2, ["a.png"])
    makers = [
        *(lambda: Segment("model"), lambda: Segment(other(model))),
        *(
            lambda: Cluster(2),
            lambda: Cluster(2, seed=1),
            lambda: Cluster(3),
            lambda: Cluster(3, recipe="photographs"),
        ),
        *(Boundaries, lambda: Boundaries("haddad-natural-E1")),
        *(lambda: Features("cielab"), lambda: Features({"name": "cielab", "sigma": 1.01})),
        *(lambda: Features("laws"), lambda: Features("laws", grey=True), lambda: pca),
    ]
    keys = [make().key for make in makers]
    assert len(set(keys)) == len(keys)
    assert keys == [make().key for make in makers]
    assert Segment(model).key == keys[0]


def test_the_result_of_an_input_that_is_now_damaged_is_set_aside(model):
    model.save("model")
    save("in/a.png")
    command = ["segment", "in", "--model", "model", "-o", "out"]
    assert main(command) == 0
    result = Path("out/a.png").read_bytes()
    Path("in/a.png").write_bytes(b"")
    assert main(command) == 1
    assert visible("out") == {"a.png.outdated": result}


def test_another_models_result_is_no_answer_when_this_one_fails(model):
    colour = np.dstack([scene(), scene(), scene()])
    save("in/a.png", colour), save("in/b.png")
    process_files(Cluster(2), "in", "out")
    with pytest.raises(ValueError, match=r"rest are done.*a\.png: .*1 channel, got 3"):
        process_files(Segment(model), "in", "out")
    assert set(visible("out")) == {"a.png.outdated", "b.png", "areas.csv"}
    assert [row["image"] for row in table()] == ["b.png"]


def test_a_table_that_somebody_has_edited_is_theirs(model):
    save("in/a.png")
    process_files(Segment(model), "in", "out")
    with Path("out/areas.csv").open("a") as file:
        file.write("my notes")
    before = visible("out")
    with pytest.raises(FileExistsError, match=r"areas\.csv exists and torchtex did not write it"):
        process_files(Segment(other(model)), "in", "out")
    assert visible("out") == before


def test_a_marked_result_with_no_stamp_is_redone(model):
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", MARK)
    save("in/a.png"), save("out/a.png", pnginfo=mark)
    assert process_files(Segment(model), "in", "out").written
    assert torch.equal(torchtex.read_mask("out/a.png").unique(), model.values)


def test_an_overlay_is_not_taken_for_the_label_map(model):
    save("a.png")
    process_files(Segment(model), "a.png", "out", overlays="drawn")
    process_files(Segment(model), "a.png", "drawn")
    assert visible("drawn") == visible("out")


def test_an_old_answer_under_another_name_is_set_aside_but_other_kinds_of_result_stay(model):
    save("in/a.jpg")
    process_files(Features("laws"), "in", "out")
    process_files(Segment(model), "in", "out")
    save("in/a.bmp")
    process_files(Segment(other(model)), "in", "out")
    assert set(visible("out")) == {"a.npy", "a.png.outdated", "a.jpg.png", "a.bmp.png", "areas.csv"}


def test_a_result_with_the_longest_name_can_be_set_aside(model):
    path = save(f"in/{'é' * 125}.png")
    process_files(Segment(model), "in", "out")
    path.write_bytes(b"")
    process_files(Segment(model), "in", "out", on_error=id)
    assert set(visible("out")) == {f"{'é' * 121}.png.outdated"}


def test_the_code_and_private_settings_of_a_users_module_count():
    def key(forward, scale=1):
        module = type("Mine", (torch.nn.Module,), {"forward": forward})()
        module._scale = scale
        return Features(module).key

    assert key(lambda _, x: x + 1) == key(lambda _, x: x + 1)
    assert len({key(lambda _, x: x + 1), key(lambda _, x: x + 2), key(lambda _, x: x + 1, scale=2)}) == 3


def test_so_do_the_globals_that_it_uses():
    names = {"GAIN": 1}
    exec("def scaled(x): return GAIN * x\ndef forward(self, x): return scaled(x)", names)
    module = type("Mine", (torch.nn.Module,), {"forward": names["forward"]})()
    first, again = Features(module).key, Features(module).key
    names["GAIN"] = 2
    assert first == again != Features(module).key


def test_the_table_waits_for_no_busy_rank_and_misses_none_that_ends():
    path, rows = Path("areas.csv"), iter([[[1]], [[2]]])
    write_sheet(path, lambda: next(rows))
    assert path.read_text("utf-8-sig") == "1\n"
    results = [[1]]

    def overtaken():
        stale = list(results)
        if len(results) == 1:
            results.append([2])
            write_sheet(path, lambda: results)
        return stale

    write_sheet(path, overtaken)
    assert path.read_text("utf-8-sig") == "1\n2\n"
