"""The papers' six data sets, as their publishers ship them."""

from capkit.data.published import aptos, deepdrid, idrid, messidor, messidor2, zenodo
from capkit.data.published.source import Published

__all__ = ["PUBLISHED", "Published"]

PUBLISHED: dict[str, Published] = {
    module.SOURCE.name: module.SOURCE
    for module in (idrid, zenodo, aptos, messidor, messidor2, deepdrid)
}
