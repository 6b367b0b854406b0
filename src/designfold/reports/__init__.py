"""Reports of results: text tables, a self-contained HTML page, and spreadsheet tables.

Each result type has a subpackage. In it, `summary` builds the text and tables that all displays share, `figures` draws,
`page` arranges both into sections, and `files` writes the output directory. The top-level modules serve all of them.
"""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, so that a command loads only the libraries it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
