"""Arrays or tables in, a matplotlib Figure out. A notebook shows a Figure that ends a cell.

Grades are shown in your own numbers. A table's column is read in those numbers too, whereas an
array or a tensor counts from 0.
"""

import lazy_loader

# On first use, so that a chart of a table does not wait for the networks to be imported.
_PLOTS = {
    "data": ["audit", "eyes", "long_tail", "photographs"],
    "distributions": ["clouds", "densities", "histograms"],
    "runs": ["confusions", "curves", "lesions"],
    "tables": ["estimates", "forest", "lines", "matrices"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_PLOTS)
