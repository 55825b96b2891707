import pickle

import numpy as np
import pytest
from sklearn.base import is_regressor
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV

from model.hrbf import HRBFRegressor, OnlineHRBFRegressor
from model.hrbf.layer import Layer
from tools.rigs.surface import FINE_LAYER, NOISE, SQUARE, errors, from_patch, sample

both = pytest.mark.parametrize("kind", [HRBFRegressor, OnlineHRBFRegressor])


@pytest.mark.parametrize(("kind", "limit"), [(HRBFRegressor, 0.4), (OnlineHRBFRegressor, 0.6)])
def test_ripples_are_fitted_below_the_noise_with_fine_units_only_there(kind, limit):
    model = kind(bounds=SQUARE).fit(*sample(100_000, seed=1))
    queries, _ = sample(30_000, seed=2)
    assert max(errors(queries, model.predict(queries))) <= limit
    assert from_patch(np.concatenate(model.centres_[FINE_LAYER:])).max() < 1.1
    assert model.noise_ == pytest.approx(NOISE, rel=0.1)


@both
@pytest.mark.parametrize("dimensions", [1, 2, 3, 4])
def test_a_wave_is_fitted_in_any_units_and_dimensions(kind, dimensions):
    random = np.random.default_rng(0)
    cube = random.random((5000, dimensions))
    points, clean = 40 + cube * 10.0 ** np.arange(dimensions), np.sin(4 * cube.mean(axis=1))
    model = kind().fit(points, clean + random.normal(0, 0.1, len(clean)))
    assert np.sqrt(np.mean((model.predict(points) - clean) ** 2)) < 0.04


@both
def test_noise_alone_grows_next_to_nothing(kind):
    random = np.random.default_rng(0)
    model = kind(noise=1).fit(random.random((20_000, 2)), random.normal(size=20_000))
    assert sum(map(len, model.centres_)) <= 21


@both
def test_a_constant_is_exact_even_from_one_point(kind):
    model = kind().fit([[3.0, 4.0]], [7.0])
    assert model.predict([[3, 4], [-100, 100]]) == pytest.approx([7, 7])
    assert model.predict(np.zeros((0, 2))).shape == (0,)


def test_a_height_is_the_gaussian_weighted_mean_of_the_residuals():
    # Far from the borders, where a wide Gaussian's weights sum to a constant.
    random = np.random.default_rng(0)
    x, y = random.random(4000), random.normal(size=4000)
    model = HRBFRegressor(noise=0, bounds=(0, 1), max_layers=6, overlap=1.465).fit(x[:, None], y)
    residuals = y - list(model.staged_predict(x[:, None]))[4]
    gaussian = np.exp(-(((x - 16.5 / 32) / (1.465 / 32)) ** 2))
    assert model.layers_[5].heights[16] == pytest.approx(gaussian @ residuals / gaussian.sum(), rel=0.01)


def test_points_can_be_learned_one_at_a_time_and_across_a_pickle():
    random = np.random.default_rng(0)
    x = random.random((600, 1))
    y = np.sin(9 * x[:, 0]) + random.normal(0, 0.1, 600)
    model = OnlineHRBFRegressor(bounds=[(0, 1)])
    for index in range(600):
        model.partial_fit(x[index : index + 1], y[index : index + 1])
        if index == 300:
            model = pickle.loads(pickle.dumps(model))
    assert model.n_samples_seen_ == 600
    assert np.sqrt(np.mean((model.predict(x) - np.sin(9 * x[:, 0])) ** 2)) < 0.05


def test_a_scan_from_one_side_to_the_other_is_learned():
    points, values = sample(30_000, seed=1)
    order = np.argsort(points[:, 0])
    model = OnlineHRBFRegressor(bounds=SQUARE).fit(points[order], values[order])
    assert errors(points, model.predict(points))[0] < 0.8


def test_each_point_is_added_to_a_layer_at_most_once(monkeypatch):
    added, learn = np.zeros(12, int), Layer.learn

    def counted(layer, points, residuals):
        added[layer.grid.level] += len(points)
        return learn(layer, points, residuals)

    monkeypatch.setattr(Layer, "learn", counted)
    OnlineHRBFRegressor().fit(*sample(20_000, seed=1))
    assert added[0] == added.max() == 20_000


def test_splits_keep_every_point_with_its_value():
    points, values = sample(5000, seed=1)
    rows = OnlineHRBFRegressor(bounds=SQUARE).fit(points, values)._runs.rows()
    assert sorted(map(tuple, rows)) == sorted(zip(*points.T, values, strict=True))


@both
def test_suggestions_go_where_points_are_missing(kind):
    points, values = sample(20_000, seed=1)
    kept = (points > 0.3).any(axis=1)
    suggested = kind(bounds=SQUARE).fit(points[kept], values[kept]).suggest(200, random_state=0)
    assert (suggested < 0.3).all(axis=1).mean() > 0.4  # The hole is 9% of the square.


@both
def test_suggestions_go_where_the_residual_is_high(kind):
    suggested = kind(bounds=SQUARE).fit(*sample(50_000, seed=1)).suggest(200, random_state=0)
    assert (from_patch(suggested) < 1.2).mean() > 0.5  # That is 10% of the square.


@both
def test_scikit_learn_can_tune_and_score_it(kind):
    points, values = sample(2000, seed=1)
    search = GridSearchCV(kind(bounds=SQUARE), {"max_layers": [2, 6]}, cv=2).fit(points, values)
    assert is_regressor(kind())
    assert search.best_params_ == {"max_layers": 6}
    assert search.score(points, values) == pytest.approx(r2_score(values, search.predict(points)))


@both
@pytest.mark.parametrize(
    ("params", "X", "y", "cause"),
    [
        ({}, np.zeros((3, 5)), np.zeros(3), "1 to 4 features"),
        ({}, np.zeros(3), np.zeros(3), "1 to 4 features"),
        ({}, np.zeros((0, 1)), [], "no points"),
        ({}, [[0], [np.nan]], [0, 0], "X holds a value that is NaN"),
        ({}, [[0], [1]], [0, np.inf], "y holds a value that is NaN"),
        ({}, [[0], [1]], [0], "one value for each"),
        ({"noise": -1}, [[0]], [0], "noise must"),
        ({"max_layers": 17}, [[0]], [0], "max_layers must"),
        ({"bounds": [(1, 0)]}, [[0]], [0], "bounds must"),
        ({"bounds": [(0, 1)]}, [[2]], [0], "outside the bounds"),
    ],
)
def test_bad_input_is_refused_with_its_cause(kind, params, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        kind(**params).fit(X, y)


def test_a_refused_group_leaves_the_online_model_as_it_was():
    model = OnlineHRBFRegressor().partial_fit([[0], [1]], [1, 1])
    with pytest.raises(ValueError, match="outside the bounds"):
        model.partial_fit([[0.5], [2]], [9, 9])
    assert model.n_samples_seen_ == 2
    assert model.predict([[0.5]]) == pytest.approx([1])
