"""Builds the last commit into a source distribution, a wheel and a static command.

It needs tests/requirements-all.txt. The dependencies come by the files in subprojects/, and go into
the source distribution, so that it builds without a network.
"""

import argparse
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STATIC = ["--default-library=static", "--prefer-static", "--strip"]


def python(module: str, *arguments: object) -> None:
    subprocess.run([sys.executable, "-m", module, *map(str, arguments)], check=True)


def build_packages(source: Path, out: Path, wraps: list[str]) -> None:
    """The wheel is built from the source distribution, which thereby proves complete."""
    settings = [f"-Csetup-args={flag}" for flag in wraps]
    settings += ["-Cdist-args=--include-subprojects"] if wraps else []
    python("build", "--no-isolation", *settings, source)
    (archive,), (wheel,) = (list((source / "dist").glob(end)) for end in ("*.tar.gz", "*.whl"))
    shutil.copy(archive, out)
    if platform.system() == "Linux":
        python("auditwheel", "repair", "--strip", "--wheel-dir", out, wheel)
    else:
        shutil.copy(wheel, out)


def build_command(source: Path, out: Path, wraps: list[str]) -> None:
    # macOS has no static C library.
    linking = ["-Dcpp_link_args=-static"] if platform.system() == "Linux" else []
    build, prefix = source / "build", source / "installed"
    python(
        "mesonbuild.mesonmain",
        "setup",
        build,
        source,
        f"--prefix={prefix}",
        *STATIC,
        *linking,
        *wraps,
    )
    python("mesonbuild.mesonmain", "install", "-C", build, "--quiet", "--skip-subprojects")
    (command,) = (prefix / "bin").iterdir()
    name = f"onnx2lite-{platform.system()}-{platform.machine()}{command.suffix}"
    shutil.copy(command, out / name.lower())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default=ROOT / "dist")
    parser.add_argument(
        "--system-dependencies",
        action="store_true",
        help="fetch nothing; the source distribution then needs them installed too",
    )
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    wraps = [] if arguments.system_dependencies else ["--wrap-mode=forcefallback"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        source = Path(folder, "onnx2lite")
        subprocess.run(["git", "clone", "--quiet", ROOT, source], check=True)
        build_packages(source, arguments.out, wraps)
        build_command(source, arguments.out, wraps)


if __name__ == "__main__":
    main()
