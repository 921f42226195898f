"""Shows results in the terminal, as HTML, JSON or JUnit. Its names load on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
