"""UMAP's weighted graph of neighbours (McInnes, Healy and Melville, 2018, algorithms 2 and 3).

A test checks that it equals umap-learn's, which is slow to compile in each process that has no cache of it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.neighbors import NearestNeighbors

ROUNDING_ERROR = 1e-12
SMALLEST_SCALE = 1e-3  # of the mean distance to the neighbours


def neighbour_weights(distances: NDArray[np.float64]) -> NDArray[np.float64]:
    """Weights that start at 1 and fall with the distance, at a rate that gives each row the sum log2(n_neighbors)."""
    n_neighbors = distances.shape[1] + 1
    nearest = np.where(distances > ROUNDING_ERROR, distances, np.inf).min(axis=1, keepdims=True)
    beyond = np.maximum(distances - nearest, 0)
    low = SMALLEST_SCALE * distances.sum(axis=1, keepdims=True) / n_neighbors + ROUNDING_ERROR
    high = np.full_like(low, 1000)
    for _ in range(50):
        scale = (low + high) / 2
        is_too_wide = np.exp(-beyond / scale).sum(axis=1, keepdims=True) > np.log2(n_neighbors) - 1e-9
        low, high = np.where(is_too_wide, low, scale), np.where(is_too_wide, scale, high)
    return np.asarray(np.exp(-beyond / high))


def fuzzy_graph(vectors: NDArray[np.float32], n_neighbors: int) -> Any:
    """The symmetric sparse matrix of the edges' weights, by cosine distance. A vector is one of its own neighbours."""
    index = NearestNeighbors(n_neighbors=n_neighbors - 1, metric="cosine").fit(vectors.astype(np.float64))
    distances, others = index.kneighbors()
    rows = np.repeat(np.arange(len(vectors)), n_neighbors - 1)
    directed = csr_array((neighbour_weights(distances).ravel(), (rows, others.ravel())), shape=(len(vectors),) * 2)
    return directed + directed.T - directed * directed.T
