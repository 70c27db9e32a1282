"""Dense arrays of any size: products, array operations, linear algebra and data mining."""

from anysize.dense._mining import Clusters, Neighbours, kmeans, knn
from anysize.dense._product import multiply

__all__ = ["Clusters", "Neighbours", "kmeans", "knn", "multiply"]
