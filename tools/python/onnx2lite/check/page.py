"""The findings as one HTML page that needs nothing else."""

from importlib.resources import files

from .findings import Findings


def render(findings: Findings) -> str:
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    # The page builds every element from this with textContent, so names never become markup.
    return template.replace("FINDINGS", findings.to_json().replace("<", "\\u003c"))
