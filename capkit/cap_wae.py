"""CAP-WAE as printed (Shaik et al. 2025): its objective, Eq. 13, and then its network.

                              ┌─ decoder ───── the photograph again    recon
                              ├─ classifier ── a logit for each grade  ce, ag
    photograph ─ encoder ─ z ─┼─ σ head ────── σℓ and σr               ag
                              ├─ severity ──── one number              orm
                              └─ z itself                              mmd, maoc

Only the classifier grades; the rest shape z.
"""

import math
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit import objectives
from capkit.method import Method, Tensors, check_shape, evaluate, in_batches, setup_of, width_of
from capkit.objectives.aggd import Prior
from capkit.objectives.tensors import as_grades, is_overdue, same_shape, to_float32

TERMS = ("recon", "mmd", "maoc", "ce", "ag", "orm")
SUPERVISED = {"ce": 1.0, "ag": 1.0, "orm": 0.5}  # their weights where none are learned (§4.2)


class CapWaeLoss(nn.Module):
    """CAP-WAE's whole objective (Eq. 13), for your own network and loop.

    recon + λ_reg · mmd + λ_maoc · maoc + Σ_k (exp(−s_k) · L_k + s_k), for k in ce, ag and orm.

    It owns the prior, the grades' prototypes and the learned s_k, so **give its parameters to your
    optimiser**, without weight decay. The total may fall below zero. Calling it takes the arguments
    of `terms`, and gives the scalar to minimise.

    Parameters
    ----------
    num_grades, latent_dim : int
    lambda_reg, lambda_maoc : float
        The weights of MMD and of MAOC. These and the other defaults are the paper's (§4.2).
    margin, compactness_weight : float
        As in `MaocLoss`.
    without : collection of str
        Terms to leave out, as the paper's Table 3 does: of "recon", "mmd", "maoc", "ce", "ag"
        and "orm".
    adaptive : bool
        False weights ce, ag and orm by 1, 1 and 0.5, and learns no s_k.

    Attributes
    ----------
    prior : nn.Module
        `prior.distribution` is an `AGGD`: the standard normal until you call `fit_prior`.
    maoc : MaocLoss
    log_variances : Parameter of shape (3,)
        The s_k.

    Examples
    --------
    >>> import torch, capkit
    >>> from torch import nn
    >>> encoder, decoder, heads = nn.Linear(20, 8), nn.Linear(8, 20), nn.Linear(8, 5 + 2 + 1)
    >>> loss = capkit.CapWaeLoss(num_grades=5, latent_dim=8)
    >>> x, grades = torch.randn(32, 20), torch.randint(5, (32,))
    >>> loss.fit_prior(encoder(x))  # once, on all training latents, after a few epochs
    >>> z = encoder(x)
    >>> logits, log_sigma, severity = heads(z).split([5, 2, 1], dim=1)
    >>> loss(logits, grades, z, log_sigma, severity, decoder(z), x).backward()
    >>> list(loss.terms(logits, grades, z, log_sigma, severity, decoder(z), x))
    ['recon', 'mmd', 'maoc', 'ce', 'ag', 'orm']
    """

    _steps = 0.0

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
    ) -> None:
        super().__init__()
        if not set(without) < set(TERMS):
            raise ValueError(f"without must list some of {', '.join(TERMS)}, not {without!r}.")
        self.num_grades, self.without = num_grades, tuple(without)
        self.supervised = [name for name in SUPERVISED if name not in without]
        self.weights = {"recon": 1.0, "mmd": lambda_reg, "maoc": lambda_maoc}
        self.log_variances = None
        if adaptive and self.supervised:
            self.log_variances = nn.Parameter(torch.zeros(len(self.supervised)))
        else:
            self.weights |= SUPERVISED
        self.prior = Prior(latent_dim)
        self.maoc = objectives.MaocLoss(num_grades, latent_dim, margin, compactness_weight)
        self.soft_label_loss = objectives.SoftLabelLoss()

    def fit_prior(self, z: Tensor, shape: float | None = 1.2, method: str = "paper") -> None:
        """Fit the prior to latents `z` (n, latent_dim). `shape` and `method` are `AGGD.fit`'s."""
        self.prior.fit(z, shape, method)

    def terms(
        self,
        logits: Tensor,
        grades: Tensor,
        latent: Tensor,
        log_sigma: Tensor | None,
        severity: Tensor | None,
        reconstruction: Tensor | None = None,
        inputs: Tensor | None = None,
        warming_up: bool = False,
        sigma: Tensor | None = None,
        move: bool = False,
    ) -> Tensors:
        """The raw terms of one batch, to log. No prototype moves until they are backpropagated.

        Parameters
        ----------
        logits : Tensor of shape (n, num_grades)
        grades : Tensor of shape (n,)
        latent : Tensor of shape (n, latent_dim)
        log_sigma : Tensor of shape (n, 2)
            A head's output for the soft label's widths, left and then right.
        severity : Tensor of shape (n,) or (n, 1)
            A head's regression on the grade.
        reconstruction, inputs : Tensor, optional
            The decoder's output and its target, of one shape. Without them there is no "recon".
        warming_up : bool
            Leave out "mmd", as capkit does until the prior is fitted. A batch of one has none.
        sigma : Tensor of shape (n, 2), optional
            The widths themselves, in place of `log_sigma`.
        move : bool
            In training mode, move the prototypes at once, as calling the loss does.

        Returns
        -------
        dict of Tensor
            Named scalars, which `total` adds up.
        """
        if logits.shape[1:] != (self.num_grades,):
            raise ValueError(f"logits must be (n, {self.num_grades}), not {tuple(logits.shape)}.")
        if (reconstruction is None) != (inputs is None):
            raise ValueError("Give both reconstruction and inputs, or neither.")
        grades, terms = as_grades(grades, self.num_grades, logits), {}
        if "recon" not in self.without and reconstruction is not None and inputs is not None:
            rebuilt, original = same_shape(reconstruction=reconstruction, inputs=inputs)
            terms["recon"] = functional.mse_loss(rebuilt, original)
        if "mmd" not in self.without and not warming_up and len(latent) > 1:
            if is_overdue(self) and not self.prior.loc.any():
                message = "The prior is still the standard normal. The paper's needs fit_prior(z)."
                warnings.warn(message, stacklevel=2)
            draws = self.prior.distribution.sample((len(latent),))
            terms["mmd"] = objectives.mmd2(latent, draws)  # Eq. 6 and 7
        if "maoc" not in self.without:
            terms["maoc"] = self.maoc(latent, grades, move)  # Eq. 12
        if "ce" not in self.without:
            terms["ce"] = functional.cross_entropy(to_float32(logits), grades)  # Eq. 8
        if "ag" not in self.without:
            sigma = objectives.clamp_sigma(log_sigma) if sigma is None else sigma  # type: ignore[arg-type]
            terms["ag"] = self.soft_label_loss(logits, grades, sigma)  # Eq. 9 and 10
        if "orm" not in self.without:
            terms["orm"] = objectives.ordinal_loss(severity, grades)  # type: ignore[arg-type]  # Eq. 11
        return terms

    def total(self, terms: Tensors) -> Tensor:
        """Eq. 13, a scalar, from the `terms`: fixed weights on three, and learned ones on three."""
        parts = [weight * terms[name] for name, weight in self.weights.items() if name in terms]
        if self.log_variances is not None:
            supervised = torch.stack([terms[name] for name in self.supervised])
            parts.append(objectives.learned_weighting(supervised, self.log_variances))
        return torch.stack(parts).sum()

    def forward(self, *batch: Tensor, **named: Tensor | bool) -> Tensor:
        return self.total(self.terms(*batch, **named, move=True))  # type: ignore[arg-type, misc]


class CapWae(Method):
    """CAP-WAE's network (§3.1) around your encoder, with its objective. `fit` trains it.

    Parameters
    ----------
    encoder : nn.Module
        Any module from a batch of inputs to vectors (n, width). The paper's is VGG16.
    num_grades : int
        Grades run from 0 to `num_grades` − 1.
    input_shape : tuple of int
        Of one input: (channels, height, width) for images, or (width,) for vectors.
    latent_dim, decoder_width : int
        The length of z, and the decoder's widest layer.
    prior : {"aggd", "gaussian"}
        The paper's fitted, lopsided prior, or the standard normal.
    warmup_fraction : float
        The paper does not say when its prior is fitted. Here that happens once, after this share
        of the run, because untrained latents say nothing.
    task : str
        The name of the logits among the outputs.
    **objective
        Keywords of `CapWaeLoss`, such as `lambda_reg` or `without`.

    Attributes
    ----------
    criterion : CapWaeLoss
        Its `prior`, `log_variances` and MAOC's `prototypes` and `seen` are attributes here too.

    Examples
    --------
    >>> import torch, capkit
    >>> grades = torch.arange(96) % 3
    >>> inputs = torch.randn(96, 20) + grades[:, None]
    >>> model = capkit.CapWae(torch.nn.Linear(20, 16), num_grades=3, input_shape=(20,))
    >>> history = capkit.fit(model, [(inputs, grades)], epochs=5)
    >>> model.predict_proba(inputs).shape, model.decode(model.encode(inputs)).shape
    (torch.Size([96, 3]), torch.Size([96, 20]))
    """

    paper_settings: Mapping[str, Any] = dict(weight_decay=1e-5, schedule="plateau", clip=1.0)

    def __init__(
        self,
        encoder: nn.Module,
        *,
        num_grades: int,
        input_shape: Sequence[int],
        latent_dim: int = 512,
        decoder_width: int = 512,
        prior: Literal["aggd", "gaussian"] = "aggd",
        warmup_fraction: float = 0.1,
        task: str = "grade",
        **objective: Any,
    ) -> None:
        super().__init__(setup_of({task: num_grades}, input_shape))
        if prior not in ("aggd", "gaussian"):
            raise ValueError(f"prior must be 'aggd' or 'gaussian', not {prior!r}.")
        self.task, self.num_grades, self.latent_dim = task, num_grades, latent_dim
        self.fits_prior, self.warmup_fraction = prior == "aggd", warmup_fraction
        self.criterion = CapWaeLoss(num_grades, latent_dim, **objective)
        if not self.fits_prior:
            self.criterion._steps = math.inf  # so it never asks for `fit_prior`
        self.encoder = encoder
        self.to_latent = self.build_to_latent(width_of(encoder, input_shape))
        self.decoder = decoder_for(input_shape, latent_dim, decoder_width)
        self.heads = nn.ModuleDict(
            {name: mlp(latent_dim, 128, size) for name, size in self.head_sizes().items()}
        )

    def build_to_latent(self, width: int) -> nn.Module:
        return mlp(width, 2 * self.latent_dim, self.latent_dim)

    def head_sizes(self) -> dict[str, int]:
        sizes = {self.task: self.num_grades}
        if "ag" in self.criterion.supervised:
            sizes["log_sigma"] = 2
        if "orm" in self.criterion.supervised:
            sizes["severity"] = 1
        return sizes

    def forward(self, inputs: Tensor) -> Tensors:
        check_shape("inputs", inputs, self.setup.input_shape)
        return self.from_latent(self.to_latent(self.encoder(inputs)))

    def from_latent(self, z: Tensor) -> Tensors:
        outputs = {"latent": z}
        if self.training:  # grading needs no decoder
            outputs["reconstruction"] = self.decoder(z)
        return outputs | {name: head(z) for name, head in self.heads.items()}

    def encode(self, inputs: Tensor) -> Tensor:
        """The latent vectors (n, latent_dim), in evaluation mode and without gradients."""
        return evaluate(self, in_batches(inputs, self))["latent"]

    def decode(self, z: Tensor) -> Tensor:
        """What the decoder draws from latents `z`, in the inputs' shape and in the same way."""
        check_shape("z", z, (self.latent_dim,))
        return evaluate(self.eval().decoder, in_batches(z, self))

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        epochs = self.setup.epochs
        fitting_epoch = min(max(1, round(self.warmup_fraction * epochs)), epochs - 1)
        self.warming_up = self.fits_prior and epoch < fitting_epoch
        if self.fits_prior and epoch == fitting_epoch:
            self.fit_prior(training_outputs())

    def fit_prior(self, outputs: Tensors) -> None:
        self.criterion.fit_prior(outputs["latent"])

    def sigma(self, outputs: Tensors) -> Tensor | None:
        """Each input's σℓ and σr, (n, 2), if there are soft labels."""
        return objectives.clamp_sigma(outputs["log_sigma"]) if "log_sigma" in outputs else None

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        """A training step's terms, also in evaluation mode, where no prototype moves."""
        z = outputs["latent"]
        terms = self.criterion.terms(
            logits=outputs[self.task],
            grades=grades[self.task],
            latent=z,
            log_sigma=None,
            sigma=self.sigma(outputs),
            severity=outputs.get("severity"),
            reconstruction=outputs["reconstruction"] if self.training else self.decoder(z),
            inputs=inputs,
            warming_up=self.warming_up,
            move=True,
        )
        if "maoc" in terms and not self.training:
            terms["maoc"] = self.criterion.maoc.try_step(z, grades[self.task])[0]
        return terms

    def total(self, terms: Tensors) -> Tensor:
        return self.criterion.total(terms)

    # The rest is for looking inside a run.

    def monitors(self, outputs: Tensors, grades: Tensors) -> Tensors:
        """The learned weights, and the soft labels' mean widths and share on the true grade."""
        values, sigma, y = {}, self.sigma(outputs), grades[self.task]
        if self.log_variances is not None:
            pairs = zip(self.criterion.supervised, (-self.log_variances).exp(), strict=True)
            values = {f"weight_{name}": weight for name, weight in pairs}
        if sigma is not None:
            targets = objectives.soft_labels(y, sigma[:, 0], sigma[:, 1], self.num_grades)
            values["label_peak"] = targets.amax(1).mean()
            # An image at an end of the scale has no use for its outer width, which drifts freely.
            used = torch.stack([y > 0, y < self.num_grades - 1], dim=1)
            used = used | ~used.any(0)
            values["sigma_left"], values["sigma_right"] = (sigma * used).sum(0) / used.sum(0)
        return values

    @property
    def prior(self) -> Prior:
        return self.criterion.prior

    @property
    def prototypes(self) -> Tensor:
        return self.criterion.maoc.prototypes

    @property
    def seen(self) -> Tensor:
        return self.criterion.maoc.seen

    @property
    def log_variances(self) -> Tensor | None:
        return self.criterion.log_variances


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def decoder_for(shape: Sequence[int], latent_dim: int, width: int) -> nn.Module:
    """The paper asks only for transposed convolutions. Other shapes than images get two layers."""
    if len(shape) == 3:
        return ImageDecoder(shape, latent_dim, width)
    return mlp(latent_dim, width, math.prod(shape)).append(nn.Unflatten(1, tuple(shape)))


class ImageDecoder(nn.Module):
    """A linear layer to a small map, then as many doublings as VGG16 has halvings."""

    GAIN = 6  # Adam moves a weight by about lr a step, too slowly to reach a black border

    def __init__(self, shape: Sequence[int], latent_dim: int, width: int) -> None:
        super().__init__()
        colours, self.rows, self.columns = shape
        channels = [max(8, width >> halvings) for halvings in (0, 0, 1, 2, 3)]
        start = (channels[0], math.ceil(self.rows / 32), math.ceil(self.columns / 32))
        layers = [nn.Linear(latent_dim, math.prod(start)), nn.Unflatten(1, start), nn.ReLU()]
        for a, b in pairwise(channels):
            layers += [doubling(a, b, 1.0), nn.BatchNorm2d(b), nn.ReLU()]
        self.layers = nn.Sequential(*layers, doubling(channels[-1], colours, 0.02))

    def forward(self, z: Tensor) -> Tensor:
        return self.GAIN * self.layers(z)[..., : self.rows, : self.columns]


def doubling(inputs: int, outputs: int, gain: float) -> nn.Module:
    """Starts as smooth enlargement. From a random start, a short run draws only a checkerboard."""
    layer = nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)
    ramp = torch.tensor([0.25, 0.75, 0.75, 0.25])
    with torch.no_grad():
        mixing = torch.randn(inputs, outputs, 1, 1) * gain / math.sqrt(inputs)
        layer.weight.copy_(mixing * ramp.outer(ramp))
    return layer
