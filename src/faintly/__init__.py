"""Find faint particles in noisy microscope images, with no labels, training or GPU."""

import lazy_loader

# The exports are listed in __init__.pyi and load on first use, so `faintly --help` needs no NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
