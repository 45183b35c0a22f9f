"""Fitting again as strokes change."""

import numpy as np
import pytest
import torch

import torchtex
from tests.scenes import disc, grain
from torchtex import Trainer
from torchtex.costs.context import pieces
from torchtex.costs.context.scorer import ContextScorer

TRUTH = disc()


def rows_of(truth, *rows):
    mask = torch.full_like(truth, -1)
    mask[list(rows)] = truth[list(rows)]
    return mask


def agreement(first, second):
    return (first.cpu() == second.cpu()).float().mean().item()


def steps_of(trainer, masks):
    steps = []
    trainer.update(masks, on_step=lambda: steps.append(0))
    return len(steps)


@pytest.fixture
def described(monkeypatch):
    """Grows whenever cues are made."""
    calls, levels = [], ContextScorer.levels
    monkeypatch.setattr(ContextScorer, "levels", lambda *arguments: calls.append(0) or levels(*arguments))
    return calls


def test_its_labels_and_probabilities_are_its_models(device, tmp_path):
    images = [grain(TRUTH).to(device), grain(TRUTH[:70, :81]).to(device)]
    trainer = Trainer(images)
    model = trainer.update([rows_of(5 + 2 * TRUTH, 10, 30, 48, 66, 85), None])
    assert model.values.tolist() == [5, 7]
    assert agreement(trainer.labels(0), 5 + 2 * TRUTH) > 0.9
    assert min(model.validation["iou"]) > 0.6
    model.save(tmp_path / "model")
    saved = torchtex.load(tmp_path / "model").to(device)
    assert trainer.labels(1).equal(saved(images[1][None])[0])
    torch.testing.assert_close(trainer.probabilities(1), saved.probabilities(images[1][None])[0])


def test_a_further_stroke_describes_nothing_and_trains_briefly(described):
    trainer = Trainer([grain(TRUTH)])
    cold = steps_of(trainer, [rows_of(TRUTH, 10, 30, 48, 66, 85)])
    first, weights = trainer.model, trainer.model.scorer.network.layer0.clone()
    described.clear()
    assert steps_of(trainer, [rows_of(TRUTH, 10, 30, 48, 66, 85, 40)]) < cold / 2
    assert agreement(trainer.labels(0), TRUTH) > 0.9
    assert not described
    assert trainer.model is not first
    assert first.scorer.network.layer0.equal(weights)
    assert steps_of(trainer, [rows_of(TRUTH, 10, 30, 48, 66, 85, 40)]) == 0


@pytest.mark.parametrize("wrong", [0, 2], ids=["of an old class", "of a new class"])
def test_an_erased_stroke_leaves_no_trace(wrong):
    image, mask = grain(TRUTH), rows_of(TRUTH, 10, 30, 66, 85)
    trainer, mistaken = Trainer([image]), mask.clone()
    mistaken[40:56, 35:60] = wrong
    trainer.update([mask])
    trainer.update([mistaken])
    assert (trainer.labels(0)[42:54, 37:58] == wrong).float().mean() > 0.5
    model, fresh = trainer.update([mask]), Trainer([image]).update([mask])
    torch.testing.assert_close(model.state_dict(), fresh.state_dict())


def test_the_order_of_strokes_does_not_matter():
    image, rows, results = grain(TRUTH), [30, 66, 10, 85, 40, 48, 57, 22], []
    for order in rows, rows[::-1]:
        trainer = Trainer([image])
        for count in range(1, len(rows) + 1):
            trainer.update([rows_of(TRUTH, *order[:count])])
        results.append(trainer.labels(0))
    results.append(torchtex.fit([image], [rows_of(TRUTH, *rows)])(image[None])[0])
    assert min(agreement(results[0], other) for other in results[1:]) > 0.97


def test_a_stopped_update_changes_nothing():
    trainer, steps = Trainer([grain(TRUTH)]), iter(range(5))
    model = trainer.update([rows_of(TRUTH, 30, 66)])
    with pytest.raises(StopIteration):
        trainer.update([rows_of(1 - TRUTH, 30, 66)], on_step=lambda: next(steps))
    assert trainer.model is model
    assert agreement(trainer.labels(0), TRUTH) > 0.8
    trainer.update([rows_of(1 - TRUTH, 30, 66)])
    assert agreement(trainer.labels(0), 1 - TRUTH) > 0.8


def test_tiles_in_little_memory_give_the_whole_images_labels(monkeypatch):
    monkeypatch.setattr(pieces, "LONGEST_TILE", 256)
    truth = disc(64, 700)
    trainer = Trainer([(image := grain(truth)).numpy()], memory=1e5)
    mask = rows_of(truth, 5, 32, 58)
    model = trainer.update([mask])
    assert len(trainer.tiles(0)) == 3
    assert agreement(whole := trainer.labels(0), model(image[None])[0]) > 0.995
    assert trainer.labels(0, np.s_[10:20, 200:-100]).equal(whole[10:20, 200:-100])
    kept = trainer._kept
    assert [len(cache.entries) for cache in (kept.plain, kept.others, kept.lattices)] == [1, 1, 1]


def test_a_stack_is_labelled_slice_by_slice():
    truth = torch.stack([TRUTH, 1 - TRUTH, TRUTH.roll(20, 1)])
    stack, mask = torch.stack([grain(page) for page in truth], 1), np.zeros(truth.shape, np.uint8)
    mask[1, 10::19] = 1 + truth[1, 10::19]
    trainer = Trainer([stack])
    trainer.update([mask], ignore=0)
    assert agreement(trainer.labels(0), 1 + truth) > 0.85
    assert trainer.labels(0, np.s_[2:3, :, :]).equal(trainer.model(stack[None, :, 2]))
    assert len(trainer.suggest()[1]) == 3


def test_missing_pixels_and_data_bars_are_left_out():
    image = torch.cat([grain(TRUTH), torch.zeros(1, 16, 96)], 1)
    image[:, :20, :20] = torch.nan
    mask = rows_of(torch.cat([TRUTH, TRUTH[:16] * 0]), 10, 30, 48, 66, 85)
    mask[:5, :5] = 9
    trainer = Trainer([image])
    assert trainer.update([mask]).values.tolist() == [0, 1]
    labels = trainer.labels(0)
    assert labels.equal(trainer.model(image[None])[0])
    assert (labels == -1).sum() == 20 * 20 + 16 * 96
    mask[100:108, 10:80] = 2  # the bar is a class after all
    trainer.update([mask])
    assert trainer.labels(0)[100:].eq(2).all()


def test_it_suggests_a_place_that_is_unlike_both_classes():
    truth = (torch.arange(128) >= 64).long().expand(128, 128)
    images = [grain(truth), grain(truth * 0)]
    images[1][:, 64:, :64] = (grain(truth * 0) + grain(truth * 0 + 1) - 1)[:, 64:, :64] / 2**0.5 + 0.5
    trainer = Trainer(images)
    trainer.update([rows_of(truth, 10, 40, 70, 100), None])
    index, (y, x) = trainer.suggest()
    assert (index, y >= 56, x < 72) == (1, True, True)


def test_deep_cues_are_kept_too(tiny_weights, described):
    from tests.networks import TINY

    trainer = Trainer([image := grain(TRUTH)], torchtex.Recipe(network=TINY))
    trainer.update([rows_of(TRUTH, 10, 30, 48, 66)])
    described.clear()
    model = trainer.update([rows_of(TRUTH, 10, 30, 48, 66, 85)])
    labels = trainer.labels(0)
    assert not described
    assert labels.equal(model(image[None])[0])
    assert agreement(labels, TRUTH) > 0.85


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Trainer([]), "images must not be empty"),
        (lambda _: Trainer([np.zeros((9, 9, 3))]), "channels last"),
        (lambda _: Trainer([torch.rand(2, 9, 9), torch.rand(4, 9, 9)]), r"images\[1\].* 2 channels"),
        (lambda _: Trainer([torch.rand(9, 9)], torchtex.Recipe("mr8", "mixture")), "score 'context'"),
        (lambda trainer: trainer.labels(0), "call update"),
        (lambda trainer: trainer.labels(1), "index"),
        (lambda trainer: trainer.labels(0, np.s_[9:, :]), "box must be 2 slices"),
        (lambda trainer: trainer.update([None]), "must label some pixels"),
        (lambda trainer: trainer.update([None, None]), "as many, got 1 and 2"),
        (lambda trainer: trainer.update([TRUTH]), r"size \(9, 9\), got \(96, 96\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(Trainer([torch.rand(1, 9, 9)]))
