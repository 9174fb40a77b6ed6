"""The tests of a back end's cures. Its folder has a test_rules.py with a table RULES of them."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from .command import convert, refused
from .compare import check
from .models import model, rand
from .rules import LAST

SCALES = {"s": np.float32(1 / 64), "z": np.int8(0), "ws": np.float32(0.004)}
ONE_STEP = 1.01 / 64


@dataclass
class Cure:
    """A graph with a form that the runtime gets wrong, or with `is_needed` false only runs slowly."""

    text: str
    constants: dict = field(default_factory=dict)
    is_needed: bool = True
    flags: tuple = ()
    checking: dict = field(default_factory=dict)

    @property
    def case(self):
        return model(self.text, **self.constants)


def on_int8(shape, layer, weights=None, **constants):
    """`layer` makes b of a and the weights k, between two roundings."""
    text = f"""(float[{shape}] x) => (y) {{ q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)
        {"k = DequantizeLinear<axis=1>(w, ws)" if weights else ""}  {layer}
        r = QuantizeLinear(b, s, z)  y = DequantizeLinear(r, s, z) }}"""
    constants = SCALES | constants | ({"w": rand(*weights, dtype=np.int8)} if weights else {})
    if not weights:
        del constants["ws"]
    return Cure(text, constants, checking={"atol": ONE_STEP})


def cure_test(cures, target):
    @pytest.mark.parametrize("name", cures)
    def test_cure(name):
        cure = cures[name]
        flags = ("--target", target, *LAST, *cure.flags)
        cured = check(cure.case, *flags, **cure.checking)
        if cure.is_needed:
            refused(cure.case, *flags, "--disable-rule", name, match=f"its cure {name} is off")
        else:
            assert convert(cure.case, *flags, "--disable-rule", name).data != cured.data

    return test_cure
