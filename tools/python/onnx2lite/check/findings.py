"""How far two tensors are apart, and what a whole check found."""

import json
import math
import shlex
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]

EXACT_DB = 200.0
"""Stands for an infinite SQNR, and its negative for a result that is no match at all."""


NEAR_ZERO = 1e-4
"""A tensor with no larger value is taken for 0, and needs to be right to a hundredth of this."""


_MOST_CULPRITS = 8
_CULPRIT_DB = 12
"""A node is named if its harm is within so many dB of the worst."""


class CheckError(Exception):
    """The check could not be carried out."""


@dataclass
class Distance:
    max_error: float
    cosine: float
    sqnr_db: float
    within_step: bool = False

    @classmethod
    def between(cls, actual: Array, expected: Array, step: float = 0) -> "Distance":
        largest = float(np.finfo(np.float32).max)  # LiteRT's arithmetic clamps infinity to it.
        a, b = (np.ravel(x).astype(np.float64).clip(-largest, largest) for x in (actual, expected))
        if a.size != b.size or not np.array_equal(np.isnan(a), np.isnan(b)):
            return cls(largest, 0, -EXACT_DB)
        # Infinities that agree would drown out every error beside them.
        counts = ~np.isnan(b) & ~((a == b) & (np.abs(b) == largest))
        a, b = a[counts], b[counts]
        noise, signal = float(np.sum((a - b) ** 2)), float(np.sum(b**2))
        if noise == 0:
            return cls(0, 1, EXACT_DB, True)
        error = float(np.abs(a - b).max())
        norms = math.sqrt(signal * float(np.sum(a**2)))
        sqnr = max(10 * math.log10(signal / noise), -EXACT_DB) if signal else -EXACT_DB
        cosine = float(np.sum(a * b)) / norms if norms else 0
        floor = NEAR_ZERO / 100 if np.abs(b).max() <= NEAR_ZERO else 1e-7
        return cls(error, cosine, min(sqnr, EXACT_DB), error <= max(1.51 * step, floor))

    def is_within(self, min_sqnr: float) -> bool:
        return self.within_step or self.sqnr_db >= min_sqnr


@dataclass
class Operator:
    """One operator of the file. Those that make no ONNX value have no distances."""

    builtin: str
    node: str
    op_type: str
    reason: str
    is_float: bool
    weight_bytes: int
    microseconds: float | None = None
    value: str | None = None
    accumulated: Distance | None = None
    """As the file runs."""
    alone: Distance | None = None
    """Fed with the reference's own inputs."""
    harm_db: float | None = None
    """The outputs' SQNR if only this operator is quantized."""


@dataclass
class Findings:
    model: str
    min_sqnr: float
    outputs: dict[str, Distance]
    operators: list[Operator] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    outputs_on_zeros: dict[str, Distance] = field(default_factory=dict)
    min_sqnr_on_zeros: float = 0

    @property
    def is_right_on_zeros(self) -> bool:
        return all(d.is_within(self.min_sqnr_on_zeros) for d in self.outputs_on_zeros.values())

    @property
    def passes(self) -> bool:
        is_right = all(output.is_within(self.min_sqnr) for output in self.outputs.values())
        return is_right and self.is_right_on_zeros

    @property
    def culprits(self) -> dict[str, float]:
        """The nodes that do most harm, each with the outputs' SQNR if it alone is quantized."""
        harms = sorted((op.harm_db, op.node) for op in self.operators if op.harm_db is not None)
        worst: dict[str, float] = {}
        for harm, node in harms[:_MOST_CULPRITS]:
            if harm < min(harms[0][0] + _CULPRIT_DB, EXACT_DB):
                worst.setdefault(node, harm)
        return worst

    @property
    def remedies(self) -> list[str]:
        """Flags to add, each of which is enough."""
        if not self.culprits:
            return []
        least = min(output.sqnr_db for output in self.outputs.values())
        goal = math.ceil(max(self.min_sqnr, 20, least + 6))
        return [f"--target-sqnr {goal}", f"--keep-float {shlex.quote(','.join(self.culprits))}"]

    @property
    def diagnosis(self) -> str:
        for kind, phrase in (
            ("alone", "is wrong even on the reference's own inputs"),
            ("accumulated", "is right on its own, but the rounding before it has added up"),
        ):
            for op in self.operators:
                distance: Distance | None = getattr(op, kind)
                if distance and not distance.is_within(self.min_sqnr):
                    return (
                        f"first to diverge: node {op.node!r} ({op.op_type}, as {op.builtin}) "
                        f"{phrase}: {distance.sqnr_db:.1f} dB"
                    )
        if not self.is_right_on_zeros:
            return "an output is wrong on zeros; give zeros as --data to find the operator"
        return "no operator diverges" if self.operators else "only the outputs were compared"

    def to_json(self) -> str:
        summary = {"schema_version": 1, "passes": self.passes, "diagnosis": self.diagnosis}
        advice = {"culprits": list(self.culprits.items()), "remedies": self.remedies}
        return json.dumps(summary | advice | asdict(self), indent=1)

    def to_text(self, everything: bool) -> str:
        def row(name: str, d: Distance, rest: str = "") -> str:
            return f"{d.max_error:11.3g}{d.cosine:11.6f}{d.sqnr_db:9.1f}{rest:>9}  {name}"

        compared = [(op, op.accumulated) for op in self.operators if op.accumulated]
        worst = sorted(compared, key=lambda pair: pair[1].sqnr_db)[:8]
        lines = [f"warning: {warning}" for warning in self.warnings]
        if self.culprits:
            lines.append("most harmful to quantize (SQNR of the outputs if it alone is):")
            lines += [f"{harm:31.1f}  {node!r}" for node, harm in self.culprits.items()]
        lines.append(f"{'max error':>11}{'cosine':>11}{'SQNR dB':>9}{'alone':>9}")
        for op, distance in compared if everything else [p for p in compared if p in worst]:
            alone = f"{op.alone.sqnr_db:.1f}" if op.alone else ""
            lines.append(row(f"{op.value!r} ({op.builtin})", distance, alone))
        lines += [row(f"output {name!r}", distance) for name, distance in self.outputs.items()]
        lines += [row(f"output {n!r} on zeros", d) for n, d in self.outputs_on_zeros.items()]
        lines += [f"to lose less, add: {flags}" for flags in self.remedies]
        verdict = "PASS" if self.passes else "FAIL"
        return "\n".join([*lines, self.diagnosis, f"{verdict} at {self.min_sqnr:g} dB"])
