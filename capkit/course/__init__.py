"""What the lessons need besides the library: finding, running and checking them."""

import lazy_loader

# On first use, because the command line looks for lessons here and must start quickly.
_NAMES = {
    "exercises": ["check", "check_loss", "choose"],
    "page": ["begin", "difference", "recorded", "say"],
    "practice": ["practice_clinic"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_NAMES)
