"""Seeded random graphs. `python -m harness.random_graphs FIRST LAST` runs many, from tests/.

Further arguments are flags for all of them, such as `--target gpu`.
"""

import multiprocessing
import sys
from dataclasses import dataclass

import onnx

from .command import Converted, attempt
from .compare import HAS_ALL_RUNTIMES, assert_outputs, judge
from .generator import Generator
from .models import Case
from .runtimes import run_gpu


@dataclass
class Trial:
    generator: Generator
    outputs: list
    flags: list
    tolerance: dict  # Empty if the results are exact.

    def case(self, outputs):
        return Case(self.generator.builder.model(*outputs).proto, self.generator.feed)

    def converts(self, outputs):
        """Only a device, an old runtime and open sizes may refuse a graph."""
        process, data = attempt(self.case(outputs), self.flags)
        is_limited = "--target" in self.flags or "--runtime-version" in self.flags
        may_refuse = is_limited or "must be known here" in process.stderr
        if data is None and process.returncode == 1 and may_refuse:
            return False
        assert process.returncode == 0, f"exit {process.returncode}\n{process.stderr}"
        # ONNX Runtime has run the graph node by node. On a few whole ones it fails, or crashes.
        known = {value.name: value.array for value in self.generator.values}
        expected = {name: known[name] for name in outputs}
        file = Converted(data, process)
        judge(file, self.case(outputs), self.flags, expected=expected, **self.tolerance)
        if not self.tolerance and "gpu" in self.flags and HAS_ALL_RUNTIMES:
            in_half, _ = run_gpu(file, self.generator.feed, half=True)
            assert_outputs(file, in_half, expected, "half precision", True, {})
        return True


def draw_graph(generator, seed):
    """Its outputs and tolerance, and the flags that it is meant for. A third has a theme."""
    pick = generator.pick
    if seed % 4 == 0:
        return *generator.quantized_graph(is_asymmetric=seed % 3 == 2), []
    if seed % 3 != 2:
        return *generator.float_graph(), []
    generator.builder.Constant(value_int=0)  # op() cannot read the first node: it takes its name.
    theme = pick("numbers", "numbers", "numbers", "flow", "flow", "indices", "dynamic")
    if theme == "flow":
        generator.edge_size, generator.may_be_empty = None, False
        return *generator.float_graph(generator.TANGLES), ["--target", "micro"]
    if theme == "indices":
        modes = [["--quantize", "float16"], ["--quantize", "dynamic"], ["--target", "gpu"], []]
        return *generator.index_graph(), pick(*modes)
    return *(generator.numbers_graph() if theme == "numbers" else generator.dynamic_graph()), []


def draw(seed, runtime_flags=()):
    generator = Generator(seed)
    pick = generator.pick
    outputs, tolerance, meant_for = draw_graph(generator, seed)
    flags = ["--io-layout", "channels-last"] * pick(0, 1)
    drawn = pick(
        *[[]] * 4,
        ["--no-group-conv"],
        ["--runtime-version", "2.14"],
        ["--target", "micro"],
        ["--target", "gpu"],
    )
    flags += runtime_flags or meant_for or drawn
    pins_all = "--target" in flags
    for name, size in generator.open_sizes.items():
        if pins_all or pick(0, 0, 0, 0, 1):
            flags += ["--dim", f"{name}={size}"]
    if generator.edge_size == 0:
        flags.append("--allow-empty-batch")
    return Trial(generator, outputs, flags, tolerance)


def check_seed(seed, runtime_flags=()):
    """Returns whether the graph converted."""
    trial = draw(seed, runtime_flags)
    try:
        return trial.converts(trial.outputs)
    except Exception as error:
        # Shrinks the graph to the first value that is wrong by itself.
        outputs = trial.outputs
        for value in trial.generator.values if seed % 4 else []:
            try:
                trial.converts([value.name])
            except Exception:
                outputs = [value.name]
                break
        text = onnx.printer.to_text(trial.case(outputs).proto.graph)
        raise AssertionError(
            f"seed {seed}, flags {trial.flags}, outputs {outputs}: {error}\n{text}"
        ) from error


def _work(progress, last, verdicts, runtime_flags):
    while progress.value < last:
        try:
            verdicts[0 if check_seed(progress.value, runtime_flags) else 1] += 1
        except AssertionError as error:
            print(" ".join(str(error).split("\nmain")[0].split())[:500], flush=True)
        progress.value += 1


def main(first, last, runtime_flags):
    """The graphs run in another process, since a runtime may abort."""
    context = multiprocessing.get_context("fork")
    progress, verdicts = context.Value("i", first), context.Array("i", 2)
    while progress.value < last:
        process = context.Process(target=_work, args=[progress, last, verdicts, runtime_flags])
        process.start()
        process.join()
        if process.exitcode != 0:
            print(f"seed {progress.value}: the process ended with {process.exitcode}", flush=True)
            progress.value += 1
    right, refused = verdicts
    failed = last - first - right - refused
    print(f"{right} right, {refused} refused, {failed} failed")
    return failed


if __name__ == "__main__":
    sys.exit(bool(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])))
