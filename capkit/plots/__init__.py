"""Arrays or tables in, a matplotlib Figure out. A notebook shows a Figure that ends a cell."""

from capkit.plots.audits import audit
from capkit.plots.charts import estimates, histograms, lines, matrices
from capkit.plots.evidence import forest, gains_and_costs, reliability
from capkit.plots.eyes import activations, eyes, long_tail, photographs
from capkit.plots.latents import clouds, densities, quantiles
from capkit.plots.results import confusions, curves, scores, weights_by_epoch

__all__ = [
    "activations",
    "audit",
    "clouds",
    "confusions",
    "curves",
    "densities",
    "estimates",
    "eyes",
    "forest",
    "gains_and_costs",
    "histograms",
    "lines",
    "long_tail",
    "matrices",
    "photographs",
    "quantiles",
    "reliability",
    "scores",
    "weights_by_epoch",
]
