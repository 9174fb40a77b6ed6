"""Short, seeded runs of the fuzzers. scripts/sanitize.sh builds them and names this file."""

import pytest

from fuzz.campaign import campaign, drain
from fuzz.seeds import MODEL
from harness import convert


@pytest.mark.parametrize(("name", "runs"), [("models", 15000), ("command", 2000)])
def test_fuzzer_finds_nothing(tmp_path, name, runs):
    status, counts = campaign(name, tmp_path, ["-seed=1", f"-runs={runs}"])
    assert status == 0, (tmp_path / "log").read_text(errors="replace")[-4000:]
    assert counts["verified"] > 10 and counts["faulty"] == 0


def test_a_damaged_file_is_noticed(tmp_path):
    for part in ("written", "faulty"):
        (tmp_path / part).mkdir()
    data = convert(MODEL, "-b", 1).data
    (tmp_path / "written" / "0.litert").write_bytes(data)
    (tmp_path / "written" / "1.other").write_bytes(data[:-1000])
    assert drain(tmp_path) == {"verified": 1, "loaded": 1}
    assert [path.name for path in (tmp_path / "faulty").iterdir()] == ["1.other"]
