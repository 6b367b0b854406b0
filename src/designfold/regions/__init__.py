"""Turn pass/fail data into inequalities.

Section and equation numbers are those of Aladağ's 2023 thesis on constraint identification.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
