"""The papers' equations, as functions of tensors and as modules that keep their state.

"CAP-WAE" is Shaik et al. 2025 and "DAW" is Che et al. 2022; the glossary has the citations.
Throughout, a batch has n images and the scale has C grades. So `logits` have shape (n, C), the true
`grades` have shape (n,) and run from 0 to C − 1, and latent vectors `z` have shape (n, d). A loss
is the mean over the batch, and is computed in float32 even if the network ran in half precision.
"""

from capkit.objectives.aggd import AGGD
from capkit.objectives.baselines import (
    balanced_loss,
    cad,
    cumulative_js,
    focal_loss,
    gaussian_kl,
    gce_loss,
    ldam_loss,
    logit_adjusted_loss,
    qfd,
    sampled_kl,
)
from capkit.objectives.daw import DawLoss, daw_loss, daw_weight, gamma_schedule
from capkit.objectives.maoc import MaocLoss, compactness, maoc, orthogonality, update_prototypes
from capkit.objectives.mmd import kernel_matrix, mmd2, witness
from capkit.objectives.ordinal import corn_log_probabilities, corn_loss, ordinal_loss, ranking_loss
from capkit.objectives.soft_labels import (
    SoftLabelLoss,
    anchored_widths,
    clamp_sigma,
    soft_label_loss,
    soft_labels,
    width_loss,
)
from capkit.objectives.weighting import learned_weighting

__all__ = [
    "AGGD",
    "DawLoss",
    "MaocLoss",
    "SoftLabelLoss",
    "anchored_widths",
    "balanced_loss",
    "cad",
    "clamp_sigma",
    "compactness",
    "corn_log_probabilities",
    "corn_loss",
    "cumulative_js",
    "daw_loss",
    "daw_weight",
    "focal_loss",
    "gamma_schedule",
    "gaussian_kl",
    "gce_loss",
    "kernel_matrix",
    "ldam_loss",
    "learned_weighting",
    "logit_adjusted_loss",
    "maoc",
    "mmd2",
    "ordinal_loss",
    "orthogonality",
    "qfd",
    "ranking_loss",
    "sampled_kl",
    "soft_label_loss",
    "soft_labels",
    "update_prototypes",
    "width_loss",
    "witness",
]
