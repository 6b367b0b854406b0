"""Manifold learning: neighbour graphs, intrinsic dimension, embeddings and k-manifolds clustering.

`points` is always an array of shape (row_count, attribute_count), which the caller has scaled. Section and equation
numbers are those of H. Gao, *Categorical structural optimization: methods and applications* (2019).
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
