"""Seeded random graphs, float or quantized."""

from .graphs import Generator

__all__ = ["Generator"]
