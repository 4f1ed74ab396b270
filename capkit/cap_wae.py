"""CAP-WAE as printed (Shaik et al. 2025): its objective, Eq. 13, and then its network.

                              ┌─ decoder ───── the photograph again    recon
                              ├─ classifier ── a logit for each grade  ce, ag
    photograph ─ encoder ─ z ─┼─ σ head ────── σℓ and σr               ag
                              ├─ severity ──── one number              orm
                              └─ z itself                              mmd, maoc

Only the classifier grades; the rest shape z. `ablations` leaves parts out, and repairs some.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit import objectives
from capkit.method import BuiltIn, Setup, Tensors
from capkit.objectives.aggd import Prior
from capkit.objectives.tensors import as_grades, same_shape, to_float32
from capkit.zoo.decoders import decoder_for

SUPERVISED = ("ce", "ag", "orm")  # the terms whose weights are learned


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

    def __init__(
        self,
        num_grades: int,
        latent_dim: int,
        *,
        lambda_reg: float = 0.1,
        lambda_maoc: float = 0.05,
        margin: float = 0.1,
        compactness_weight: float = 0.5,
    ) -> None:
        super().__init__()
        self.num_grades = num_grades
        self.weights = {"recon": 1.0, "mmd": lambda_reg, "maoc": lambda_maoc}
        self.log_variances = nn.Parameter(torch.zeros(len(SUPERVISED)))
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
        log_sigma: Tensor,
        severity: Tensor,
        reconstruction: Tensor | None = None,
        inputs: Tensor | None = None,
        warming_up: bool = False,
    ) -> Tensors:
        """The raw terms of one batch, to log. In training mode this updates the prototypes.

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

        Returns
        -------
        dict of Tensor
            Named scalars, which `total` adds up.
        """
        if logits.shape[1:] != (self.num_grades,):
            raise ValueError(f"logits must be (n, {self.num_grades}), not {tuple(logits.shape)}.")
        grades, terms = as_grades(grades, self.num_grades, logits), {}
        if reconstruction is not None and inputs is not None:
            pair = same_shape(reconstruction=reconstruction, inputs=inputs)
            terms["recon"] = functional.mse_loss(*pair)  # type: ignore[arg-type]
        elif reconstruction is not None or inputs is not None:
            raise ValueError("Give both reconstruction and inputs, or neither.")
        if not warming_up and len(latent) > 1:
            draws = self.prior.distribution.sample((len(latent),))
            terms["mmd"] = objectives.mmd2(latent, draws)  # Eq. 6 and 7
        terms["maoc"] = self.maoc(latent, grades)  # Eq. 12
        terms["ce"] = functional.cross_entropy(to_float32(logits), grades)  # Eq. 8
        sigma = objectives.clamp_sigma(log_sigma)
        terms["ag"] = self.soft_label_loss(logits, grades, sigma)  # Eq. 9 and 10
        terms["orm"] = objectives.ordinal_loss(severity, grades)  # Eq. 11
        return terms

    def total(self, terms: Tensors) -> Tensor:
        """Eq. 13, a scalar, from the `terms`: fixed weights on three, and learned ones on three."""
        fixed = [weight * terms[name] for name, weight in self.weights.items() if name in terms]
        supervised = torch.stack([terms[name] for name in SUPERVISED])
        learned = objectives.learned_weighting(supervised, self.log_variances)
        return torch.stack(fixed).sum() + learned

    def forward(self, *batch: Tensor, **named: Tensor | bool) -> Tensor:
        return self.total(self.terms(*batch, **named))  # type: ignore[arg-type]


class CapWae(BuiltIn):
    """The network of §3.1 under `CapWaeLoss`.

    The paper does not say when its prior is fitted. Here that happens once, after the first
    `warmup_fraction` of the run, because untrained latents say nothing.
    """

    def __init__(
        self,
        setup: Setup,
        *,
        latent_dim: int = 512,
        decoder_width: int = 512,
        warmup_fraction: float = 0.1,
        lambda_reg: float = 0.1,
        lambda_maoc: float = 0.05,
        margin: float = 0.1,
        compactness_weight: float = 0.5,
    ) -> None:
        super().__init__(setup)
        if len(setup.tasks) != 1:
            raise ValueError("CAP-WAE grades one task at a time: set task to 'dr' or 'dme'.")
        ((self.task, self.num_grades),) = setup.tasks.items()
        self.fitting_epoch = min(max(1, round(warmup_fraction * setup.epochs)), setup.epochs - 1)
        self.criterion = CapWaeLoss(
            self.num_grades,
            latent_dim,
            lambda_reg=lambda_reg,
            lambda_maoc=lambda_maoc,
            margin=margin,
            compactness_weight=compactness_weight,
        )
        self.stored_as = {
            f"criterion.{name}": name.removeprefix("maoc.") for name in self.criterion.state_dict()
        }
        self.encoder = setup.encoder()
        self.to_latent = self.build_to_latent(latent_dim)
        self.decoder = decoder_for(setup.input_shape, latent_dim, decoder_width)
        self.heads = nn.ModuleDict(
            {name: mlp(latent_dim, 128, size) for name, size in self.head_sizes().items()}
        )

    def build_to_latent(self, latent_dim: int) -> nn.Module:
        return mlp(self.encoder.width, 2 * latent_dim, latent_dim)

    def head_sizes(self) -> dict[str, int]:
        return {self.task: self.num_grades, "log_sigma": 2, "severity": 1}

    def forward(self, inputs: Tensor) -> Tensors:
        return self.from_latent(self.to_latent(self.encoder(inputs)))

    def from_latent(self, z: Tensor) -> Tensors:
        outputs = {"latent": z}
        if self.training:  # grading needs no decoder
            outputs["reconstruction"] = self.decoder(z)
        for name, head in self.heads.items():
            outputs[name] = head(z)
        return outputs

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        self.warming_up = epoch < self.fitting_epoch
        if epoch == self.fitting_epoch:
            self.criterion.fit_prior(training_outputs()["latent"])

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        z = outputs["latent"]
        return self.criterion.terms(
            logits=outputs[self.task],
            grades=grades[self.task],
            latent=z,
            log_sigma=outputs["log_sigma"],
            severity=outputs["severity"],
            reconstruction=outputs["reconstruction"] if self.training else self.decoder(z),
            inputs=inputs,
            warming_up=self.warming_up,
        )

    def total(self, terms: Tensors) -> Tensor:
        return self.criterion.total(terms)

    # The rest is for looking inside a run.

    def monitors(self, outputs: Tensors, grades: Tensors) -> Mapping[str, Tensor | float]:
        sigma = objectives.clamp_sigma(outputs["log_sigma"])
        return self.learned_weights(SUPERVISED) | self.label_widths(sigma, grades[self.task])

    def learned_weights(self, names: tuple[str, ...]) -> Tensors:
        weights = (-self.criterion.log_variances).exp()
        return {f"weight_{name}": weight for name, weight in zip(names, weights, strict=True)}

    def label_widths(self, sigma: Tensor, grades: Tensor) -> Tensors:
        """The soft labels' mean share on the true grade, and their mean widths."""
        targets = objectives.soft_labels(grades, sigma[:, 0], sigma[:, 1], self.num_grades)
        # An image at an end of the scale has no use for its outer width, which drifts freely.
        used = torch.stack([grades > 0, grades < self.num_grades - 1], dim=1)
        used = used | ~used.any(0)
        left, right = (sigma * used).sum(0) / used.sum(0)
        return {"label_peak": targets.amax(1).mean(), "sigma_left": left, "sigma_right": right}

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


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
