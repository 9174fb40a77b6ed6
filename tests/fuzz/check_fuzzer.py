"""A short, seeded run of the fuzzer. scripts/sanitize.sh builds it and names this file."""

import subprocess

from harness import COMMAND
from harness.corpus import write_corpus


def test_fuzzer_finds_nothing(tmp_path):
    write_corpus(tmp_path)
    flags = [
        "-seed=1",
        "-runs=30000",
        "-timeout=60",
        "-max_len=8192",
        f"-artifact_prefix={tmp_path}/",
    ]
    done = subprocess.run(
        [COMMAND.parent / "tests" / "fuzz", *flags, tmp_path], capture_output=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr[-4000:]
