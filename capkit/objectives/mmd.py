"""Maximum mean discrepancy (CAP-WAE Eq. 6; Gretton et al. 2012)."""

from contextlib import nullcontext

import torch
from torch import Tensor

from capkit.objectives.precision import widen

IMQ_SCALES = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)  # as in Tolstikhin et al. 2018


def kernel_matrix(a: Tensor, b: Tensor, kernel: str, bandwidth: Tensor | float) -> Tensor:
    """k(a_i, b_j) for `a` (…, n, d) and `b` (…, m, d), as (…, n, m). With h the bandwidth:

    "imq" is Σ_s s·h² / (s·h² + ‖a − b‖²) over `IMQ_SCALES`; "rbf" is exp(−‖a − b‖² / 2h²).
    """
    if kernel not in ("imq", "rbf"):
        raise ValueError(f"Unknown kernel {kernel!r}. Choose 'imq' or 'rbf'.")
    if not isinstance(bandwidth, Tensor) and bandwidth <= 0:
        raise ValueError(f"bandwidth must be positive, not {bandwidth}.")
    ratio = _squared_distances(widen(a), widen(b)) / bandwidth**2
    if kernel == "rbf":
        return torch.exp(-ratio / 2)
    return torch.stack([scale / (scale + ratio) for scale in IMQ_SCALES]).sum(0)


def mmd2(
    x: Tensor,
    y: Tensor,
    *,
    kernel: str = "imq",
    bandwidth: Tensor | float | None = None,
    per_coordinate: bool = False,
) -> Tensor:
    """CAP-WAE Eq. 6 for samples `x` (n, d) and prior draws `y` (m, d): a scalar.

    The estimator is unbiased, so it is often negative when the distributions agree. The default
    bandwidth is √(2·Σ Var(y)), the typical distance between two draws. `per_coordinate` averages
    d one-dimensional MMDs instead, and takes a bandwidth of shape (d,) as well.
    """
    x, y = widen(x), widen(y)
    if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[1] or min(len(x), len(y)) < 2:
        raise ValueError(
            "mmd2 needs shapes (n, d) and (m, d) with at least two samples a side, "
            f"not {tuple(x.shape)} and {tuple(y.shape)}."
        )
    if per_coordinate:
        x, y = x.T[..., None], y.T[..., None]
    if bandwidth is None:
        bandwidth = _typical_distance(y)
    if isinstance(bandwidth, Tensor):
        bandwidth = bandwidth[..., None, None]

    def within(points: Tensor) -> Tensor:
        k, n = kernel_matrix(points, points, kernel, bandwidth), points.shape[-2]
        return (k * (1 - torch.eye(n, device=k.device))).sum((-2, -1)) / (n * (n - 1))

    between = kernel_matrix(x, y, kernel, bandwidth).mean((-2, -1))
    return (within(x) + within(y) - 2 * between).mean()


def witness(
    points: Tensor, x: Tensor, y: Tensor, *, kernel: str = "imq", bandwidth: float | None = None
) -> Tensor:
    """mean k(t, x) − mean k(t, y) at each of `points` (p, d): (p,), positive where x is denser."""
    width = _typical_distance(widen(y)) if bandwidth is None else bandwidth
    near_x, near_y = (kernel_matrix(points, cloud, kernel, width).mean(-1) for cloud in (x, y))
    return near_x - near_y


def _typical_distance(y: Tensor) -> Tensor:
    return (2 * y.var(-2).sum(-1)).clamp_min(1e-12).sqrt()


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    # No square root, whose slope is infinite for identical rows. Centring limits cancellation.
    centre = b.mean(-2, keepdim=True)
    a, b, device = a - centre, b - centre, a.device.type
    with nullcontext() if device == "meta" else torch.autocast(device, enabled=False):
        products = a @ b.to(a.dtype).mT
    return (a.square().sum(-1)[..., None] + b.square().sum(-1)[..., None, :] - 2 * products).relu()
