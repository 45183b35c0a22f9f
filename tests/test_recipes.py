from dataclasses import replace

import pytest
import torch

import torchtex
from torchtex import RECIPES, Recipe
from torchtex.clustering import tuning
from torchtex.metrics import accuracy, matched_accuracy, score_regions

SUPERVISED = [f"haddad-brodatz-L{code}" for code in range(1, 30)]
NATURAL = [f"haddad-natural-L{code}" for code in range(1, 17)]
CHANG = [f"chang-{name}" for name in ("glcm-fcm", "glcm-spmg", "laws-fcm", "laws-spmg", "gabor-clst")]
# One texture lies in a notch of the other, so that a pixel's position cannot part them either.
TRUTH = torch.nn.functional.pad(torch.ones(96, 96, dtype=torch.int64), (32, 32, 0, 32))
WINDOW = 13


def textures(seed, height=64, width=64):
    """Tiles of a stripe, and of its pixels shuffled: every window of either has the same histogram."""
    stripe = 0.5 + 0.4 * (torch.arange(WINDOW) * 2 * torch.pi / WINDOW).sin().expand(WINDOW, -1)
    order = torch.randperm(WINDOW**2, generator=torch.Generator().manual_seed(0))
    tiles = torch.stack([stripe, stripe.flatten()[order].view_as(stripe)])
    noise = torch.rand(2, 1, height, width, generator=torch.Generator().manual_seed(seed))
    return list(tiles.tile(13, 13)[:, None, :height, :width] + 0.02 * noise)


def mosaic(seed=1):
    stripes, shuffled = textures(seed, *TRUTH.shape)
    return shuffled.where(TRUTH == 1, stripes)[None]


def quick(name, **changes):
    if RECIPES[name].descriptor == "gradients":  # it has a window of its own, too wide for these regions
        changes = {"descriptor": {"name": "gradients", "window": 5}, **changes}
    return replace(RECIPES[name], **{"textons": 8, "window": WINDOW, "components": 2, **changes})


def test_the_table_has_every_algorithm_once():
    assert list(RECIPES) == ["default", "deep", "photographs", *SUPERVISED, *NATURAL, *CHANG]
    assert len({repr(recipe) for recipe in RECIPES.values()}) == len(RECIPES)


def test_the_columns_of_figure_7_1():
    def codes(chosen):
        return [code for code, name in enumerate(SUPERVISED, 1) if chosen(RECIPES[name])]

    assert codes(lambda recipe: recipe.histograms == "several") == [2, 7, 12, 16, 18, 20, 22]
    assert codes(lambda recipe: recipe.label == "expansion") == [4, 5, 9, 10, 13, 14, 23, 24]
    assert codes(lambda recipe: recipe.refine == ("edges",)) == [5, 10, 14, 24]
    assert codes(lambda recipe: recipe.score == "mixture") == [25, 26, 27, 28]


def share_right(name, device, **changes):
    recipe = quick(name, **changes)
    if name in SUPERVISED:
        model = torchtex.fit_samples([sample.to(device) for sample in textures(0)], recipe=recipe)
        labels, score = model(mosaic().to(device)), accuracy
    else:
        colour = mosaic().expand(1, 3, -1, -1).to(device)
        labels, score = torchtex.cluster(colour, 2, recipe=recipe), matched_accuracy
    assert labels.device.type == device.type
    return score(labels[0].cpu(), TRUTH)


@pytest.mark.parametrize("name", SUPERVISED + NATURAL + CHANG)
def test_each_recipe_tells_textures_of_equal_histograms_apart(device, name):
    assert share_right(name, device) > 0.85


@pytest.mark.parametrize("name", SUPERVISED + NATURAL + CHANG)
def test_no_recipe_does_so_from_the_raw_pixel(name):
    assert share_right(name, torch.device("cpu"), descriptor=None, pca=0) < 0.7


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe("laws", "histogram", "expansion", 17, 8, metric="emd", histograms="border"),
        Recipe("lbp", "histogram", "nearest", 17, metric="emd"),
        Recipe("lbp", "histogram", "nearest", 13, 8, pca=5, refine="edges"),
        Recipe("laws", "mixture", "expansion", 9, pca=3, components=1, refine=["colours"]),
    ],
)
def test_composed_recipes_fit_save_and_cluster(device, recipe, tmp_path):
    image = mosaic().to(device)
    model = torchtex.fit_samples([sample.to(device) for sample in textures(0)], recipe=recipe)
    model.save(tmp_path / "model.safetensors")
    loaded = torchtex.load(tmp_path / "model.safetensors").to(device)
    assert loaded.recipe == recipe
    assert torch.equal(loaded(image), model(image))
    assert accuracy(model(image)[0].cpu(), TRUTH) > 0.85
    assert matched_accuracy(torchtex.cluster(image, 2, recipe=recipe)[0].cpu(), TRUTH) > 0.85


def test_the_edge_cut_keeps_a_round_region_round():
    y, x = torch.arange(96)[:, None], torch.arange(96)
    truth = ((y - 48) ** 2 + (x - 48) ** 2 < 32**2).long()
    recipe = Recipe(score="histogram", label="nearest", window=15, textons=2, refine="edges")
    model = torchtex.fit_samples([torch.zeros(1, 16, 16), torch.ones(1, 16, 16)], recipe=recipe)
    assert accuracy(model(truth[None, None].float())[0], truth) > 0.98


def test_a_texture_of_high_contrast_does_not_saturate_gabor_clst():
    noise = torch.rand(1, 1, 64, 64, generator=torch.Generator().manual_seed(0))
    assert torchtex.make_descriptor(RECIPES["chang-gabor-clst"].descriptor)(noise).mean((2, 3)).max() < 0.8


def test_expansion_removes_what_k_means_scatters():
    def pieces(label):
        labels = torchtex.cluster(mosaic(), 2, recipe=Recipe("lbp", "histogram", label, window=3))[0]
        return int(torchtex.connected_regions(labels, smallest=0).max()) + 1

    assert pieces("expansion") < pieces("nearest") / 3


@pytest.mark.parametrize("name", ["haddad-natural-L2", "haddad-natural-L7"])
def test_a_universal_dictionary_is_used_and_left_alone(device, name):
    recipe, image = quick(name), mosaic().to(device)
    dictionary = torchtex.fit_dictionary((sample.to(device) for sample in textures(0)), recipe=recipe)
    centres = dictionary.centres.clone()
    labels = torchtex.cluster(image, 2, recipe=recipe, dictionary=dictionary)
    assert matched_accuracy(labels[0].cpu(), TRUTH) > 0.85
    assert torch.equal(dictionary.centres, centres)
    blind = torchtex.fit_dictionary([image[0]], recipe=replace(recipe, textons=1))
    assert not torchtex.cluster(image, 2, recipe=recipe, dictionary=blind).any()


def test_windows_without_a_pair_do_not_stop_clustering():
    recipe = replace(RECIPES["chang-glcm-fcm"], descriptor={"name": "glcm", "window": 8, "distance": 5})
    assert torchtex.make_descriptor(recipe.descriptor)(mosaic()).isnan().any()
    assert matched_accuracy(torchtex.cluster(mosaic(), 2, recipe=recipe)[0], TRUTH) > 0.7


def test_tuning_picks_the_variant_that_finds_the_regions():
    good = RECIPES["chang-laws-spmg"]
    variants = [replace(good, threshold=100), good, replace(good, threshold=0.01)]
    assert torchtex.tune_recipe(variants, mosaic(), [TRUTH]) is good
    with pytest.raises(ValueError, match="as many, and not empty, got 1 and 0"):
        torchtex.tune_recipe(good, mosaic(), [])


def test_specks_do_not_make_tuning_prefer_a_worse_result(monkeypatch):
    speckled = TRUTH.clone()
    speckled[::16, ::16] = 1 - TRUTH[::16, ::16]
    speckled[4:13, 4:13], speckled[8, 8] = 1, 0  # an island of the right label, which splits its region
    speckled[44:53, 64:73], speckled[48, 68] = 0, 1
    results = {"split-merge": TRUTH.roll(8, 1), "fuzzy": speckled}
    monkeypatch.setattr(tuning, "cluster", lambda *_, recipe, seed: results[recipe.label][None])
    assert score_regions(speckled, TRUTH, overlap=0.7, connected=True).scores()["correct"] == 0
    assert torchtex.tune_recipe(["chang-laws-spmg", "chang-laws-fcm"], mosaic(), [TRUTH]).label == "fuzzy"


def test_the_variants_are_the_grid_of_table_1():
    variants = torchtex.recipe_variants("chang-laws-fcm")
    grid = [(variant.descriptor["size"], variant.descriptor["window"]) for variant in variants]
    assert grid == [(size, window) for size in (3, 5, 7) for window in (8, 16, 32)]
    assert torchtex.tune_recipe("chang-laws-fcm", mosaic(), [TRUTH], count_given=True) in variants
    assert len(torchtex.recipe_variants("chang-glcm-spmg")) == 27
    assert torchtex.recipe_variants("chang-gabor-clst") == [RECIPES["chang-gabor-clst"]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Recipe(label="fuzzy"), "with label 'fuzzy', score must be one of 'distance', got 'context'"),
        (
            lambda: Recipe(score="mixture", refine="edges"),
            "with refine 'edges', score must be one of 'histogram'",
        ),
        (lambda: Recipe(refine=["blur"]), "each stage of refine .* got 'blur'"),
        (lambda: torchtex.fit_samples(textures(0), recipe="chang-glcm-fcm"), "for cluster alone"),
        (lambda: torchtex.fit_samples(textures(0), recipe="haddad-natural-L6"), "for cluster alone"),
        (lambda: torchtex.cluster(mosaic(), recipe=Recipe("mr8", "mixture", pca=9)), "8 values, got 9"),
    ],
)
def test_parts_that_do_not_go_together(make, message):
    with pytest.raises(ValueError, match=message):
        make()
