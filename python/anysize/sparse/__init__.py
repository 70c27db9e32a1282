"""Products of sparse matrices of any size."""

from anysize.sparse._api import count, load, multiply, save
from anysize.sparse._galerkin import galerkin
from anysize.sparse._reuse import Product

__all__ = ["Product", "count", "galerkin", "load", "multiply", "save"]
