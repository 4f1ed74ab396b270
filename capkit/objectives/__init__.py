"""The papers' equations, as functions of tensors.

"CAP-WAE" is Shaik et al. 2025 and "DAW" is Che et al. 2022; docs/equations.md has the citations.
"""

from capkit.objectives.aggd import AGGD
from capkit.objectives.daw import daw_loss, daw_weight, focal_loss, gamma_schedule, gce_loss
from capkit.objectives.kl import gaussian_kl, sampled_kl
from capkit.objectives.maoc import compactness, maoc, orthogonality, update_prototypes
from capkit.objectives.mmd import kernel_matrix, mmd2, witness
from capkit.objectives.ordinal import ordinal_loss
from capkit.objectives.soft_labels import clamp_sigma, soft_label_loss, soft_labels
from capkit.objectives.weighting import learned_weighting

__all__ = [
    "AGGD",
    "clamp_sigma",
    "compactness",
    "daw_loss",
    "daw_weight",
    "focal_loss",
    "gamma_schedule",
    "gaussian_kl",
    "gce_loss",
    "kernel_matrix",
    "learned_weighting",
    "maoc",
    "mmd2",
    "ordinal_loss",
    "orthogonality",
    "sampled_kl",
    "soft_label_loss",
    "soft_labels",
    "update_prototypes",
    "witness",
]
