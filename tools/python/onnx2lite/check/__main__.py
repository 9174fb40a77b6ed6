"""Converts a model, runs it in ONNX Runtime and LiteRT, and compares every tensor."""

import argparse
import os
import sys
from pathlib import Path

from .. import ConversionError, _native


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onnx2lite-check",
        usage="%(prog)s MODEL.onnx [options] [flags of onnx2lite]",
        description=__doc__,
        epilog="Exit status: 0 within the tolerance, 1 past it or refused, 2 wrong usage.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", type=Path, help="the ONNX model; it comes before any flag of onnx2lite")
    add("--data", type=Path, help="inputs as .npy or .npz, in ONNX's layout [seeded]")
    add("--seed", type=int, default=0)
    add("--tflite", type=Path, help="check this file instead of converting, by its outputs")
    add("--report", type=Path, help="the report written with that file, to check its inside too")
    add("--min-sqnr", type=float, metavar="DB", help="the tolerance [60; float16 30; integers 15]")
    add("--html", type=Path, help="write the findings as one page")
    add("--json", type=Path, help="write the findings as JSON")
    add("--all", action="store_true", help="print every tensor, not only the worst")
    return parser


def _encoded(*texts: Path | str | None) -> list[bytes]:
    return [os.fsencode(text) for text in texts if text is not None]


def main() -> int:
    parser = _parser()
    arguments, flags = parser.parse_known_args()
    try:
        from . import findings, inspection, page
    except ImportError as error:
        parser.exit(1, f"onnx2lite-check: {error}; run: pip install 'onnx2lite[check]'\n")
    try:
        _native.check_outputs(
            os.fsencode(arguments.model),
            _encoded(*flags),
            _encoded(arguments.data, arguments.tflite, arguments.report),
            _encoded(arguments.html, arguments.json),
        )
        found = inspection.inspect(arguments, flags)
        if arguments.html:
            arguments.html.write_text(page.render(found), encoding="utf-8")
        if arguments.json:
            arguments.json.write_text(found.to_json(), encoding="utf-8")
    except (ConversionError, findings.CheckError, OSError, ValueError) as error:
        print(f"onnx2lite-check: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    print(found.to_text(everything=arguments.all))
    return 0 if found.passes else 1


if __name__ == "__main__":
    sys.exit(main())
