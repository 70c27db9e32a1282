"""Dense arrays of any size: products, array operations, linear algebra and data mining."""

from anysize.dense import fft, linalg
from anysize.dense._mining import Clusters, Neighbours, kmeans, knn
from anysize.dense._pairwise import cdist, convolve, kron
from anysize.dense._pca import PCA, pca
from anysize.dense._product import multiply
from anysize.dense._storage import load, save
from anysize.dense.linalg import cholesky, eigh, eigvalsh, inv, qr, solve, solve_triangular, svd

__all__ = [
    "PCA",
    "Clusters",
    "Neighbours",
    "cdist",
    "cholesky",
    "convolve",
    "eigh",
    "eigvalsh",
    "fft",
    "inv",
    "kmeans",
    "knn",
    "kron",
    "linalg",
    "load",
    "multiply",
    "pca",
    "qr",
    "save",
    "solve",
    "solve_triangular",
    "svd",
]
