"""Finds functions of the library that hold an object with a destructor across a refusal.

Without exceptions a refusal leaves by longjmp, which runs no destructor. With exceptions the
compiler marks exactly these functions, by giving them a landing pad that cleans up.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = """
#include <onnx2lite/calibration_json.hpp>
#include <onnx2lite/onnx2lite.hpp>
#include <onnx2lite/report.hpp>
#include <onnx2lite/self_check.hpp>
bool converts(onnx2lite::Bytes model) {
  onnx2lite::Calibration calibration(nullptr);
  onnx2lite::Report report;
  return onnx2lite::convert<onnx2lite::AllOps, onnx2lite::SelfCheckedPasses>(model).ok();
}

namespace onnx2lite {
void planted_fault(detail::Graph& graph) {
  const std::string text(40, ' ');
  detail::require(graph, text.empty(), {});
}
}
"""
PLANTED_FAULT = "planted_fault"
FAIL, ATTEMPT = "5Arena4fail", "5Arena7attempt"  # As they are mangled.
CALLBACK = r"^_ZNK9onnx2lite\w*?11FunctionRefI\w*clE"
NAME = r'@"?([\w$.]+)"?'


def functions_of(program: str) -> dict[str, str]:
    """The LLVM code of each function, by its mangled name."""
    command = ["clang++", "-std=c++17", "-xc++", "-", "-S", "-emit-llvm", "-o-", "-Iinclude"]
    code = subprocess.check_output(command, input=program, text=True, cwd=ROOT)
    return dict(re.findall(rf"^define [^@\n]*{NAME}(.*?)^}}", code, re.M | re.S))


def refusing(functions: dict[str, str]) -> set[str]:
    """Those from which a refusal may leave, and those that pass such a function on."""
    users: dict[str, set[str]] = {}
    for name, body in functions.items():
        for used in re.findall(NAME, body):
            users.setdefault(used, set()).add(name)
    waiting = [name for name in functions if FAIL in name]
    found: set[str] = set()
    while waiting:
        name = waiting.pop()
        if name not in found:
            found.add(name)
            # A function that makes an attempt is where refusals end.
            waiting += [user for user in users.get(name, ()) if ATTEMPT not in functions[user]]
    return found


def cleans_up_behind(body: str, callees: set[str]) -> bool:
    pads = set(re.findall(r"^([\w.]+):.*\n.*landingpad.*\n\s*cleanup", body, re.M))
    calls = re.findall(rf"invoke [^@\n]*{NAME}\(.*\n.*unwind label %([\w.]+)", body)
    return any(callee in callees and pad in pads for callee, pad in calls)


def main() -> int:
    functions = functions_of(PROGRAM)
    callees = refusing(functions) | {name for name in functions if re.search(CALLBACK, name)}
    suspects = {name: body for name, body in functions.items() if ATTEMPT not in body}
    faults = [name for name, body in suspects.items() if cleans_up_behind(body, callees)]
    if not any(PLANTED_FAULT in name for name in faults):
        print("the planted fault was not found; has the compiler's output changed?")
        return 1
    faults = [name for name in faults if PLANTED_FAULT not in name]
    for name in faults:
        plain = subprocess.check_output(["c++filt", name], text=True).strip()
        print(f"{plain}: holds an object with a destructor across a call that may refuse")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
