import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from maxflow import fastmin
from torch._subclasses import FakeTensorMode
from torch.nn.functional import avg_pool2d, interpolate, one_hot

from torchtex import alpha_expansion, potts_energy
from torchtex.labelling import moves

both_connectivities = pytest.mark.parametrize("connectivity", [4, 8])
both_modes = pytest.mark.parametrize("exact", [False, True])


def scene(classes=4, height=45, width=51, noise=1.0, blur=1):
    """Costs (1, C, H, W) of a few rectangles, under noise that is correlated over `blur` pixels."""
    truth = interpolate(torch.randint(classes, (1, 1, 3, 4)).float(), (height, width))[:, 0].long()
    grain = blur * avg_pool2d(torch.randn(1, classes, height + blur - 1, width + blur - 1), blur, 1)
    return noise * grain - one_hot(truth, classes).movedim(3, 1)


def energies_by_hand(costs, labellings, weights):
    """Of labellings (M, H, W), for costs (C, H, W) and weights (K, H, W), one edge at a time."""
    _, height, width = costs.shape
    total = torch.zeros(len(labellings), dtype=torch.float64)
    for y, x in itertools.product(range(height), range(width)):
        total += costs[labellings[:, y, x], y, x]
        neighbours = [(y, x + 1), (y + 1, x), (y + 1, x + 1), (y + 1, x - 1)]
        for weight, (v, u) in zip(weights[:, y, x], neighbours, strict=False):
            if v < height and 0 <= u < width:
                total += weight * (labellings[:, y, x] != labellings[:, v, u])
    return total


def record_graph_sizes(monkeypatch):
    sizes, cut = [], moves.minimum_cut
    monkeypatch.setattr(moves, "minimum_cut", lambda *graph: sizes.append(len(graph[0])) or cut(*graph))
    return sizes


def every_mask(height, width):
    bits = torch.arange(2 ** (height * width))[:, None] >> torch.arange(height * width) & 1
    return bits.view(-1, height, width)


@st.composite
def tiny_problems(draw, classes):
    """Small whole numbers, so that ties are common and sums exact."""
    torch.manual_seed(draw(st.integers(0, 2**31)))
    height, width = draw(st.sampled_from([(3, 4), (4, 3), (2, 5), (1, 9), (9, 1), (5, 2), (1, 1)]))
    connectivity = draw(st.sampled_from([4, 8]))
    costs = torch.randint(-6, 7, (1, draw(classes), height, width)).float()
    if draw(st.booleans()):
        costs[(torch.rand_like(costs) < 0.3) & (costs > costs.amin(1, keepdim=True))] = math.inf
    weights = torch.randint(4, (1, connectivity // 2, height, width)).float()
    if draw(st.booleans()):
        return costs, weights, weights, connectivity
    return costs, 1.5, torch.full_like(weights, 1.5), connectivity


@given(tiny_problems(st.just(2)))
def test_two_classes_reach_the_global_minimum_with_fewest_ones(problem):
    costs, weight, weights, connectivity = problem
    labellings = every_mask(*costs.shape[2:])
    energies = energies_by_hand(costs[0], labellings, weights[0])
    labels = alpha_expansion(costs, weight, connectivity=connectivity, exact=True)
    assert torch.equal(labels[0], labellings[energies == energies.min()].amin(0))


@given(tiny_problems(st.integers(3, 5)))
def test_no_expansion_move_improves_the_exact_result(problem):
    costs, weight, weights, connectivity = problem
    labels = alpha_expansion(costs, weight, connectivity=connectivity, exact=True)
    energy = potts_energy(costs, labels, weight, connectivity=connectivity)
    assert energy.isfinite()
    for alpha in range(costs.shape[1]):
        moved = torch.where(every_mask(*costs.shape[2:]).bool(), alpha, labels)
        assert energies_by_hand(costs[0], moved, weights[0]).min() == energy


def test_energy_of_a_worked_example_and_its_gradients():
    costs = torch.arange(8.0).view(1, 2, 2, 2).requires_grad_()
    labels, weight = torch.tensor([[[0, 1], [1, 1]]]), torch.tensor(10.0, requires_grad=True)
    assert potts_energy(costs, labels, 10).tolist() == [0 + 5 + 6 + 7 + 20]
    energy = potts_energy(costs, labels, weight, connectivity=8)
    assert energy.tolist() == [0 + 5 + 6 + 7 + 30]
    energy.backward()
    assert weight.grad == 3
    assert torch.equal(costs.grad[:, 1], labels.float())


@pytest.mark.parametrize(("weight", "noise", "blur"), [(0.2, 1, 1), (1, 1, 1), (3, 1, 3), (1, 0.5, 9)])
@pytest.mark.parametrize("classes", [2, 5])
def test_energy_matches_fastmin(classes, weight, noise, blur):
    costs = scene(classes, 90, 101, noise, blur)
    costs -= costs.amin(1, keepdim=True)
    unary, binary = costs[0].movedim(0, 2).double().numpy(), weight * (1 - np.eye(classes))

    def energy(labels):
        return fastmin.energy_of_grid_labeling(unary, binary, labels)

    reference = energy(fastmin.aexpansion_grid(unary, binary))
    fast, exact = (alpha_expansion(costs, weight, exact=exact)[0].numpy() for exact in (False, True))
    assert energy(exact) <= energy(fast) <= 1.01 * reference
    assert energy(exact) == pytest.approx(reference, rel=1e-9 if classes == 2 else 0.005)
    assert energy(fastmin.aexpansion_grid(unary, binary, labels=exact.copy())) == pytest.approx(energy(exact))


def barely_worth_keeping(shape, connectivity):
    """Costs under which `shape` saves 1.3 times its border at weight 1, and hurts badly where it spills."""
    costs = torch.zeros(1, 3, *shape.shape)
    border = potts_energy(costs, shape.long()[None], 1, connectivity=connectivity)
    costs[0, 1] = 20
    costs[0, 2] = torch.where(shape, -1.3 * border / shape.sum(), 20)
    return costs


@both_connectivities
@pytest.mark.parametrize("thickness", [1, 2, 3, 5])
@pytest.mark.parametrize("degrees", [0, 20, 45, 90, 110, 135])
def test_thin_lines_survive_at_any_angle_and_alignment(degrees, thickness, connectivity):
    y, x = torch.meshgrid(torch.arange(-32, 32), torch.arange(-33, 34), indexing="ij")
    across = y * math.cos(math.radians(degrees)) + x * math.sin(math.radians(degrees))
    for shift in (0.1, 1.1, 2.1, 3.1):
        line = (across >= shift) & (across < shift + thickness)
        costs = barely_worth_keeping(line, connectivity)
        labels = alpha_expansion(costs, 1, connectivity=connectivity)
        assert (labels[0, line] == 2).float().mean() > 0.9
        assert torch.equal(labels, alpha_expansion(costs, 1, connectivity=connectivity, exact=True))


@both_connectivities
@pytest.mark.parametrize("side", [1, 2, 3, 5, 8, 13, 21, 34])
def test_small_regions_survive_at_any_alignment(side, connectivity):
    for corner in range(8, 16):
        square = torch.zeros(64, 64, dtype=torch.bool)
        square[corner : corner + side, corner + 2 : corner + 2 + side] = True
        labels = alpha_expansion(barely_worth_keeping(square, connectivity), 1, connectivity=connectivity)
        assert (labels[0, square] == 2).float().mean() > 0.85  # corners may be cut


@both_connectivities
def test_a_border_follows_weak_edges(connectivity):
    y, x = torch.meshgrid(torch.arange(60), torch.arange(70), indexing="ij")
    truth = (x > 35 + 12 * torch.sin(y / 6)).long()
    steps = [(0, -1), (-1, 0), (-1, -1), (-1, 1)][: connectivity // 2]
    weights = torch.stack([torch.where(truth == truth.roll(step, (0, 1)), 1, 0.01) for step in steps])
    costs = torch.zeros(1, 2, 60, 70)
    costs[0, 1, 20:40, 3] = costs[0, 0, 20:40, 66] = math.inf  # two scribbles
    assert torch.equal(alpha_expansion(costs, weights[None], connectivity=connectivity)[0], truth)


@both_connectivities
def test_a_line_between_weak_edges_needs_little_evidence(connectivity):
    line = torch.zeros(40, 40, dtype=torch.long)
    line[9:13] = 1
    weights = torch.ones(1, connectivity // 2, 40, 40)
    weights[0, 1:, [8, 12]] = 0.001
    costs = torch.stack([0.01 * line, 5.0 * (1 - line)])[None]
    assert torch.equal(alpha_expansion(costs, weights, connectivity=connectivity)[0], line)


@both_connectivities
def test_equal_edge_weights_act_as_one_and_edges_off_the_image_are_ignored(connectivity):
    costs, weights = scene(), torch.full((1, 4, 45, 51), 0.75)
    weights[:, 1:, -1] = weights[:, 3, :, 0] = 0
    weights[:, [0, 2], :, -1] = 1000
    before = weights.clone()
    labels = alpha_expansion(costs, weights[:, : connectivity // 2], connectivity=connectivity)
    assert torch.equal(labels, alpha_expansion(costs, 0.75, connectivity=connectivity))
    assert torch.equal(weights, before)


@both_connectivities
def test_random_edge_weights_come_close_to_exact(connectivity):
    costs, weights = scene(4, 80, 91, blur=3), 8 / connectivity * torch.rand(1, connectivity // 2, 80, 91)
    costs -= costs.amin(1, keepdim=True)
    results = [alpha_expansion(costs, weights, connectivity=connectivity, exact=e) for e in (False, True)]
    fast, exact = (potts_energy(costs, labels, weights, connectivity=connectivity) for labels in results)
    assert exact <= fast <= 1.01 * exact


def test_large_moves_are_cut_in_bands(monkeypatch):
    costs = scene(3, 90, 90)
    costs -= costs.amin(1, keepdim=True)
    whole = potts_energy(costs, alpha_expansion(costs, 1), 1)
    sizes = record_graph_sizes(monkeypatch)
    monkeypatch.setattr(moves, "_LOCAL_NODES", 300)
    assert potts_energy(costs, alpha_expansion(costs, 1), 1) <= 1.01 * whole
    assert max(sizes) == 300


def test_a_warm_start_is_never_made_worse_nor_overwritten():
    costs = scene(blur=3)
    best = alpha_expansion(costs, 2, exact=True)
    assert torch.equal(alpha_expansion(costs, 2, initial=best), best)
    initial = torch.randint(4, best.shape, dtype=torch.int32)
    before = initial.clone()
    labels = alpha_expansion(costs, 2, initial=initial)
    assert potts_energy(costs, labels, 2) < potts_energy(costs, initial, 2)
    assert torch.equal(initial, before)


def test_a_warm_start_does_not_hide_a_broad_faint_region():
    costs = torch.zeros(1, 2, 80, 80)
    costs[0, 1, :40], costs[0, 1, 40:] = 0.05, -0.05
    labels = alpha_expansion(costs, 1, initial=torch.zeros(1, 80, 80, dtype=torch.long))
    assert torch.equal(labels, costs.argmin(1))


@both_modes
def test_ties_go_to_the_lowest_index(exact):
    flat = torch.full((1, 4, 30, 31), 0.3)
    assert not alpha_expansion(flat, 0.1, exact=exact).any()
    assert not alpha_expansion(flat, 0.1, exact=exact, initial=torch.full((1, 30, 31), 2)).any()
    twins = scene(3, 90, 90)[:, [0, 1, 2, 1, 0]]
    for initial in (None, torch.full((1, 90, 90), 3)):
        assert alpha_expansion(twins, 0.7, exact=exact, initial=initial).unique().tolist() == [0, 1, 2]


@pytest.mark.parametrize("weight", [0.1, torch.full((1, 2, 60, 60), 0.1)])
def test_ties_over_flat_costs_end_in_a_few_cuts(weight, monkeypatch):
    costs = torch.zeros(1, 3, 60, 60)
    costs[0, 1:, :, 0] = costs[0, ::2, 0, 20:] = costs[0, :2, -1, 20:] = math.inf
    sizes = record_graph_sizes(monkeypatch)
    labels = alpha_expansion(costs, weight, exact=True)
    assert potts_energy(costs, labels, weight).item() == pytest.approx(0.1 * 2 * 41)
    assert sum(size > 1000 for size in sizes) < 15


@pytest.mark.parametrize("weight", [0, 1e-60, torch.zeros(1, 2, 45, 51), torch.tensor(0)])
def test_no_weight_gives_the_cheapest_labels(weight):
    costs = scene()
    assert torch.equal(alpha_expansion(costs, weight), costs.argmin(1))
    if not torch.as_tensor(weight, dtype=torch.float64).any():
        assert torch.equal(alpha_expansion(costs.round(), weight), costs.round().argmin(1))


@both_modes
@pytest.mark.parametrize("weight", [1e4, 1e9, 1e15, 1e30])
def test_a_huge_weight_gives_the_best_single_label(weight, exact):
    costs = torch.rand(1, 5, 33, 40)
    costs[:, 3] -= 0.05
    assert (alpha_expansion(costs, weight, exact=exact) == 3).all()


@both_modes
@pytest.mark.parametrize("scale", [2.0**-100, 2.0**-20, 2.0**120])
def test_scale_does_not_matter(scale, exact):
    costs = scene()
    for weight in (0.8, torch.rand(1, 2, 45, 51)):
        labels = alpha_expansion(costs, weight, exact=exact)
        assert torch.equal(alpha_expansion(scale * costs, scale * weight, exact=exact), labels)


def test_float64_keeps_differences_on_a_large_offset():
    costs = (64 * scene()).round().double()
    assert torch.equal(alpha_expansion(costs + 1e12, 50), alpha_expansion(costs, 50))


@both_modes
@both_connectivities
def test_infinite_costs_forbid_labels(connectivity, exact):
    costs = scene()
    costs[(torch.rand_like(costs) < 0.7) & (torch.randint(4, (45, 51)) != torch.arange(4)[:, None, None])] = (
        math.inf
    )
    for weight, initial in [(1, None), (1e20, None), (1, costs.argmax(1))]:
        labels = alpha_expansion(costs, weight, connectivity=connectivity, exact=exact, initial=initial)
        assert costs.gather(1, labels[:, None]).isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_any_dtype_layout_and_device_with_gradients(dtype, device):
    costs = (8 * scene()).round()
    given_costs = costs.to(device, dtype, memory_format=torch.channels_last).requires_grad_()
    labels = alpha_expansion(given_costs, torch.tensor(6.0, device=device, requires_grad=True))
    assert (labels.dtype, labels.device) == (torch.int64, given_costs.device)
    assert torch.equal(labels.cpu(), alpha_expansion(costs, 6))
    assert torch.equal(given_costs.cpu().float(), costs)


def test_fake_cuda_costs_give_cuda_labels():
    with FakeTensorMode():
        labels = alpha_expansion(torch.empty(2, 3, 20, 30, device="cuda"), 1.0)
    assert (labels.shape, labels.dtype, labels.device.type) == ((2, 20, 30), torch.int64, "cuda")


@pytest.mark.parametrize("weights", [torch.rand(3, 2, 45, 51), torch.rand(1, 2, 45, 51)])
def test_images_of_a_batch_are_independent(weights):
    costs = torch.cat([scene(), 100 * scene(), scene()])
    alone = [
        alpha_expansion(c[None], w[None]) for c, w in zip(costs, weights.expand(3, -1, -1, -1), strict=True)
    ]
    assert torch.equal(alpha_expansion(costs, weights), torch.cat(alone))


@both_connectivities
@pytest.mark.parametrize("shape", [(1, 701), (701, 1), (2, 350), (350, 2)])
def test_narrow_images(shape, connectivity):
    truth = (torch.arange(math.prod(shape)) // 100 % 3).view(1, *shape)
    if shape == (2, 350):
        truth = truth[:, :1].expand(1, *shape)
    costs = 0.1 * torch.rand(1, 3, *shape) - one_hot(truth).movedim(3, 1)
    for weight in (1, torch.ones(1, connectivity // 2, *shape)):
        assert torch.equal(alpha_expansion(costs, weight, connectivity=connectivity), truth)


@pytest.mark.parametrize("shape", [(0, 3, 4, 5), (2, 3, 0, 5), (2, 1, 20, 30)])
def test_nothing_to_choose(shape):
    labels = alpha_expansion(torch.rand(shape), 1)
    assert torch.equal(labels, torch.zeros(shape[0], *shape[2:], dtype=torch.long))
    assert potts_energy(torch.zeros(shape), labels, 1).tolist() == [0] * shape[0]


def spoiled(shape, index, value):
    tensor = torch.ones(shape)
    tensor[index] = value
    return tensor


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"costs": spoiled((2, 3, 4, 5), (1, 2, 3, 4), math.nan)},
            "costs .* nan in image 1 at row 3, column 4",
        ),
        ({"costs": spoiled((2, 3, 4, 5), (0, 1, 0, 0), math.nan), "weight": 0}, "costs .* nan"),
        ({"costs": spoiled((2, 3, 4, 5), (0, 1, 0, 0), -math.inf)}, "costs .* got -inf"),
        ({"costs": spoiled((2, 3, 4, 5), (0, slice(3), 1, 2), math.inf)}, "costs .* only inf .* row 1"),
        ({"costs": torch.ones(3, 4, 5)}, r"costs .* \(3, 4, 5\)"),
        ({"costs": torch.ones(2, 0, 4, 5)}, "costs .* one class"),
        ({"costs": torch.ones(2, 3, 4, 5).long()}, "costs .* torch.int64"),
        ({"costs": np.ones((2, 3, 4, 5))}, "costs .* ndarray"),
        ({"costs": torch.ones(1).expand(1, 2, 2**16, 2**16)}, "costs .* pixels"),
        ({"weight": -0.5}, "weight .* -0.5"),
        ({"weight": math.nan}, "weight .* nan"),
        ({"weight": math.inf}, "weight .* inf"),
        ({"weight": 1e308}, r"weight .* 1e\+308"),
        ({"weight": "1"}, "weight .* str"),
        ({"weight": spoiled((2, 2, 4, 5), (1, 1, 1, 1), -2)}, "weight .* -2"),
        ({"weight": spoiled((2, 2, 4, 5), (1, 1, 1, 1), math.nan)}, "weight .* nan"),
        ({"weight": torch.ones(2, 4, 4, 5)}, r"weight .* \(2, 2, 4, 5\), got \(2, 4, 4, 5\)"),
        ({"weight": torch.ones(3, 2, 4, 5)}, r"weight .* got \(3, 2, 4, 5\)"),
        ({"connectivity": 6}, "connectivity .* 6"),
        ({"initial": torch.ones(2, 5, 4).long()}, r"initial .* \(2, 5, 4\)"),
        ({"initial": torch.ones(2, 4, 5)}, "initial .* torch.float32"),
        ({"initial": torch.full((2, 4, 5), 3)}, "initial .* 0 to 2, got 3"),
        ({"initial": torch.full((2, 4, 5), -1)}, "initial .* got -1"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        alpha_expansion(**{"costs": torch.ones(2, 3, 4, 5), "weight": 1, **arguments})


def test_energy_refuses_labels_out_of_range():
    with pytest.raises(ValueError, match="labels must be from 0 to 2, got -1"):
        potts_energy(torch.ones(1, 3, 4, 5), torch.full((1, 4, 5), -1), 1)


def test_pymaxflow_is_not_loaded_before_a_cut():
    program = "import sys; from torchtex import alpha_expansion; sys.exit('maxflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
