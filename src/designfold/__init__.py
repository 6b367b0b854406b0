"""Engineering design from catalogs: learn the design space, then search it."""

import lazy_loader

# The names are in __init__.pyi. Each is imported when it is first used, so that the command starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
