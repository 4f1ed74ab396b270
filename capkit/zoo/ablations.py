"""CAP-WAE as its recipes build it: whole, as a row of its Table 3, or with our repairs."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor, nn

from capkit import objectives
from capkit.cap_wae import CapWae, CapWaeLoss
from capkit.method import Setup, Tensors

# The paper's values, which the kit's signatures declare.
PAPER = (CapWae.__init__.__kwdefaults__ or {}) | (CapWaeLoss.__init__.__kwdefaults__ or {})


def cap_wae(
    setup: Setup,
    *,
    latent_dim: int = PAPER["latent_dim"],
    decoder_width: int = PAPER["decoder_width"],
    divergence: Literal["mmd", "coordinate-mmd", "kl"] = "mmd",
    kernel: Literal["imq", "rbf"] = PAPER["kernel"],
    lambda_reg: float = PAPER["lambda_reg"],
    prior: Literal["aggd", "gaussian"] = PAPER["prior"],
    prior_fit: Literal["paper", "mle"] = PAPER["prior_fit"],
    prior_shape: float | None = PAPER["prior_shape"],
    warmup_fraction: float = PAPER["warmup_fraction"],
    soft_labels: Literal["learned", "kl", "anchored", "fixed", "off"] = PAPER["soft_labels"],
    sigma_left: float = 0.7,
    sigma_right: float = 0.7,
    ordinal: bool = True,
    lambda_maoc: float = PAPER["lambda_maoc"],
    margin: float = PAPER["margin"],
    compactness_weight: float = PAPER["compactness_weight"],
    adaptive: bool = PAPER["adaptive"],
) -> CapWae:
    """The kit's model, from the settings of `train`."""
    if len(setup.tasks) != 1:
        raise ValueError("CAP-WAE grades one task at a time: set task to 'dr' or 'dme'.")
    if prior_shape is None and prior_fit != "mle":
        raise ValueError("prior_shape=None fits the shape, which needs prior_fit='mle'.")
    if soft_labels == "anchored" and not ordinal:
        raise ValueError("Anchored widths follow the regression head's errors: set ordinal=True.")
    ((task, num_grades),) = setup.tasks.items()
    present = {"ag": soft_labels != "off", "orm": ordinal, "maoc": lambda_maoc or adaptive}
    labels: dict[str, Any] = {} if soft_labels == "off" else {"soft_labels": soft_labels}
    if soft_labels in ("fixed", "anchored"):
        labels |= {"sigma_left": sigma_left, "sigma_right": sigma_right}
    return (Vae if divergence == "kl" else CapWae)(
        setup.encoder(),
        task=task,
        num_grades=num_grades,
        input_shape=setup.input_shape,
        latent_dim=latent_dim,
        decoder_width=decoder_width,
        without=[name for name in present if not present[name]],
        adaptive=adaptive,
        kernel=kernel,
        per_coordinate=divergence == "coordinate-mmd",
        lambda_reg=lambda_reg,
        prior=prior,
        prior_fit=prior_fit,
        prior_shape=prior_shape,
        warmup_fraction=warmup_fraction,
        lambda_maoc=lambda_maoc,
        margin=margin,
        compactness_weight=compactness_weight,
        **labels,
    )


class Vae(CapWae):
    """The first two rows of Table 3: each image is a Gaussian, and KL pulls it to the prior."""

    def __init__(self, encoder: nn.Module, *, without: list[str], **given: Any) -> None:
        super().__init__(encoder, without=[*without, "mmd"], **given)
        self.to_latent[-1] = nn.Linear(2 * self.latent_dim, 2 * self.latent_dim)  # mean, variance
        self.criterion.fits_prior = given["prior"] == "aggd"
        self.criterion.weights["kl"] = self.criterion.weights["mmd"]

    def forward(self, inputs: Tensor) -> Tensors:
        mean, log_variance = self.to_latent(self.encoder(inputs)).chunk(2, dim=1)
        posterior = {"mean": mean, "log_variance": log_variance.clamp(-12, 8)}
        return posterior | self.from_latent(_draw(posterior) if self.training else mean)

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        """The prior is fitted to draws, which are wider than the means."""
        super().start_epoch(epoch, lambda: {"latent": _draw(training_outputs())})

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        terms = super().losses(outputs, grades, inputs)
        if self.warming_up:
            return terms
        z, log_variance = outputs["latent"], outputs["log_variance"]
        if self.criterion.fits_prior:
            return terms | {"kl": objectives.sampled_kl(z, log_variance, self.prior.distribution)}
        return terms | {"kl": objectives.gaussian_kl(outputs["mean"], log_variance)}


def _draw(posterior: Tensors) -> Tensor:
    mean = posterior["mean"]
    return mean + torch.randn_like(mean) * (posterior["log_variance"] / 2).exp()
