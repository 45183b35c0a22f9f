import pickle
import subprocess
import sys

import numpy as np
import pytest
import skimage.data
import torch
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from torchtex import TextureFeatures, texture_table

PHOTOGRAPHS = np.stack([skimage.data.brick(), skimage.data.grass(), skimage.data.gravel()])
CLASSES = np.repeat([0, 1, 2], 8)


def crops(top):
    return PHOTOGRAPHS[:, top : top + 64].reshape(3, 64, 8, 64).transpose(0, 2, 1, 3).reshape(-1, 64, 64)


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_feature_names_out_error",
        "check_mixin_order",
        "check_valid_tag_types",
    ],
)
def test_scikit_learns_checks(check):
    getattr(estimator_checks, check)("TextureFeatures", TextureFeatures())


def test_gives_the_table(device):
    options = {"features": ["glcm", "laws"], "levels": 8, "distances": (1, 2), "value_range": (20, 200)}
    transformer = TextureFeatures(**options, device=device)
    rows = transformer.fit_transform(crops(0))
    _, *columns = texture_table(crops(0)[9], **options).items()
    assert transformer.get_feature_names_out().tolist() == [name for name, _ in columns]
    np.testing.assert_allclose(rows[9], [values.item() for _, values in columns], rtol=1e-5)
    for same in list(crops(0)), torch.from_numpy(crops(0))[:, None]:
        np.testing.assert_allclose(pickle.loads(pickle.dumps(transformer)).transform(same), rows)


def test_data_frames_in_and_out():
    pandas = pytest.importorskip("pandas")
    images = pandas.Series([PHOTOGRAPHS[0, :30, :40], PHOTOGRAPHS[1, :20, :20]], index=["a", "b"])
    frame = TextureFeatures().set_output(transform="pandas").fit_transform(images)
    assert frame.loc["b", "glcm_contrast"] == texture_table(images["b"])["glcm_contrast"]


def test_classifies_in_a_search():
    pipeline = make_pipeline(TextureFeatures(), StandardScaler(), LogisticRegression())
    search = GridSearchCV(pipeline, {"texturefeatures__levels": [8, 32]}, cv=2, error_score="raise")
    assert search.fit(crops(0), CLASSES).score(crops(300), CLASSES) > 0.9


def test_fit_learns_textons():
    features = [{"name": "textons", "descriptor": "ring-wedge", "textons": 8}]
    pipeline = make_pipeline(TextureFeatures(features), StandardScaler(), LogisticRegression())
    assert pipeline.fit(crops(0), CLASSES).score(crops(300), CLASSES) > 0.8
    assert pipeline[0].get_feature_names_out().tolist() == [f"textons_{code}" for code in range(8)]
    assert pipeline[0].features == [{"name": "textons", "descriptor": "ring-wedge", "textons": 8}]
    assert_array_equal(TextureFeatures(features).fit_transform(crops(0)), pipeline[0].transform(crops(0)))
    with pytest.raises(ValueError, match="textons need a fitted dictionary"):
        texture_table(crops(0)[0], features=features)


def test_bad_input():
    with pytest.raises(NotFittedError):
        TextureFeatures().transform(crops(0))
    with pytest.raises(ValueError, match=r"\(N, H, W\).* got \(64, 64\)"):
        TextureFeatures().fit(crops(0)[0])
    with pytest.raises(ValueError, match="bands and axes of the images given to fit"):
        TextureFeatures().fit(crops(0)).transform(crops(0).reshape(-1, 3, 64, 64))


def test_names_the_extra_when_scikit_learn_is_missing():
    script = "import sys; sys.modules['sklearn'] = None; from torchtex import TextureFeatures as T; T()"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'torchtex[sklearn]'" in run.stderr.splitlines()[-1]
