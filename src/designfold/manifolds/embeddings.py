"""Dimensionality reduction by the five methods of chapter 3."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from designfold._numerics import Floats, Ints
from designfold.manifolds.graphs import find_nearest_edges, label_components, neighbour_graph
from designfold.manifolds.pca import normalize_signs, resize_last_axis
from designfold.manifolds.samples import DEFAULT_LANDMARK_COUNT, find_unique_rows, select_landmarks

# The valid values of the `embedding` and `kernel` parameters of `embed`.
EMBEDDINGS = ("pca", "mds", "isomap", "lle", "kpca")
KERNELS = ("linear", "polynomial", "gaussian", "sigmoid")


def embed(
    points: Floats,
    embedding: str,
    dimension: int,
    *,
    neighbours: int = 10,
    radius: float | None = None,
    kernel: str = "gaussian",
    degree: int = 2,
    width: float = 1.0,
    offset: float = 0.0,
    landmarks: int | None = DEFAULT_LANDMARK_COUNT,
) -> Floats:
    """Embed `points` in `dimension` latent coordinates.

    Parameters
    ----------
    points : ndarray, shape (row_count, attribute_count)
        The scaled points. Duplicate rows count once, and get the same coordinates.
    embedding : {"pca", "mds", "isomap", "lle", "kpca"}
        Principal component analysis (3.4), classical multidimensional scaling (3.13), Isomap (3.3), locally linear
        embedding (3.19) or kernel PCA (3.30).
    dimension : int
        The number of latent coordinates.
    neighbours : int
        The neighbour count of Isomap and LLE. LLE doubles it until its graph is connected.
    radius : float, optional
        If given, Isomap uses the radius graph, as in `neighbour_graph`.
    kernel : {"linear", "polynomial", "gaussian", "sigmoid"}
        Kernel PCA's x·y, (x·y + 1)^degree, exp(−|x − y|² / width²) or tanh(x·y + offset) (3.25 to 3.28).
    degree : int
        The degree of the polynomial kernel.
    width : float
        The length scale of the Gaussian kernel.
    offset : float
        The constant term of the sigmoid kernel.
    landmarks : int or None
        With more rows than this, the embedding is fitted to a sample of this size and extended to the other rows, so
        that time and memory are linear in `row_count`. None fits all rows.

    Returns
    -------
    ndarray, shape (row_count, dimension)
        The latent coordinates, which are deterministic. Coordinates beyond the rank of the points are 0.

    Raises
    ------
    ValueError
        If `embedding` or `kernel` is unknown, or `dimension` is less than 1.

    Examples
    --------
    >>> corner = np.array([[0.0, 1.0], [0.0, 0.0], [3.0, 0.0]])
    >>> np.diff(embed(corner, "isomap", 1, neighbours=1).ravel()).round(6).tolist()
    [1.0, 3.0]
    """
    if embedding not in EMBEDDINGS:
        raise ValueError(f'embedding must be one of {", ".join(EMBEDDINGS)}, not "{embedding}"')
    if kernel not in KERNELS:
        raise ValueError(f'kernel must be one of {", ".join(KERNELS)}, not "{kernel}"')
    if dimension < 1:
        raise ValueError(f"dimension must be at least 1, not {dimension}")
    unique_points, inverse_indices = find_unique_rows(points)
    landmark_indices = select_landmarks(len(unique_points), landmarks)
    component_count = min(dimension, len(landmark_indices) - 1)
    if component_count < 1:
        return np.zeros((len(inverse_indices), dimension))
    landmark_points = unique_points[landmark_indices]
    methods: dict[str, Callable[[], Floats]] = {
        "pca": lambda: _compute_pca(unique_points, landmark_indices, component_count),
        "mds": lambda: compute_classical_mds(cdist(unique_points, landmark_points), landmark_indices, component_count),
        "isomap": lambda: compute_classical_mds(
            compute_geodesic_distances(unique_points, landmark_indices, neighbours, radius),
            landmark_indices,
            component_count,
        ),
        "lle": lambda: _compute_lle(unique_points, landmark_indices, component_count, neighbours),
        "kpca": lambda: _compute_kernel_pca(
            _compute_kernel_matrix(unique_points, landmark_points, kernel, degree, width, offset),
            landmark_indices,
            component_count,
        ),
    }
    return normalize_signs(resize_last_axis(methods[embedding](), dimension))[inverse_indices]


def compute_geodesic_distances(
    points: Floats, landmark_indices: Ints, neighbour_count: int, radius: float | None = None
) -> Floats:
    """Return the shortest-path distance from each row of `points` to each of the rows `landmark_indices`.

    `neighbour_count` and `radius` define the `neighbour_graph`. The result has shape (row_count, landmark_count).
    """
    return dijkstra(neighbour_graph(points, neighbours=neighbour_count, radius=radius), indices=landmark_indices).T


def compute_classical_mds(distances: Floats, landmark_indices: Ints, dimension: int) -> Floats:
    """Return up to `dimension` coordinates for each row by classical multidimensional scaling (3.9 to 3.13).

    `distances` has shape (row_count, landmark_count), with one column for each of `landmark_indices`.
    """
    return _compute_kernel_pca(-0.5 * distances**2, landmark_indices, dimension)


def _compute_pca(points: Floats, landmark_indices: Ints, dimension: int) -> Floats:
    from sklearn.decomposition import PCA

    return PCA(min(dimension, points.shape[1]), svd_solver="full").fit(points[landmark_indices]).transform(points)


def _compute_kernel_matrix(
    points: Floats, landmark_points: Floats, kernel: str, degree: int, width: float, offset: float
) -> Floats:
    from sklearn.metrics import pairwise_kernels

    kernel_options: dict[str, dict[str, object]] = {
        "linear": {"metric": "linear"},
        "polynomial": {"metric": "poly", "degree": degree, "gamma": 1, "coef0": 1},
        "gaussian": {"metric": "rbf", "gamma": width**-2},
        "sigmoid": {"metric": "sigmoid", "gamma": 1, "coef0": offset},
    }
    return pairwise_kernels(points, landmark_points, **kernel_options[kernel])


def _get_eigensolver_options(landmark_count: int) -> dict[str, object]:
    """Select the eigensolver. The dense one always converges, but its time is cubic in `landmark_count`."""
    return {"eigen_solver": "dense" if landmark_count <= DEFAULT_LANDMARK_COUNT else "arpack", "random_state": 0}


def _compute_kernel_pca(kernel_matrix: Floats, landmark_indices: Ints, dimension: int) -> Floats:
    """Return up to `dimension` components of `kernel_matrix`, shape (row_count, landmark_count) (3.30, 3.31)."""
    from sklearn.decomposition import KernelPCA

    for component_count in range(dimension, 0, -1):
        model = KernelPCA(component_count, kernel="precomputed", **_get_eigensolver_options(len(landmark_indices)))
        try:
            model.fit(kernel_matrix[landmark_indices])
        except ValueError as error:
            # Geodesic distances and the sigmoid kernel can have too few positive eigenvalues.
            if "negative" not in str(error):
                raise
        else:
            return model.transform(kernel_matrix)
    return np.zeros((len(kernel_matrix), 0))


def _compute_lle(points: Floats, landmark_indices: Ints, dimension: int, neighbour_count: int) -> Floats:
    """Fit a locally linear embedding to the rows `landmark_indices`, and extend it to all `points`."""
    from sklearn.manifold import LocallyLinearEmbedding

    landmark_points = points[landmark_indices]
    landmark_count = len(landmark_indices)
    # On a disconnected graph, the lowest eigenvectors would only indicate the components.
    while label_components(find_nearest_edges(landmark_points, neighbour_count), landmark_count).any():
        neighbour_count *= 2
    model = LocallyLinearEmbedding(
        n_neighbors=min(neighbour_count, landmark_count - 1),
        n_components=min(dimension, points.shape[1]),
        **_get_eigensolver_options(landmark_count),
    ).fit(landmark_points)
    latent = model.transform(points) if landmark_count < len(points) else np.empty_like(model.embedding_)
    latent[landmark_indices] = model.embedding_
    return latent * np.sqrt(landmark_count)  # Unit variance, as in 3.18.
