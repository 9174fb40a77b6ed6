"""How the time of a conversion grows with ten times the graph, for graphs of awkward kinds."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx.parser

from common import COMMAND, medians_in_turns, run


def listed(pattern: str, count: int, separator: str = ", ") -> str:
    return separator.join(pattern.format(k=k, next=k + 1) for k in range(count))


def many_outputs(count: int) -> str:
    steps = listed("y{next} = Sigmoid(y{k})", count, " ")
    return f"(float[1,4] y0) => ({listed('y{next}', count)}) {{ {steps} }}"


def many_open_inputs(count: int) -> str:
    inputs = listed("float[n{k},2,2] x{k}", count)
    steps = listed("s{k} = Shape(x{k})  t{k} = Exp(x{k})  y{k} = Reshape(t{k}, s{k})", count, " ")
    return f"({inputs}) => ({listed('y{k}, s{k}', count)}) {{ {steps} }}"


def split_of_concat(count: int) -> str:
    return f"""(float[1,2,4,4] y0) => (z) {{ {listed("y{next} = Sigmoid(y{k})", count, " ")}
      all = Concat<axis=1>({listed("y{next}", count)})
      {listed("p{k}", count)} = Split<axis=1, num_outputs={count}>(all)
      {listed("q{k} = Exp(p{k})", count, " ")}  z = Concat<axis=2>({listed("q{k}", count)}) }}"""


def chain(count: int) -> str:
    block = "c{k} = Conv(y{k}, w)  r{k} = Relu(c{k})  y{next} = Add(r{k}, y{k})"
    weights = "<float[2,2,1,1] w = {1, 2, 3, 4}>"
    return f"(float[1,2,8,8] y0) => (y{count}) {weights} {{ {listed(block, count, ' ')} }}"


def ratio(kind: Callable[[int], str], count: int, folder: Path) -> None:
    tasks = {}
    for size in (count, 10 * count):
        path = folder / f"{size}.onnx"
        header = '<ir_version: 10, opset_import: ["": 21]> main '
        onnx.save(onnx.parser.parse_model(header + kind(size)), path)
        tasks[str(size)] = partial(run, COMMAND, path, "--quiet", "--no-self-check")
    small, large = medians_in_turns(tasks, 5).values()
    print(f"{kind.__name__}: {large:.2f} s for {10 * count:,}, {large / small:.1f} times {count:,}")


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    with tempfile.TemporaryDirectory() as folder:
        for kind in (chain, many_outputs, many_open_inputs, split_of_concat):
            ratio(kind, count, Path(folder))


if __name__ == "__main__":
    main()
