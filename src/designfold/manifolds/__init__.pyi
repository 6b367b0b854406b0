from .charts import Chart
from .dimension import IntrinsicDimension, intrinsic_dimension
from .embeddings import EMBEDDINGS, KERNELS, embed
from .evolution import evolve_families
from .families import learn_families
from .graphs import neighbour_graph
from .gtm.estimator import GTM
from .manifold import Manifold, best_embedding, learn_manifold
from .maps import CatalogMap, map_catalog
from .pca import PrincipalAxes, weighted_pca
from .scaling import UnitBox

__all__ = [
    "EMBEDDINGS", "GTM", "KERNELS", "CatalogMap", "Chart", "IntrinsicDimension", "Manifold", "PrincipalAxes", "UnitBox",
    "best_embedding", "embed", "evolve_families", "intrinsic_dimension", "learn_families", "learn_manifold",
    "map_catalog", "neighbour_graph", "weighted_pca",
]  # fmt: skip
