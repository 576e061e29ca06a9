"""Tell whether two photographs show the same person, and why."""

import lazy_loader

# __init__.pyi lists the exports. Each is imported on first use, so `--help` loads no numerical library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
