"""Maximum mean discrepancy, MMD (CAP-WAE Eq. 6; Gretton et al. 2012)."""

from contextlib import nullcontext

import torch
from torch import Tensor

from capkit.objectives.tensors import to_float32

IMQ_SCALES = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)  # as in Tolstikhin et al. 2018


def mmd2(
    x: Tensor,
    y: Tensor,
    *,
    kernel: str = "imq",
    bandwidth: Tensor | float | None = None,
    per_coordinate: bool = False,
) -> Tensor:
    """CAP-WAE Eq. 6: mean k(x, x′) + mean k(y, y′) − 2 · mean k(x, y), over distinct points.

    It says how differently two clouds of points are spread, such as the latent vectors `x` (n, d)
    and draws `y` (m, d) from the prior. The `kernel` k measures closeness: see `kernel_matrix`. The
    paper calls this estimate biased, but it is the unbiased one. So it is often negative when the
    two distributions agree.

    The default `bandwidth` is the typical distance between two points of `y`. `per_coordinate`
    averages d one-dimensional MMDs, which see the shape of each coordinate far better.

    Examples
    --------
    >>> import torch, capkit
    >>> x, y = torch.randn(2, 200, 3)
    >>> bool(abs(capkit.mmd2(x, y)) < 0.1 < capkit.mmd2(x + 1, y))
    True
    """
    x, y = to_float32(x), to_float32(y)
    if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[1] or min(len(x), len(y)) < 2:
        raise ValueError(
            "mmd2 needs shapes (n, d) and (m, d) with at least two samples a side, "
            f"not {tuple(x.shape)} and {tuple(y.shape)}."
        )
    if per_coordinate:  # d separate clouds, each of points with one coordinate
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


def kernel_matrix(a: Tensor, b: Tensor, kernel: str, bandwidth: Tensor | float) -> Tensor:
    """The closeness k(a_i, b_j) of every pair of points, as a matrix (n, m).

    With h the `bandwidth`, "rbf" is the Gaussian exp(−‖a − b‖² / 2h²). "imq" is a sum of inverse
    multiquadrics, s·h² / (s·h² + ‖a − b‖²) for seven s from 0.1 to 10, which fades more slowly.
    """
    if kernel not in ("imq", "rbf"):
        raise ValueError(f"Unknown kernel {kernel!r}. Choose 'imq' or 'rbf'.")
    if not isinstance(bandwidth, Tensor) and bandwidth <= 0:
        raise ValueError(f"bandwidth must be positive, not {bandwidth}.")
    ratio = _squared_distances(to_float32(a), to_float32(b)) / bandwidth**2
    if kernel == "rbf":
        return torch.exp(-ratio / 2)
    s = torch.tensor(IMQ_SCALES, dtype=ratio.dtype).to(ratio.device, non_blocking=ratio.is_cuda)
    return (s / (s + ratio[..., None])).sum(-1)


def witness(
    points: Tensor, x: Tensor, y: Tensor, *, kernel: str = "imq", bandwidth: float | None = None
) -> Tensor:
    """Where two clouds differ: mean k(point, x) − mean k(point, y), for each of the `points`."""
    width = _typical_distance(to_float32(y)) if bandwidth is None else bandwidth
    near_x = kernel_matrix(points, x, kernel, width).mean(-1)
    near_y = kernel_matrix(points, y, kernel, width).mean(-1)
    return near_x - near_y


def _typical_distance(y: Tensor) -> Tensor:
    """√(2 · Σ Var(y)), the root mean square distance between two points."""
    return (2 * y.var(-2).sum(-1)).clamp_min(1e-12).sqrt()


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """‖a‖² + ‖b‖² − 2·a·b. It subtracts large numbers, so it needs centring and float32."""
    centre = b.mean(-2, keepdim=True)
    a, b = a - centre, b - centre
    with nullcontext() if a.is_meta else torch.autocast(a.device.type, enabled=False):
        products = a @ b.to(a.dtype).mT
    return (a.square().sum(-1)[..., None] + b.square().sum(-1)[..., None, :] - 2 * products).relu()
