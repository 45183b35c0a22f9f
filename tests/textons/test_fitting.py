import math

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from torch.testing import assert_close

import torchtex
from torchtex.textons.points import as_image


def blobs(count=6, each=300, depth=3):
    shapes = torch.randn(count, depth, depth)
    return (15 * torch.randn(count, 1, depth) + torch.randn(count, each, depth) @ shapes).flatten(0, 1)


def inertia(points, centres):
    return torch.cdist(points.double(), centres.double()).amin(1).square().sum()


@pytest.mark.parametrize("offset", [0, 1e4])
def test_kmeans_is_as_good_as_scikit_learn(device, offset):
    points = blobs() + offset
    theirs = torch.from_numpy(KMeans(6, n_init=3, random_state=0).fit(points.numpy()).cluster_centers_)
    ours = torchtex.kmeans(points.to(device), 6)
    assert ours.device.type == device.type
    assert inertia(points, ours.cpu()) < 1.001 * inertia(points, theirs)


def test_kmeans_with_more_clusters_than_distinct_points(device):
    points = torch.tensor([[0.0, 1.0], [5.0, 5.0]], device=device).repeat(2, 1)
    assert set(map(tuple, torchtex.kmeans(points, 9).tolist())) == {(0, 1), (5, 5)}


def test_kmeans_follows_its_seed_and_leaves_the_global_generator_alone(device):
    points = torch.randn(500, 4).to(device)
    state = torch.get_rng_state()
    first, again, other = (torchtex.kmeans(points, 8, seed=seed) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("points", "clusters", "message"),
    [
        (torch.ones(0, 2), 2, r"points must not be empty, got shape \(0, 2\)"),
        (torch.tensor([[math.nan]]), 1, r"points must be finite, got \[nan\]"),
        (torch.ones(4), 1, r"points must have shape \(N, D\), got \(4,\)"),
        (torch.ones(4, 1), 0, "clusters must be from 1 to 65536, got 0"),
    ],
)
def test_kmeans_refuses(points, clusters, message):
    with pytest.raises(ValueError, match=message):
        torchtex.kmeans(points, clusters)


def test_mixture_matches_scikit_learn(device):
    points = blobs()
    theirs = GaussianMixture(6, random_state=0, n_init=2).fit(points.double().numpy())
    ours = torchtex.GaussianMixture(6, 3).fit(points.to(device), floor=1e-6)
    assert ours(as_image(points.to(device))).mean().item() == pytest.approx(
        theirs.score(points.numpy()), abs=0.01
    )
    order = torch.cdist(torch.from_numpy(theirs.means_).float(), ours.means.cpu()).argmin(1)
    np.testing.assert_allclose(ours.covariances.cpu()[order], theirs.covariances_, rtol=0.02, atol=0.02)


def test_mixture_density_is_that_of_its_parameters(device):
    mixture = torchtex.GaussianMixture(3, 2).fit(torch.randn(400, 2).pow(3).to(device))
    gaussians = torch.distributions.MultivariateNormal(mixture.means, mixture.covariances)
    points = torch.randn(50, 2).to(device)
    each = gaussians.log_prob(points[:, None]) + mixture.weights.log()
    assert_close(mixture(as_image(points)).flatten(), each.logsumexp(1), rtol=1e-4, atol=1e-4)
    assert torch.equal(mixture.likeliest(as_image(points)).flatten(), each.argmax(1))


@pytest.mark.parametrize(
    "points", [torch.ones(9, 3), torch.ones(1, 3), torch.arange(99.0)[:, None].repeat(1, 3)]
)
def test_mixture_of_degenerate_points_is_finite(points):
    assert torchtex.GaussianMixture(4, 3).fit(points)(as_image(points)).isfinite().all()


def test_pca_matches_scikit_learn(device):
    points = blobs(depth=5)
    theirs = torch.from_numpy(PCA(2).fit_transform(points.double().numpy())).float()
    ours = torchtex.PCA(2, 5).fit(points.to(device))(as_image(points).to(device))[0, :, 0].T.cpu()
    assert_close(ours, theirs * (ours * theirs).sum(0).sign(), rtol=0, atol=1e-3)


@pytest.mark.parametrize("method", ["kmeans", "mixture"])
def test_dictionary_learns_from_the_whole_stream(device, method):
    def stream():
        for level in 0, 10, 20, 30:
            batch = level + torch.randn(2, 3, 40, 50, device=device)
            batch[0, 1, :5] = math.nan
            yield batch

    dictionary = torchtex.TextonDictionary(4, 3, method).fit(stream(), pixels=400)
    assert_close(
        dictionary.centres.mean(1).sort().values.cpu(), torch.tensor([0.0, 10, 20, 30]), atol=0.3, rtol=0
    )
    assert dictionary(dictionary.centres[:, :, None, None]).flatten().tolist() == [0, 1, 2, 3]


def test_dictionary_samples_pixels_evenly():
    stream = [torch.zeros(1, 1, 30, 100), torch.ones(1, 1, 90, 100)]
    assert torchtex.TextonDictionary(1, 1).fit(stream, pixels=2000).centres.item() == pytest.approx(
        0.75, abs=0.03
    )


def test_dictionary_needs_pixels():
    with pytest.raises(ValueError, match="at least one finite pixel"):
        torchtex.TextonDictionary(2, 1).fit([])


def test_pictures_give_back_their_textons():
    bank = torchtex.RingWedge(3, 3, 11)
    centres = bank(torch.rand(4, 1, 11, 11))[:, :, 5, 5]
    pictures = torchtex.texton_pictures(bank.kernels, centres)
    assert_close(bank(pictures[:, None])[:, :, 5, 5], centres, atol=1e-3, rtol=0)


def test_kmeans_of_many_points_fits_them_all_and_keeps_a_rare_cluster():
    points = torch.randn(100_000, 2) + 10 * torch.randint(2, (100_000, 1))
    points[0] = 1e4
    centres = torchtex.kmeans(points, 3)
    codes = torch.cdist(points, centres).argmin(1)
    assert (codes == codes[0]).sum() == 1
    for code, centre in enumerate(centres):
        torch.testing.assert_close(centre, points[codes == code].mean(0), rtol=0, atol=1e-4)
