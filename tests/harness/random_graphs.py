"""Seeded random graphs. `python -m harness.random_graphs FIRST LAST` runs many, from tests/."""

import multiprocessing
import sys

import onnx

from .command import attempt
from .compare import check
from .generator import Generator
from .models import Case


def check_seed(seed):
    """Returns whether the graph converted. Only TFLite Micro and open sizes may refuse one."""
    generator = Generator(seed)
    outputs, tolerance = generator.quantized_graph() if seed % 3 == 0 else generator.float_graph()
    flags = ["--io-layout", "channels-last"] * generator.pick(0, 1)
    if not generator.has_open_sizes:
        flags += generator.pick(
            [], [], [], ["--no-group-conv"], ["--target", "micro"], ["--target", "gpu"]
        )

    def converts(names):
        case = Case(generator.builder.model(*names).proto, generator.feed)
        process, data = attempt(case, flags)
        may_refuse = "micro" in flags or "[open_dimension]" in process.stderr
        if data is None and process.returncode == 1 and may_refuse:
            return False
        return bool(check(case, *flags, **tolerance))

    try:
        return converts(outputs)
    except Exception as error:
        # Shrinks the graph to the first value that is wrong by itself.
        for value in generator.values if seed % 3 else []:
            try:
                converts([value.name])
            except Exception:
                outputs = [value.name]
                break
        text = onnx.printer.to_text(generator.builder.model(*outputs).proto.graph)
        raise AssertionError(
            f"seed {seed}, flags {flags}, outputs {outputs}: {error}\n{text}"
        ) from error


def _exit_with_verdict(seed):
    try:
        sys.exit(0 if check_seed(seed) else 3)
    except AssertionError as error:
        print(" ".join(str(error).split("\nmain")[0].split())[:400], flush=True)
        sys.exit(1)


def main(first, last):
    """Each graph gets a process of its own, since a runtime may abort."""
    verdicts = {"right": 0, "refused": 0, "failed": 0}
    for seed in range(first, last):
        process = multiprocessing.get_context("fork").Process(
            target=_exit_with_verdict, args=[seed]
        )
        process.start()
        process.join()
        if process.exitcode < 0:
            print(f"seed {seed}: signal {-process.exitcode}", flush=True)
        verdicts[{0: "right", 3: "refused"}.get(process.exitcode, "failed")] += 1
    print(verdicts)
    return verdicts["failed"]


if __name__ == "__main__":
    sys.exit(bool(main(int(sys.argv[1]), int(sys.argv[2]))))
