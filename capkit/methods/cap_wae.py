"""CAP-WAE (Shaik et al. 2025), and the simpler autoencoders that it is built up from."""

from collections.abc import Callable, Mapping
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit import objectives
from capkit.methods.base import Method, Setup, Tensors
from capkit.methods.decoders import decoder_for

FIXED_WEIGHTS = {"ce": 1.0, "ag": 1.0, "orm": 0.5}  # §4.2, without adaptive weighting
WIDTH_WEIGHT = 0.1  # small, so that predicting its own errors does not reshape the latent


class Prior(nn.Module):
    """The prior's parameters as buffers, so that they are saved with the weights."""

    loc: Tensor
    shape: Tensor
    left: Tensor
    right: Tensor

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        standard_normal = {"loc": 0.0, "shape": 2.0, "left": 2**0.5, "right": 2**0.5}
        for name, value in standard_normal.items():
            self.register_buffer(name, torch.full((dimensions,), value))

    def fit(self, z: Tensor, shape: float | None, method: str) -> None:
        fitted = objectives.AGGD.fit(z, shape, method)
        for name, buffer in self.named_buffers():
            buffer.copy_(getattr(fitted, name))

    @property
    def distribution(self) -> objectives.AGGD:
        return objectives.AGGD(self.loc, self.shape, self.left, self.right, validate_args=False)


class CapWae(Method):
    """Eq. 13. The defaults are the paper's; docs/settings.md explains each setting."""

    prototypes: Tensor
    seen: Tensor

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
        super().__init__(setup)
        if len(setup.tasks) != 1:
            raise ValueError("CAP-WAE grades one task at a time: set task to 'dr' or 'dme'.")
        if prior_shape is None and prior_fit != "mle":
            raise ValueError("prior_shape=None fits the shape, which needs prior_fit='mle'.")
        if soft_labels == "anchored" and not ordinal:
            raise ValueError(
                "Anchored widths follow the regression head's errors: set ordinal=True."
            )
        ((self.task, self.num_grades),) = setup.tasks.items()
        self.divergence, self.kernel, self.soft_labels = divergence, kernel, soft_labels
        self.lambdas = {"recon": 1.0, "mmd": lambda_reg, "kl": lambda_reg, "maoc": lambda_maoc}
        self.lambdas["width"] = WIDTH_WEIGHT
        self.margin, self.compactness_weight = margin, compactness_weight
        self.fixed_sigmas, self.prior_options = (sigma_left, sigma_right), (prior_shape, prior_fit)
        warmup = min(max(1, round(warmup_fraction * setup.epochs)), setup.epochs - 1)
        self.fitting_epoch = warmup if prior == "aggd" else None

        self.encoder = setup.encoder()
        moments = 2 if divergence == "kl" else 1
        self.to_latent = _mlp(self.encoder.width, 2 * latent_dim, moments * latent_dim)
        self.decoder = decoder_for(setup.input_shape, latent_dim, decoder_width)
        self.prior = Prior(latent_dim)
        head_sizes = {self.task: self.num_grades}
        head_sizes |= {"log_sigma": 2} if soft_labels in ("learned", "kl") else {}
        head_sizes |= {"width": 1} if soft_labels == "anchored" else {}
        head_sizes |= {"severity": 1} if ordinal else {}
        self.heads = nn.ModuleDict(
            {name: _mlp(latent_dim, 128, n) for name, n in head_sizes.items()}
        )
        self.supervised = ["ce"] + ["ag"] * (soft_labels != "off") + ["orm"] * ordinal
        self.log_variances = nn.Parameter(torch.zeros(len(self.supervised))) if adaptive else None
        self.register_buffer("prototypes", torch.zeros(self.num_grades, latent_dim))
        self.register_buffer("seen", torch.zeros(self.num_grades, dtype=torch.bool))

    def forward(self, inputs: Tensor) -> Tensors:
        z, outputs = self.to_latent(self.encoder(inputs)), {}
        if self.divergence == "kl":
            z, log_variance = z.chunk(2, dim=1)
            outputs = {"mean": z, "log_variance": log_variance.clamp(-12, 8)}
            if self.training:
                z = z + torch.randn_like(z) * (outputs["log_variance"] / 2).exp()
        if self.training:  # grading needs no decoder
            outputs["reconstruction"] = self.decoder(z)
        return outputs | {"latent": z} | {name: head(z) for name, head in self.heads.items()}

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        self.warming_up = epoch < (self.fitting_epoch or 0)
        if epoch == self.fitting_epoch:
            outputs = training_outputs()
            z = outputs["latent"]
            if self.divergence == "kl":  # the aggregate posterior is wider than its means
                z = z + torch.randn_like(z) * (outputs["log_variance"] / 2).exp()
            self.prior.fit(z, *self.prior_options)

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        z, logits, y = outputs["latent"], outputs[self.task], grades[self.task]
        rebuilt = outputs["reconstruction"] if self.training else self.decoder(z)
        terms = {"recon": functional.mse_loss(rebuilt, inputs)}
        if not self.warming_up:
            terms |= self._divergence(outputs)
        if self.lambdas["maoc"]:
            terms["maoc"] = self._maoc(z, y)
        terms["ce"] = functional.cross_entropy(logits, y)
        if "ag" in self.supervised:
            targets = objectives.soft_labels(y, *self._sigmas(outputs), self.num_grades)
            terms["ag"] = objectives.soft_label_loss(logits, targets, kl=self.soft_labels == "kl")
        if "orm" in self.supervised:
            terms["orm"] = objectives.ordinal_loss(outputs["severity"][:, 0], y)
        if self.soft_labels == "anchored":
            widths = objectives.anchored_widths(outputs["width"][:, 0])
            terms["width"] = objectives.width_loss(widths, outputs["severity"][:, 0] - y)
        return terms

    def total(self, terms: Tensors) -> Tensor:
        weights = self.lambdas | (FIXED_WEIGHTS if self.log_variances is None else {})
        total = torch.stack([weights[k] * term for k, term in terms.items() if k in weights]).sum()
        if self.log_variances is None:
            return total
        supervised = torch.stack([terms[name] for name in self.supervised])
        return total + objectives.learned_weighting(supervised, self.log_variances)

    def monitors(self, outputs: Tensors, grades: Tensors) -> Mapping[str, Tensor | float]:
        values: dict[str, Tensor | float] = {}
        if self.log_variances is not None:
            for name, weight in zip(self.supervised, (-self.log_variances).exp(), strict=True):
                values[f"weight_{name}"] = weight
        if "ag" in self.supervised:
            y, sigmas = grades[self.task], self._sigmas(outputs)
            targets = objectives.soft_labels(y, *sigmas, self.num_grades)
            values["label_peak"] = targets.amax(1).mean()
            # An image at an end of the scale has no use for its outer width, which drifts freely.
            users = {"sigma_left": y > 0, "sigma_right": y < self.num_grades - 1}
            for (name, used), sigma in zip(users.items(), sigmas, strict=True):
                counted = used | ~used.any()
                values[name] = (sigma * counted).sum() / counted.sum()
        return values

    def _sigmas(self, outputs: Tensors) -> tuple[Tensor | float, Tensor | float]:
        if self.soft_labels == "fixed":
            return self.fixed_sigmas
        if self.soft_labels == "anchored":
            widths = objectives.anchored_widths(outputs["width"][:, 0]).detach()
            return self.fixed_sigmas[0] * widths, self.fixed_sigmas[1] * widths
        sigmas = objectives.clamp_sigma(outputs["log_sigma"])
        return sigmas[:, 0], sigmas[:, 1]

    def _divergence(self, outputs: Tensors) -> Tensors:
        z, prior = outputs["latent"], self.prior.distribution
        if self.divergence != "kl":
            draws, each = prior.sample((len(z),)), self.divergence == "coordinate-mmd"
            return {"mmd": objectives.mmd2(z, draws, kernel=self.kernel, per_coordinate=each)}
        if self.fitting_epoch is None:
            return {"kl": objectives.gaussian_kl(outputs["mean"], outputs["log_variance"])}
        return {"kl": objectives.sampled_kl(z, outputs["log_variance"], prior)}

    def _maoc(self, z: Tensor, y: Tensor) -> Tensor:
        prototypes, seen = objectives.update_prototypes(z, y, self.prototypes, self.seen)
        if self.training:
            self.prototypes, self.seen = prototypes.detach(), seen
        weight = self.compactness_weight
        return objectives.maoc(
            z, y, prototypes, margin=self.margin, compactness_weight=weight, seen=seen
        )


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
