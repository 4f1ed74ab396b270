"""Margin-aware orthogonality and compactness (CAP-WAE Eq. 12).

A grade's *prototype* is the mean of its latent vectors.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit.objectives.tensors import as_grades, to_float32


def maoc(
    z: Tensor,
    grades: Tensor,
    prototypes: Tensor,
    *,
    margin: float = 0.1,
    compactness_weight: float = 0.5,
    seen: Tensor | None = None,
) -> Tensor:
    """CAP-WAE Eq. 12: turn the grades' prototypes apart, and draw each image to its own.

    It is `orthogonality` + `compactness_weight` · `compactness`. In a training loop use
    `capkit.MaocLoss`, which keeps the prototypes for you.

    Parameters
    ----------
    z : Tensor of shape (n, d)
        Latent vectors.
    grades : Tensor of shape (n,)
    prototypes : Tensor of shape (C, d)
    margin : float
        The cosine δ below which two prototypes are far enough apart.
    compactness_weight : float
    seen : Tensor of shape (C,) and of bool, optional
        Grades marked False have no prototype yet, and are left out of the pairs.

    Returns
    -------
    Tensor
        A scalar.

    Examples
    --------
    >>> import torch
    >>> from capkit.objectives import maoc
    >>> maoc(torch.eye(3), torch.arange(3), prototypes=torch.eye(3))  # nothing left to do
    tensor(0.)
    """
    spread = compactness(z, grades, prototypes)
    return orthogonality(prototypes, margin, seen) + compactness_weight * spread


def orthogonality(prototypes: Tensor, margin: float = 0.1, seen: Tensor | None = None) -> Tensor:
    """Eq. 12's first term: the mean of max(0, cosine − margin)² over pairs of prototypes.

    Parameters
    ----------
    prototypes : Tensor of shape (C, d)
    margin : float
    seen : Tensor of shape (C,) and of bool, optional
        As in `maoc`.

    Returns
    -------
    Tensor
        A scalar.

    Examples
    --------
    >>> import torch
    >>> from capkit.objectives import orthogonality
    >>> orthogonality(torch.ones(2, 4), margin=0.1)  # two prototypes in one direction
    tensor(0.8100)
    """
    directions = functional.normalize(to_float32(prototypes), dim=-1)
    cosines = (directions[:, None] * directions).sum(-1)
    pairs = ~torch.eye(len(prototypes), dtype=torch.bool, device=prototypes.device)
    if seen is not None:
        pairs = pairs & seen & seen[:, None]
    return ((cosines - margin).relu() ** 2 * pairs).sum() / pairs.sum().clamp_min(1)


def compactness(z: Tensor, grades: Tensor, prototypes: Tensor) -> Tensor:
    """Eq. 12's second term: the mean squared distance from an image to its grade's prototype.

    Parameters
    ----------
    z : Tensor of shape (n, d)
    grades : Tensor of shape (n,)
    prototypes : Tensor of shape (C, d)

    Returns
    -------
    Tensor
        A scalar.

    Examples
    --------
    >>> import torch
    >>> from capkit.objectives import compactness
    >>> compactness(torch.tensor([[3.0, 4.0]]), torch.tensor([0]), torch.zeros(2, 2))
    tensor(25.)
    """
    z, grades = _checked(z, grades, prototypes)
    # index_select, because the gradient of prototypes[grades] is summed in no fixed order.
    return (z - prototypes.index_select(0, grades)).square().sum(-1).mean()


def update_prototypes(
    z: Tensor, grades: Tensor, running: Tensor, seen: Tensor, momentum: float = 0.9
) -> tuple[Tensor, Tensor]:
    """The running means of Eq. 12 after one more batch.

    This batch's share stays differentiable, for otherwise the orthogonality term would have no
    gradient. Earlier batches' share is detached, so the result may be passed back in.

    Parameters
    ----------
    z : Tensor of shape (n, d)
    grades : Tensor of shape (n,)
    running : Tensor of shape (C, d)
        The prototypes so far; zeros at first.
    seen : Tensor of shape (C,) and of bool
        Which grades have occurred so far; all False at first.
    momentum : float
        The share of a prototype that is kept.

    Returns
    -------
    prototypes : Tensor of shape (C, d)
    seen : Tensor of shape (C,)

    Examples
    --------
    >>> import torch
    >>> from capkit.objectives import update_prototypes
    >>> none_yet = torch.zeros(2, 1), torch.tensor([False, False])
    >>> update_prototypes(torch.tensor([[1.0], [3.0]]), torch.tensor([0, 0]), *none_yet)
    (tensor([[2.],
            [0.]]), tensor([ True, False]))
    """
    z, grades = _checked(z, grades, running)
    running = to_float32(running.detach())
    counts = torch.zeros_like(seen, dtype=z.dtype).index_add(0, grades, torch.ones_like(z[:, 0]))
    sums = torch.zeros_like(running, dtype=z.dtype).index_add(0, grades, z)
    means = sums / counts.clamp_min(1)[:, None]
    blended = torch.where(seen[:, None], momentum * running + (1 - momentum) * means, means)
    in_batch = counts > 0
    return torch.where(in_batch[:, None], blended, running), seen | in_batch


def _checked(z: Tensor, grades: Tensor, prototypes: Tensor) -> tuple[Tensor, Tensor]:
    if z.shape[1:] != prototypes.shape[1:]:
        raise ValueError(f"z must have shape (n, {prototypes.shape[-1]}), not {tuple(z.shape)}.")
    return to_float32(z), as_grades(grades, len(prototypes), z)


class MaocLoss(nn.Module):
    """Eq. 12 with its running prototypes.

    Call it as `loss(z, grades)`, with shapes (n, latent_dim) and (n,), and add the scalar to your
    other losses; the paper gives it a weight of 0.05. Like batch normalisation, it updates its
    state in training mode. After `.eval()` it uses the prototypes as they stand, and an image of
    a grade that has none adds no compactness.

    Parameters
    ----------
    num_grades, latent_dim : int
    margin : float
        The cosine δ below which two prototypes are far enough apart.
    compactness_weight : float
        The weight of the pull towards an image's own prototype.
    momentum : float
        The share of a prototype that each batch leaves as it was.

    Attributes
    ----------
    prototypes : Tensor of shape (num_grades, latent_dim)
    seen : Tensor of shape (num_grades,)
        Which grades have a prototype yet.

    Examples
    --------
    >>> import torch, capkit
    >>> encoder, loss = torch.nn.Linear(10, 4), capkit.MaocLoss(num_grades=3, latent_dim=4)
    >>> for step in range(2):
    ...     loss(encoder(torch.randn(4, 10)), torch.tensor([0, 0, 2, 2])).backward()
    >>> loss.seen
    tensor([ True, False,  True])
    """

    prototypes: Tensor

    def __init__(
        self,
        num_grades: int,
        latent_dim: int,
        margin: float = 0.1,
        compactness_weight: float = 0.5,
        momentum: float = 0.9,
    ) -> None:
        super().__init__()
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum must be from 0 to 1, not {momentum}.")
        self.margin, self.compactness_weight, self.momentum = margin, compactness_weight, momentum
        self.register_buffer("prototypes", torch.zeros(num_grades, latent_dim))
        self._buffers["seen"] = torch.zeros(num_grades)  # floats, since torch averages no bools

    @property
    def seen(self) -> Tensor:
        return self._buffers["seen"] > 0  # type: ignore[operator, return-value]

    def forward(self, z: Tensor, grades: Tensor, move: bool = True) -> Tensor:
        """With `move=False`, the prototypes move only if the result is backpropagated."""
        if not self.training:
            z, grades = _checked(z, grades, self.prototypes)
            z = torch.where(self.seen[grades, None], z, self.prototypes[grades])
            return self._maoc(z, grades, self.prototypes, self.seen)
        loss, keep = self.try_step(z, grades)
        if move:
            keep()
        elif loss.requires_grad:
            loss.register_hook(lambda _: keep())
        return loss

    def try_step(self, z: Tensor, grades: Tensor) -> tuple[Tensor, Callable[[], None]]:
        """The loss of a training step in any mode, and a function that keeps its prototypes."""
        prototypes, seen = update_prototypes(z, grades, self.prototypes, self.seen, self.momentum)

        @torch.no_grad()
        def keep() -> None:
            # A batch that overflowed in float16 is skipped by the optimiser, and must be here too.
            sound = prototypes.isfinite().all()
            for name, new in {"prototypes": prototypes, "seen": seen}.items():
                old: Tensor = self._buffers[name]  # type: ignore[assignment]
                old.copy_(torch.where(sound, new, old))

        return self._maoc(z, grades, prototypes, seen), keep

    def _maoc(self, z: Tensor, grades: Tensor, prototypes: Tensor, seen: Tensor) -> Tensor:
        weight = self.compactness_weight
        return maoc(z, grades, prototypes, margin=self.margin, compactness_weight=weight, seen=seen)

    def extra_repr(self) -> str:
        return f"margin={self.margin}, compactness_weight={self.compactness_weight}"
