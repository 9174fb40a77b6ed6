"""The onnx2lite command."""

import os
import sys

from . import _native


def main() -> int:
    return _native.run([os.fsencode(argument) for argument in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
