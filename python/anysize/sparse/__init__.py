"""Products of sparse matrices of any size."""

from anysize.sparse._api import load, multiply, save

__all__ = ["load", "multiply", "save"]
