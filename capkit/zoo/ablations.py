"""Departures from the papers' methods: CAP-WAE's Table 3, our repairs, and the two joined."""

from collections.abc import Callable, Mapping
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit import objectives
from capkit.cap_wae import CapWae, mlp
from capkit.detach import Detach
from capkit.method import Setup, Tensors

FIXED_WEIGHTS = {"ce": 1.0, "ag": 1.0, "orm": 0.5}  # §4.2, without adaptive weighting
WIDTH_WEIGHT = 0.1  # small, so that predicting its own errors does not reshape the latent


class CapWaeVariant(CapWae):
    """CAP-WAE with a switch on each part. The defaults are the paper's, and give `CapWae`."""

    def __init__(
        self,
        setup: Setup,
        *,
        latent_dim: int = 512,
        decoder_width: int = 512,
        divergence: Literal["mmd", "coordinate-mmd", "kl"] = "mmd",
        kernel: Literal["imq", "rbf"] = "imq",
        lambda_reg: float = 0.1,
        prior: Literal["aggd", "gaussian"] = "aggd",
        prior_fit: Literal["paper", "mle"] = "paper",
        prior_shape: float | None = 1.2,
        warmup_fraction: float = 0.1,
        soft_labels: Literal["learned", "kl", "anchored", "fixed", "off"] = "learned",
        sigma_left: float = 0.7,
        sigma_right: float = 0.7,
        ordinal: bool = True,
        lambda_maoc: float = 0.05,
        margin: float = 0.1,
        compactness_weight: float = 0.5,
        adaptive: bool = True,
    ) -> None:
        if prior_shape is None and prior_fit != "mle":
            raise ValueError("prior_shape=None fits the shape, which needs prior_fit='mle'.")
        if soft_labels == "anchored" and not ordinal:
            raise ValueError(
                "Anchored widths follow the regression head's errors: set ordinal=True."
            )
        # First, because they decide which layers CapWae builds.
        self.divergence, self.soft_labels, self.ordinal = divergence, soft_labels, ordinal
        super().__init__(
            setup,
            latent_dim=latent_dim,
            decoder_width=decoder_width,
            warmup_fraction=warmup_fraction,
            margin=margin,
            compactness_weight=compactness_weight,
        )
        self.kernel, self.fits_prior = kernel, prior == "aggd"
        self.prior_shape, self.prior_fit = prior_shape, prior_fit
        self.fixed_sigmas = (sigma_left, sigma_right)
        self.criterion.soft_label_loss.kl = soft_labels == "kl"

        present = {"ce": True, "ag": soft_labels != "off", "orm": ordinal}
        self.supervised = tuple(name for name in present if present[name])
        self.weights = {"recon": 1.0, "mmd": lambda_reg, "kl": lambda_reg, "maoc": lambda_maoc}
        self.weights["width"] = WIDTH_WEIGHT
        if adaptive:
            self.criterion.log_variances = nn.Parameter(torch.zeros(len(self.supervised)))
        else:
            self.criterion.register_parameter("log_variances", None)
            self.weights |= FIXED_WEIGHTS

    def build_to_latent(self, latent_dim: int) -> nn.Module:
        moments = 2 if self.divergence == "kl" else 1  # a VAE gives a mean and a variance
        return mlp(self.encoder.width, 2 * latent_dim, moments * latent_dim)

    def head_sizes(self) -> dict[str, int]:
        sizes = {self.task: self.num_grades}
        if self.soft_labels in ("learned", "kl"):
            sizes["log_sigma"] = 2
        if self.soft_labels == "anchored":
            sizes["width"] = 1
        if self.ordinal:
            sizes["severity"] = 1
        return sizes

    def forward(self, inputs: Tensor) -> Tensors:
        if self.divergence != "kl":
            return super().forward(inputs)
        mean, log_variance = self.to_latent(self.encoder(inputs)).chunk(2, dim=1)
        posterior = {"mean": mean, "log_variance": log_variance.clamp(-12, 8)}
        return posterior | self.from_latent(_draw(posterior) if self.training else mean)

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        self.warming_up = self.fits_prior and epoch < self.fitting_epoch
        if self.fits_prior and epoch == self.fitting_epoch:
            outputs = training_outputs()
            # A VAE's latents, taken together, are wider than their means.
            z = _draw(outputs) if self.divergence == "kl" else outputs["latent"]
            self.criterion.fit_prior(z, self.prior_shape, self.prior_fit)

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        z, logits, y = outputs["latent"], outputs[self.task], grades[self.task]
        reconstruction = outputs["reconstruction"] if self.training else self.decoder(z)
        terms = {"recon": functional.mse_loss(reconstruction, inputs)}
        if not self.warming_up:
            terms |= self._divergence(outputs)
        if self.weights["maoc"]:
            terms["maoc"] = self.criterion.maoc(z, y)
        terms["ce"] = functional.cross_entropy(logits, y)
        if self.soft_labels != "off":
            terms["ag"] = self.criterion.soft_label_loss(logits, y, self._sigma(outputs))
        if self.ordinal:
            terms["orm"] = objectives.ordinal_loss(outputs["severity"], y)
        if self.soft_labels == "anchored":
            widths = objectives.anchored_widths(outputs["width"])
            terms["width"] = objectives.width_loss(widths, outputs["severity"][:, 0] - y)
        return terms

    def total(self, terms: Tensors) -> Tensor:
        fixed = [self.weights[name] * term for name, term in terms.items() if name in self.weights]
        total = torch.stack(fixed).sum()
        if self.log_variances is None:
            return total
        supervised = torch.stack([terms[name] for name in self.supervised])
        return total + objectives.learned_weighting(supervised, self.log_variances)

    def monitors(self, outputs: Tensors, grades: Tensors) -> Mapping[str, Tensor | float]:
        values: dict[str, Tensor | float] = {}
        if self.log_variances is not None:
            values |= self.learned_weights(self.supervised)
        if self.soft_labels != "off":
            values |= self.label_widths(self._sigma(outputs), grades[self.task])
        return values

    def _sigma(self, outputs: Tensors) -> Tensor:
        """Each image's σℓ and σr, (n, 2)."""
        if self.soft_labels in ("learned", "kl"):
            return objectives.clamp_sigma(outputs["log_sigma"])
        if self.soft_labels == "anchored":
            factors = objectives.anchored_widths(outputs["width"]).detach()
        else:
            factors = torch.ones_like(outputs["latent"][:, 0])
        return torch.stack([sigma * factors for sigma in self.fixed_sigmas], dim=1)

    def _divergence(self, outputs: Tensors) -> Tensors:
        z, prior = outputs["latent"], self.prior.distribution
        if self.divergence != "kl":
            draws, each = prior.sample((len(z),)), self.divergence == "coordinate-mmd"
            return {"mmd": objectives.mmd2(z, draws, kernel=self.kernel, per_coordinate=each)}
        if self.fits_prior:
            return {"kl": objectives.sampled_kl(z, outputs["log_variance"], prior)}
        return {"kl": objectives.gaussian_kl(outputs["mean"], outputs["log_variance"])}


def _draw(posterior: Tensors) -> Tensor:
    mean = posterior["mean"]
    return mean + torch.randn_like(mean) * (posterior["log_variance"] / 2).exp()


class DetachCap(Detach):
    """The two papers joined: CAP-WAE's three heads, and DAW, on each of DETACH's two streams.

    Each task's three terms get Eq. 13's learned weights. There is no decoder and no prior.
    """

    def __init__(
        self,
        setup: Setup,
        *,
        gamma_start: float = 1.0,
        gamma_end: float = 0.15,
        gamma_fraction: float = 0.8,
    ) -> None:
        schedule = dict(gamma_start=gamma_start, gamma_end=gamma_end, gamma_fraction=gamma_fraction)
        super().__init__(setup, loss="daw", **schedule)
        width = self.get_parameter("classifiers.dr.weight").shape[1]
        self.heads = nn.ModuleDict({task: nn.Linear(width, 3) for task in setup.tasks})
        self.soft_label_loss = objectives.SoftLabelLoss()
        self.log_variances = nn.Parameter(torch.zeros(3 * len(setup.tasks)))

    def read(self, task: str, both: Tensor) -> Tensors:
        log_sigma, severity = self.heads[task](both).split([2, 1], dim=1)
        more = {f"log_sigma_{task}": log_sigma, f"severity_{task}": severity[:, 0]}
        return super().read(task, both) | more

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        terms = {}
        for task in self.setup.tasks:
            logits, y = outputs[task], grades[task]
            sigma = objectives.clamp_sigma(outputs[f"log_sigma_{task}"])
            # DAW's gradient with GCE's value. Learned weights read the value, and DAW's own is
            # small for the worst answers as well as the best.
            terms[f"daw_{task}"] = objectives.gce_loss(logits, y, self.gamma)
            terms[f"ag_{task}"] = self.soft_label_loss(logits, y, sigma)
            terms[f"orm_{task}"] = objectives.ordinal_loss(outputs[f"severity_{task}"], y)
        return terms

    def total(self, terms: Tensors) -> Tensor:
        return objectives.learned_weighting(torch.stack(list(terms.values())), self.log_variances)
