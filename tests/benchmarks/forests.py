"""Forests of 100 trees in LiteRT beside ONNX Runtime, on one thread."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import datasets, ensemble, tree

from common import COMMAND, Array, loaded, medians_in_turns, pins, run

TREES, FEATURES, TRAINING_ROWS = 100, 30, 4000
BATCHES = 1, 1000
REPEATS = 100
X, CLASSES = datasets.make_classification(
    TRAINING_ROWS + max(BATCHES), FEATURES, n_informative=12, n_classes=3, random_state=0
)
X = X.astype(np.float32)
AMOUNTS = X[:, 0] * X[:, 1] + np.sin(X[:, 2:]).sum(axis=1) + CLASSES


def exported(estimator: Any, y: Array, x: Array = X) -> Any:
    estimator.fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS])
    if isinstance(estimator, lightgbm.LGBMModel):
        types = [("X", FloatTensorType([None, FEATURES]))]
        return onnxmltools.convert_lightgbm(estimator, initial_types=types, zipmap=False)
    return to_onnx(estimator, X[:1], options={"zipmap": False} if y is CLASSES else None)


def with_one_tree(x: Array, y: Array) -> Any:
    """Trees of four levels, but for one that fits these samples."""
    forest = ensemble.RandomForestRegressor(TREES, max_depth=4, max_features=5, random_state=0)
    forest.fit(X, AMOUNTS)
    forest.estimators_[0] = tree.DecisionTreeRegressor(random_state=0).fit(x, y)
    return to_onnx(forest, X[:1])


def random_forest(kind: Any, y: Array, depth: int | None) -> Any:
    return exported(kind(TREES, max_depth=depth, max_features=5, random_state=0), y)


def boosted(kind: Any, y: Array, x: Array = X, **settings: int) -> Any:
    return exported(kind(n_estimators=TREES, n_jobs=1, verbose=-1, **settings), y, x)


WITH_GAPS = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
MODELS: dict[str, Callable[[], Any]] = {
    "gradient boosting, depth 3": lambda: exported(
        ensemble.GradientBoostingRegressor(max_features=5, random_state=0), AMOUNTS
    ),
    "boosting, depth 6": lambda: boosted(
        lightgbm.LGBMRegressor, AMOUNTS, max_depth=6, num_leaves=64, min_child_samples=1
    ),
    "LightGBM, 31 leaves": lambda: boosted(lightgbm.LGBMRegressor, AMOUNTS),
    "LightGBM, 2 classes, missing values": lambda: boosted(
        lightgbm.LGBMClassifier, CLASSES % 2, WITH_GAPS
    ),
    "random forest, 3 classes, depth 8": lambda: random_forest(
        ensemble.RandomForestClassifier, CLASSES, 8
    ),
    "random forest, 3 classes": lambda: random_forest(
        ensemble.RandomForestClassifier, CLASSES, None
    ),
    "random forest, regression, depth 8": lambda: random_forest(
        ensemble.RandomForestRegressor, AMOUNTS, 8
    ),
    "random forest, regression": lambda: random_forest(
        ensemble.RandomForestRegressor, AMOUNTS, None
    ),
    "depth 4, and one full tree": lambda: with_one_tree(X, AMOUNTS),
    # Each split takes off the largest amount.
    "depth 4, and one chain of 60": lambda: with_one_tree(
        np.sort(X[:61], 0), 4.0 ** np.arange(-10, 51)
    ),
}


def in_litert(path: Path, x: Array) -> Callable[[], object]:
    """It copies the input and the outputs, as a call of ONNX Runtime does."""
    interpreter = loaded(path, [x])
    slot = interpreter.get_input_details()[0]["index"]
    outputs = [output["index"] for output in interpreter.get_output_details()]

    def call() -> object:
        interpreter.set_tensor(slot, x)
        interpreter.invoke()
        return [interpreter.get_tensor(output) for output in outputs]

    return call


def calls(model: Path, x: Array) -> dict[str, Callable[[], object]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    tasks: dict[str, Callable[[], object]] = {"theirs": partial(session.run, None, {"X": x})}
    for name, flags in ("open", []), ("pinned", pins({"X": x})):
        path = model.with_name(f"{model.stem}-{name}-{len(x)}.tflite")
        run(COMMAND, model, "-o", path, *flags)
        tasks[name] = in_litert(path, x)
    return tasks


def idle(model: Path) -> Path:
    """A model with as many outputs that does next to nothing. Its time is that of the call."""
    proto, path = onnx.load(model), model.with_name("idle.onnx")
    names = [output.name for output in proto.graph.output]
    proto.graph.ClearField("node")
    proto.graph.ClearField("initializer")
    proto.graph.ClearField("output")
    for name, op_type in zip(names, ("Neg", "Abs"), strict=False):
        proto.graph.node.append(onnx.helper.make_node(op_type, ["X"], [name]))
        proto.graph.output.append(onnx.ValueInfoProto(name=name, type=proto.graph.input[0].type))
    proto.ClearField("opset_import")
    proto.opset_import.append(onnx.helper.make_opsetid("", 13))
    onnx.save(proto, path)
    return path


def figures(theirs: float, *ours: float) -> list[str]:
    return [f"{1e6 * theirs:.1f}", *(f"{time / theirs:.1f}" for time in ours)]


def measure(model: Path, x: Array, seconds: float) -> list[str]:
    times = medians_in_turns(calls(model, x), 15, seconds)
    return figures(*(time / len(x) for time in times.values()))


def measure_less_the_call(model: Path, seconds: float) -> list[str]:
    """The difference is small, so each call is repeated until the caches are warm."""
    full, empty = calls(model, X[-1:]), calls(idle(model), X[-1:])
    tasks = full | {f"idle {name}": call for name, call in empty.items()}
    repeated = {name: partial(timeit, call, number=REPEATS) for name, call in tasks.items()}
    times = medians_in_turns(repeated, 15, seconds)
    return figures(*((times[name] - times[f"idle {name}"]) / REPEATS for name in full))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="for each forest and batch")
    arguments = parser.parse_args()
    cases = *BATCHES, "1, less the call"
    columns = (f"{batch}: ONNX Runtime, us a sample | open over that | pinned" for batch in cases)
    print("forest", *columns, "size over ONNX's", sep=" | ")
    for name, build in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / "forest.onnx"
            onnx.save(build(), model)
            times = [t for n in BATCHES for t in measure(model, X[-n:], arguments.seconds)]
            times += measure_less_the_call(model, arguments.seconds)
            size = model.with_name("forest-open-1.tflite").stat().st_size / model.stat().st_size
            print(name, *times, f"{size:.2f}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
