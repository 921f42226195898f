"""A test bench for non-intrusive load monitoring.

Each command of `hil` has a function here, beside the results, protocols and errors that a caller meets.
Bad input raises `InputError`. The names load on first use; `__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
