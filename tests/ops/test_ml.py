"""ai.onnx.ml, on real exports from scikit-learn and LightGBM."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import ensemble, impute, linear_model, pipeline, preprocessing, svm, tree
from sklearn.datasets import load_digits, load_wine

from harness import check, convert, live, rand, refused, run_litert, run_micro, single

ML = "ai.onnx.ml."
f32 = np.float32
_WINE, CLASSES = load_wine(return_X_y=True)
WINE = preprocessing.scale(_WINE).astype(f32)
SAMPLES = WINE[::3] + rand(60, 13) / 2
CLASSIFIERS = {
    "tree": lambda: tree.DecisionTreeClassifier(random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(11, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0),
    "logistic": linear_model.LogisticRegression,
    "rbf": svm.SVC,
    "polynomial": lambda: svm.SVC(kernel="poly", coef0=1),
    "probabilities": lambda: svm.SVC(probability=True, random_state=0),
    "pipeline": lambda: pipeline.make_pipeline(
        impute.SimpleImputer(),
        preprocessing.StandardScaler(),
        preprocessing.Normalizer(),
        linear_model.LogisticRegression(),
    ),
}
REGRESSORS = {
    "forest": lambda: ensemble.ExtraTreesRegressor(7, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingRegressor(n_estimators=8, random_state=0),
    "ridge": linear_model.Ridge,
    "rbf": svm.SVR,
    "sigmoid": lambda: svm.SVR(kernel="sigmoid"),
    "one_class": svm.OneClassSVM,
}


@pytest.mark.parametrize("labels", [[0, 1, 1], [7, -2, 40]], ids=["two", "three"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier(name, labels):
    fitted = CLASSIFIERS[name]().fit(WINE, np.take(labels, CLASSES))
    check(to_onnx(fitted, WINE[:1], options={"zipmap": False}), inputs={"X": SAMPLES})


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressor(name):
    check(to_onnx(REGRESSORS[name]().fit(WINE, WINE[:, 0]), WINE[:1]), inputs={"X": SAMPLES})


@pytest.mark.parametrize("classes", [2, 3])
def test_lightgbm_with_missing_values_and_categories(classes):
    x = np.where(rand(*WINE.shape) > 0.7, np.nan, WINE)
    x[:, 0] = CLASSES * 2 + rand(len(x), dtype=int, low=0, high=2)
    fitted = lightgbm.LGBMClassifier(n_estimators=8, min_data_per_group=5, n_jobs=1, verbose=-1)
    fitted.fit(x, CLASSES % classes, categorical_feature=[0])
    proto = onnxmltools.convert_lightgbm(
        fitted, initial_types=[("X", FloatTensorType([None, 13]))], zipmap=False
    )
    check(proto, inputs={"X": x}, expected=[fitted.predict(x), fitted.predict_proba(x).astype(f32)])


def test_a_forest_of_100_trees_runs_on_a_microcontroller():
    x, y = load_digits(return_X_y=True)
    x = x.astype(f32)
    forest = ensemble.RandomForestClassifier(100, random_state=0).fit(x[:1200], y[:1200])
    file = convert(to_onnx(forest, x[:1]), "--target", "micro", "--batch", len(x[1200:]))
    file.assert_warns("ZipMap.*interface_changed")
    labels, _ = run_micro(file, {"X": x[1200:]}).values()
    np.testing.assert_array_equal(labels, forest.predict(x[1200:]))
    assert file.ops.total() < 10 * max(one.get_depth() for one in forest.estimators_) + 20


def test_text_labels_become_indices():
    fitted = linear_model.LogisticRegression().fit(WINE, np.take(["red", "rosé", "white"], CLASSES))
    file = convert(to_onnx(fitted, WINE[:1]))
    file.assert_warns("0 for 'red', 1 for 'rosé', 2 for 'white'.*interface_changed")
    labels, _ = run_litert(file, {"X": SAMPLES}).values()
    np.testing.assert_array_equal(fitted.classes_[labels], fitted.predict(SAMPLES))


def stump(mode, threshold, **attributes):
    lists = {
        "nodes_treeids": [0] * 3,
        "nodes_nodeids": [0, 2, 1],
        "nodes_featureids": [0] * 3,
        "nodes_modes": [f"BRANCH_{mode}", "LEAF", "LEAF"],
        "nodes_values": [threshold, 0.0, 0.0],
        "nodes_truenodeids": [2, 0, 0],
        "nodes_falsenodeids": [1, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [2, 1],
        "target_ids": [0, 1],
        "target_weights": [3.0, -2.0],
    }
    x = f32(
        [0, -0.0, 1e-30, -1e-30, 1, *np.nextafter(f32(1), f32([0, 2])), np.inf, -np.inf, np.nan]
    )
    return single(ML + "TreeEnsembleRegressor", x[:, None], n_targets=2, **lists | attributes)


@pytest.mark.parametrize("tracks_true", [0, 1])
@pytest.mark.parametrize("threshold", [0.0, 1.0])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_every_comparison_at_its_threshold(mode, threshold, tracks_true):
    check(stump(mode, threshold, nodes_missing_value_tracks_true=[tracks_true, 0, 0]))


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("function", ["AVERAGE", "MIN", "MAX"])
def test_aggregates_and_transforms(function, transform):
    check(stump("LEQ", 0.0, aggregate_function=function, post_transform=transform))


def test_broken_trees_are_refused():
    refused(stump("LEQ", 0.0, nodes_truenodeids=[0, 0, 0]), match="a tree has a cycle")
    refused(stump("LEQ", 0.0, nodes_truenodeids=[9, 0, 0]), match="tree 0 has no node 9")
    refused(stump("LEQ", 0.0, nodes_featureids=[1, 0, 0]), match="feature 1 of 1")


def test_preprocessing():
    x = f32([[0, 0, 0], [1, np.nan, -3], [2, 5, 0.5]])
    finite, integers = np.nan_to_num(x), np.int64([[3, 0], [-1, 7]])
    for norm in ("MAX", "L1", "L2"):
        check(single(ML + "Normalizer", finite, norm=norm))
    check(single(ML + "Imputer", x, imputed_value_floats=[7.0, 8, 9], replaced_value_float=np.nan))
    check(single(ML + "Imputer", integers, imputed_value_int64s=[4], replaced_value_int64=-1))
    check(single(ML + "OneHotEncoder", integers, cats_int64s=[7, 3, 5]))
    check(single(ML + "FeatureVectorizer", finite, live(finite + 1), inputdimensions=[2, 4]))
    case = single(
        ML + "LabelEncoder",
        x,
        keys_floats=[5.0, np.nan, 0],
        values_int64s=[1, 2**40, 3],
        default_int64=9,
    )
    case.proto.opset_import[1].version = 4
    check(case)


def test_a_forest_compares_float64_features_with_all_their_bits():
    tree = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [2.0**30, 0, 0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [1.0, 2.0],
    }
    x = 2**30 + np.float64([[-1], [0], [1e-3], [np.nan]])
    assert not check(single(ML + "TreeEnsembleRegressor", x, n_targets=1, **tree)).warnings
    scaler = single(ML + "Scaler", x, offset=[2.0**30], scale=[1.0])
    refused(scaler, match="float64; --allow-narrowing")
