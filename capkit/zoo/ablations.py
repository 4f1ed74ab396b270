"""CAP-WAE as its recipes build it: whole, as a rung of its Table 3, or with our repairs."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from capkit import objectives
from capkit.cap_wae import CapWae, mlp
from capkit.method import Method, Setup, Tensors

WIDTH_WEIGHT = 0.1  # small, so that predicting its own errors does not reshape the latent


def cap_wae(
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
) -> CapWae:
    """The defaults are the paper's. `CapWae` leaves parts out, and `Variant` replaces them."""
    if len(setup.tasks) != 1:
        raise ValueError("CAP-WAE grades one task at a time: set task to 'dr' or 'dme'.")
    if prior_shape is None and prior_fit != "mle":
        raise ValueError("prior_shape=None fits the shape, which needs prior_fit='mle'.")
    if soft_labels == "anchored" and not ordinal:
        raise ValueError("Anchored widths follow the regression head's errors: set ordinal=True.")
    ((task, num_grades),) = setup.tasks.items()
    present = {"ag": soft_labels != "off", "orm": ordinal, "maoc": lambda_maoc or adaptive}
    given: dict[str, Any] = dict(task=task, num_grades=num_grades, input_shape=setup.input_shape)
    given |= dict(latent_dim=latent_dim, decoder_width=decoder_width, adaptive=adaptive)
    given |= dict(prior=prior, warmup_fraction=warmup_fraction, lambda_reg=lambda_reg)
    given |= dict(lambda_maoc=lambda_maoc, margin=margin, compactness_weight=compactness_weight)
    given["without"] = [name for name in present if not present[name]]

    fitting = (prior_shape, prior_fit)
    as_printed = (divergence, kernel, fitting) == ("mmd", "imq", (1.2, "paper"))
    if as_printed and soft_labels in ("learned", "off"):
        model = CapWae(setup.encoder(), **given)
    else:
        sigmas = (sigma_left, sigma_right)
        model = Variant(setup.encoder(), divergence, kernel, fitting, soft_labels, sigmas, **given)
    model.setup = setup
    model.register_state_dict_post_hook(_to_stored_names)
    model.register_load_state_dict_pre_hook(_from_stored_names)
    return model


class Variant(CapWae):
    """CAP-WAE with another divergence, another fit of the prior, or other widths for its labels."""

    def __init__(
        self,
        encoder: nn.Module,
        divergence: str,
        kernel: Literal["imq", "rbf"],
        fitting: tuple[float | None, str],
        soft_labels: str,
        sigmas: tuple[float, float],
        *,
        without: list[str],
        **given: Any,
    ) -> None:
        self.divergence, self.soft_labels = divergence, soft_labels  # they decide on the layers
        super().__init__(encoder, without=[*without, "mmd"], **given)
        self.kernel, self.fitting, self.sigmas = kernel, fitting, sigmas
        self.criterion.soft_label_loss.kl = soft_labels == "kl"
        self.criterion.weights |= {"kl": given["lambda_reg"], "width": WIDTH_WEIGHT}

    def build_to_latent(self, width: int) -> nn.Module:
        moments = 2 if self.divergence == "kl" else 1  # a VAE gives a mean and a variance
        return mlp(width, 2 * self.latent_dim, moments * self.latent_dim)

    def head_sizes(self) -> dict[str, int]:
        sizes = super().head_sizes()
        if self.soft_labels == "anchored":
            return {self.task: self.num_grades, "width": 1, "severity": 1}
        if self.soft_labels == "fixed":
            del sizes["log_sigma"]
        return sizes

    def forward(self, inputs: Tensor) -> Tensors:
        if self.divergence != "kl":
            return super().forward(inputs)
        mean, log_variance = self.to_latent(self.encoder(inputs)).chunk(2, dim=1)
        posterior = {"mean": mean, "log_variance": log_variance.clamp(-12, 8)}
        return posterior | self.from_latent(_draw(posterior) if self.training else mean)

    def fit_prior(self, outputs: Tensors) -> None:
        # A VAE's latents, taken together, are wider than their means.
        z = _draw(outputs) if self.divergence == "kl" else outputs["latent"]
        self.criterion.fit_prior(z, *self.fitting)

    def sigma(self, outputs: Tensors) -> Tensor | None:
        if self.soft_labels == "anchored":
            factors = objectives.anchored_widths(outputs["width"]).detach()
        elif self.soft_labels == "fixed":
            factors = torch.ones_like(outputs["latent"][:, 0])
        else:
            return super().sigma(outputs)
        return torch.stack([sigma * factors for sigma in self.sigmas], dim=1)

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        pull = {} if self.warming_up else self._divergence(outputs)
        terms = super().losses(outputs, grades, inputs)
        terms = {"recon": terms["recon"]} | pull | terms  # in Eq. 13's order
        if self.soft_labels == "anchored":
            widths = objectives.anchored_widths(outputs["width"])
            errors = outputs["severity"][:, 0] - grades[self.task]
            terms["width"] = objectives.width_loss(widths, errors)
        return terms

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


def _stored_names(model: Method, prefix: str) -> dict[str, str]:
    """Run folders keep the criterion's tensors under the network's own names."""
    names = model.get_submodule("criterion").state_dict()
    return {f"{prefix}criterion.{name}": prefix + name.removeprefix("maoc.") for name in names}


def _to_stored_names(model: Method, state: Tensors, prefix: str, _: object) -> None:
    for name, stored in _stored_names(model, prefix).items():
        state[stored] = state.pop(name)


def _from_stored_names(model: Method, state: Tensors, prefix: str, *_: object) -> None:
    for name, stored in _stored_names(model, prefix).items():
        if stored in state:
            state[name] = state.pop(stored)
