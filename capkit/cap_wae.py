"""CAP-WAE as printed (Shaik et al. 2025): first its network, and then its objective, Eq. 13.

                              ┌─ decoder ──────── the photograph again    recon
                              ├─ classifier ───── a logit for each grade  ce, ag
    photograph ─ encoder ─ z ─┼─ σ head ───────── σℓ and σr               ag
                              ├─ severity head ── one number              orm
                              └─ z itself                                 mmd, maoc

On the right are the loss terms that read each output: reconstruction, cross-entropy, asymmetric
Gaussian soft labels, ordinal regression, the distance to the prior, and the latents' geometry.
Only the classifier grades. The rest are there to shape z.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from capkit import objectives, upgrade
from capkit.checks import LARGE, as_inputs, check_choice, check_scale, size_of, weight_of, width_of
from capkit.decoder import decoder_for, mlp
from capkit.method import Method, Setup, Tensors, evaluate
from capkit.objectives.aggd import Prior
from capkit.objectives.tensors import as_grades, same_shape, to_float32

TERMS = ("recon", "mmd", "maoc", "ce", "ag", "orm")
OTHER_OUTPUTS = ("latent", "log_sigma", "severity", "reconstruction")  # beside the task's logits
SIGMA_OUTPUTS = {"learned": 2, "kl": 2, "anchored": 1, "fixed": 0}  # for each kind of soft label
MMD_BLOCK = 64  # MMD compares all pairs, so a larger batch is measured in blocks of this size


class CapWae(Method):
    """CAP-WAE's network (§3.1) around your encoder. `capkit.fit` trains it.

    Parameters
    ----------
    encoder : nn.Module
        Any module from a batch of inputs to vectors (n, width). The paper's is VGG16.
    num_grades : int
        Grades run from 0 to `num_grades` − 1.
    input_shape : tuple of int
        Of one input, such as (3, 64, 64) for an image or (20,) for a vector.
    latent_dim, decoder_width : int
        The length of z, and of the decoder's widest layer.
    warmup_fraction : float
        The prior is fitted after this share of the run, because untrained latents say nothing.
    task : str
        What the history and the outputs call the grade.
    **objective
        Keywords of `CapWaeLoss`, such as `without`, `soft_labels` and `prior_fit`.

    Examples
    --------
    >>> import torch, capkit
    >>> grades = torch.arange(96) % 3
    >>> inputs = torch.randn(96, 20) + grades[:, None]
    >>> model = capkit.CapWae(torch.nn.Linear(20, 16), num_grades=3, input_shape=(20,))
    >>> history = capkit.fit(model, [(inputs, grades)], epochs=5, progress=False)
    >>> model.predict_proba(inputs).shape, model.decode(model.encode(inputs)).shape
    (torch.Size([96, 3]), torch.Size([96, 20]))
    """

    paper_settings: Mapping[str, Any] = dict(weight_decay=1e-5, schedule="plateau", clip=1.0)
    input_scale: Tensor  # the decoder's unit, which is 1 unless the inputs are large

    def __init__(
        self,
        encoder: nn.Module,
        *,
        num_grades: int,
        input_shape: Sequence[int],
        latent_dim: int = 512,
        decoder_width: int = 512,
        warmup_fraction: float = 0.1,
        task: str = "grade",
        **objective: Any,
    ) -> None:
        super().__init__(Setup({task: num_grades}, input_shape))
        self.task, self.latent_dim, self.warmup_fraction = task, latent_dim, warmup_fraction
        self.logits_name = "logits" if task in OTHER_OUTPUTS else task
        self.criterion = CapWaeLoss(num_grades, latent_dim, **objective)
        uses = self.criterion.uses
        sigmas = SIGMA_OUTPUTS[self.criterion.soft_labels] if "ag" in uses else 0

        self.encoder = encoder
        self.to_latent = mlp(width_of(encoder, input_shape), 2 * latent_dim, latent_dim)
        self.decoder = None
        if "recon" in uses:
            self.decoder = decoder_for(input_shape, latent_dim, decoder_width)
        self.classifier = mlp(latent_dim, 128, num_grades)
        self.sigma_head = mlp(latent_dim, 128, sigmas) if sigmas else None
        self.severity_head = mlp(latent_dim, 128, 1) if "orm" in uses else None

        self.register_buffer("input_scale", torch.ones(()))
        self.register_load_state_dict_pre_hook(upgrade.cap_wae)
        self.to(weight_of(encoder))  # the new layers take the encoder's device and dtype

    def forward(self, inputs: Tensor) -> Tensors:
        return self.from_latent(self.to_latent(self.encoder(inputs)))

    def from_latent(self, z: Tensor) -> Tensors:
        outputs = {"latent": z, self.logits_name: self.classifier(z)}
        if self.sigma_head:
            outputs["log_sigma"] = self.sigma_head(z)
        if self.severity_head:
            outputs["severity"] = self.severity_head(z)
        if self.decoder and self.training:  # grading needs no decoder
            outputs["reconstruction"] = self.decoder(z)
        return outputs

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        reconstruction = outputs.get("reconstruction")
        if self.decoder and reconstruction is None:  # in evaluation mode, `forward` skips it
            reconstruction = self.decoder(outputs["latent"])
        return self.criterion.terms(
            logits=outputs[self.logits_name],
            grades=grades[self.task],
            latent=outputs["latent"],
            log_sigma=outputs.get("log_sigma"),
            severity=outputs.get("severity"),
            reconstruction=reconstruction,
            inputs=inputs / self.input_scale if self.decoder else None,
            warming_up=self.warming_up,
        )

    def total(self, terms: Tensors) -> Tensor:
        return self.criterion.total(terms)

    def start_fit(self, inputs: Tensor) -> None:
        if len(inputs) < 2 and "mmd" in self.criterion.uses:
            raise ValueError("MMD compares the inputs of a batch, so a batch needs at least two.")
        check_scale(self.encoder, inputs)
        self.warming_up = self.criterion.needs_prior
        if size_of(inputs) > LARGE and not self._is_trained:
            self.input_scale.fill_(size_of(inputs))  # or reconstruction would drown the other terms

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        """Train without MMD for a while, and then fit the prior, once and for all."""
        epochs = self.setup.epochs
        warmup = min(max(1, round(self.warmup_fraction * epochs)), epochs - 1)
        self.warming_up = self.criterion.needs_prior and epoch < warmup
        if self.criterion.needs_prior and not self.warming_up:
            self.criterion.fit_prior(training_outputs()["latent"])

    def probabilities(self, outputs: Tensors) -> Tensors:
        if not {"ce", "ag"} & set(self.criterion.uses):
            raise ValueError('Without both "ce" and "ag" the classifier does not learn to grade.')
        return {self.task: to_float32(outputs[self.logits_name]).softmax(1)}

    def encode(self, inputs: Tensor) -> Tensor:
        """The latent vectors z, of shape (n, latent_dim)."""
        return self._outputs(inputs)["latent"]

    def decode(self, z: Tensor) -> Tensor:
        """What the decoder draws from latent vectors, in the shape and the units of the inputs."""
        if not self.decoder:
            raise ValueError('This model has no decoder, since it was built without "recon".')
        batches = as_inputs(z, self, (self.latent_dim,)).split(64)
        return self.input_scale * evaluate(self.decoder, batches)

    @property
    def prior(self) -> Prior:
        return self.criterion.prior

    def sigma(self, outputs: Tensors) -> Tensor | None:
        """Each input's σℓ and σr, of shape (n, 2), if there are soft labels."""
        if "ag" not in self.criterion.uses:
            return None
        return self.criterion.sigma(outputs.get("log_sigma"), outputs["latent"])

    def monitors(self, outputs: Tensors, grades: Tensors) -> Tensors:
        """The learned weights, the soft labels' mean widths, and their share on the true grade."""
        s: Any = self.criterion.log_variances
        values = {f"weight_{name}": (-s[k]).exp() for k, name in enumerate(self.criterion.learned)}
        if (sigma := self.sigma(outputs)) is not None:
            y, num_grades = grades[self.task], self.setup.tasks[self.task]
            labels = objectives.soft_labels(y, sigma[:, 0], sigma[:, 1], num_grades)
            values["label_peak"] = labels.amax(1).mean()
            # The lowest grade has no use for σℓ, nor the highest for σr, so those drift freely.
            used = torch.stack([y > 0, y < num_grades - 1], dim=1)
            used = used | ~used.any(0)  # unless the batch holds no other grade
            values["sigma_left"], values["sigma_right"] = (sigma * used).sum(0) / used.sum(0)
        return values


class CapWaeLoss(nn.Module):
    """CAP-WAE's whole objective (Eq. 13), which also serves a network and a loop of your own.

    recon + λ_reg · mmd + λ_maoc · maoc + Σ_k (exp(−s_k) · L_k + s_k), for k in ce, ag and orm

    It owns the `prior`, MAOC's prototypes and the learned `log_variances` s_k. In your own loop,
    give its parameters to the optimiser, without weight decay. Pass `warming_up=True` for the first
    few epochs, and then call `fit_prior` once. The weights are the paper's (§4.2), and so is
    taking recon as a mean over pixels. It names no kernel, so that default is ours.

    Parameters
    ----------
    num_grades, latent_dim : int
    lambda_reg, lambda_maoc, margin, compactness_weight : float
        The weights of MMD and of MAOC, and MAOC's own δ and γ_cmp.
    without : collection of str
        Which of the six terms to leave out, as the paper's Table 3 does.
    adaptive : bool
        False learns no s_k, and weights ce, ag and orm by 1, 1 and 0.5.
    prior : {"aggd", "gaussian"}
        The paper's fitted, asymmetric prior, or the standard normal.
    prior_fit, prior_shape
        The `method` and `shape` of `AGGD.fit`. Our repair is `prior_fit="mle"`.
    kernel, per_coordinate
        As in `mmd2`. Our repair is `per_coordinate=True`.
    soft_labels : {"learned", "kl", "fixed", "anchored"}
        With "learned", a head learns the widths by Eq. 10, and "kl" uses the KL form instead. With
        "fixed", the widths are `sigma_left` and `sigma_right`. With "anchored", which is our
        repair, both are multiplied by a factor that a head with one output predicts. Use
        `adaptive=False` with the last two, or the learned weights will favour "ce" over "ag".
    """

    def __init__(
        self,
        num_grades: int,
        latent_dim: int,
        *,
        lambda_reg: float = 0.1,
        lambda_maoc: float = 0.05,
        margin: float = 0.1,
        compactness_weight: float = 0.5,
        without: Collection[str] = (),
        adaptive: bool = True,
        prior: Literal["aggd", "gaussian"] = "aggd",
        prior_fit: Literal["paper", "mle"] = "paper",
        prior_shape: float | None = 1.2,
        kernel: Literal["imq", "rbf"] = "imq",
        per_coordinate: bool = False,
        soft_labels: Literal["learned", "kl", "fixed", "anchored"] = "learned",
        sigma_left: float = 0.4,
        sigma_right: float = 1.2,
    ) -> None:
        super().__init__()
        if not set(without) < set(TERMS):
            raise ValueError(f"without must list some of {', '.join(TERMS)}, not {without!r}.")
        check_choice("prior", prior, ("aggd", "gaussian"))
        check_choice("prior_fit", prior_fit, ("paper", "mle"))
        check_choice("kernel", kernel, ("imq", "rbf"))
        check_choice("soft_labels", soft_labels, SIGMA_OUTPUTS)
        if soft_labels == "anchored" and {"ag", "orm"} & set(without):
            raise ValueError('Anchored soft labels need both of the terms "ag" and "orm".')
        if soft_labels in ("learned", "kl") and (sigma_left, sigma_right) != (0.4, 1.2):
            raise ValueError('sigma_left and sigma_right need soft_labels="fixed" or "anchored".')
        self.num_grades, self.uses = num_grades, [name for name in TERMS if name not in without]

        self.weights = dict(recon=1.0, mmd=lambda_reg, maoc=lambda_maoc, ce=1.0, ag=1.0, orm=0.5)
        self.weights["width"] = 0.1  # only anchored soft labels have this term
        self.learned = [name for name in ("ce", "ag", "orm") if adaptive and name in self.uses]
        self.log_variances = nn.Parameter(torch.zeros(len(self.learned))) if self.learned else None

        self.prior, self.fits_prior = Prior(latent_dim), prior == "aggd" and "mmd" in self.uses
        self.prior_fit, self.prior_shape = prior_fit, prior_shape
        self.kernel, self.per_coordinate = kernel, per_coordinate
        self.maoc = objectives.MaocLoss(num_grades, latent_dim, margin, compactness_weight)
        self.soft_labels = soft_labels
        self.soft_loss = objectives.SoftLabelLoss(sigma_left, sigma_right, kl=soft_labels == "kl")

    def terms(
        self,
        logits: Tensor,
        grades: Tensor,
        latent: Tensor,
        log_sigma: Any,
        severity: Any,
        reconstruction: Any = None,
        inputs: Any = None,
        warming_up: bool = False,
    ) -> Tensors:
        """The terms of one batch, before their weights. In training mode the prototypes move.

        `logits` (n, C), `log_sigma` (n, 2) and `severity` (n,) are the three heads' outputs, or
        None if their term is left out. There is no "recon" unless the decoder's `reconstruction`
        is given, with its target, `inputs`.
        """
        logits, grades = to_float32(logits), as_grades(grades, self.num_grades, logits)
        if logits.shape[1] != self.num_grades:
            raise ValueError(f"logits must be (n, {self.num_grades}), not {tuple(logits.shape)}.")
        if (reconstruction is None) != (inputs is None):
            raise ValueError("Give both reconstruction and inputs, or neither.")
        terms = {}
        if "recon" in self.uses and reconstruction is not None:
            rebuilt, original = same_shape(reconstruction=reconstruction, inputs=inputs)
            terms["recon"] = mse_loss(rebuilt, original)
        if "mmd" in self.uses and not warming_up and len(latent) > 1:
            terms["mmd"] = self.distance_to_prior(latent)  # Eq. 6 and 7
        if "maoc" in self.uses:
            terms["maoc"] = self.maoc(latent, grades)  # Eq. 12
        if "ce" in self.uses:
            terms["ce"] = cross_entropy(logits, grades)  # Eq. 8
        if "ag" in self.uses:
            terms["ag"] = self.soft_loss(logits, grades, self.sigma(log_sigma, latent))  # Eq. 9, 10
        if "orm" in self.uses:
            terms["orm"] = objectives.ordinal_loss(severity, grades)  # Eq. 11
        if self.soft_labels == "anchored":  # our repair has a seventh term, to train the σ head
            widths = objectives.anchored_widths(log_sigma)
            terms["width"] = objectives.width_loss(widths, severity.flatten() - grades)
        return terms

    def total(self, terms: Tensors) -> Tensor:
        """Eq. 13: the sum of the `terms`, under fixed weights and learned ones."""
        parts = [self.weights[name] * terms[name] for name in terms if name not in self.learned]
        if self.log_variances is not None:
            supervised = torch.stack([terms[name] for name in self.learned])
            parts.append(objectives.learned_weighting(supervised, self.log_variances))
        return torch.stack(parts).sum()

    def forward(
        self,
        logits: Tensor,
        grades: Tensor,
        latent: Tensor,
        log_sigma: Tensor | None,
        severity: Tensor | None,
        reconstruction: Tensor | None = None,
        inputs: Tensor | None = None,
        warming_up: bool = False,
    ) -> Tensor:
        batch = logits, grades, latent, log_sigma, severity, reconstruction, inputs, warming_up
        return self.total(self.terms(*batch))

    def fit_prior(self, z: Tensor) -> None:
        """Fit the prior to the latent vectors `z` of all the training inputs."""
        self.prior.fit(z, self.prior_shape, self.prior_fit)

    @property
    def needs_prior(self) -> bool:
        return self.fits_prior and not self.prior.is_fitted

    def distance_to_prior(self, z: Tensor) -> Tensor:
        """MMD² between the latent vectors and as many draws from the prior, block by block."""
        if z.requires_grad and self.training and self.weights["mmd"] and self.needs_prior:
            raise RuntimeError(
                "The prior has not been fitted. Pass warming_up=True for a few epochs and then "
                "call fit_prior(z), or choose prior='gaussian', or let capkit.fit train a CapWae."
            )
        draws, count = self.prior.distribution.sample((len(z),)), math.ceil(len(z) / MMD_BLOCK)
        options: dict[str, Any] = dict(kernel=self.kernel, per_coordinate=self.per_coordinate)
        blocks = [objectives.mmd2(z[k::count], draws[k::count], **options) for k in range(count)]
        return torch.stack(blocks).mean()

    def sigma(self, log_sigma: Any, z: Tensor) -> Tensor:
        """Each input's σℓ and σr, from the σ head's output."""
        if self.soft_labels in ("learned", "kl"):
            return objectives.clamp_sigma(log_sigma)
        factors = torch.ones_like(to_float32(z[:, 0]))
        if self.soft_labels == "anchored":  # only "width" trains these, and Eq. 10 does not
            factors = objectives.anchored_widths(log_sigma).detach()
        widths = self.soft_loss.sigma_left, self.soft_loss.sigma_right
        return torch.stack([width * factors for width in widths], dim=1)
