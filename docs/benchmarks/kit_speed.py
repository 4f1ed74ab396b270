"""`fit` beside the same CAP-WAE step in bare PyTorch, and the cost of a larger batch.

python docs/benchmarks/kit_speed.py
"""

import copy
import statistics
import time

import torch
from torch import nn
from torch.nn import functional

import capkit

WIDTH, GRADES, STEPS = 768, 5, 40
SCALES = torch.tensor([0.1, 0.2, 0.5, 1, 2, 5, 10])


def batches_of(size: int, count: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
    grades = torch.randint(GRADES, (count, size))
    return [(torch.randn(size, WIDTH) + y[:, None] / 10, y) for y in grades]


def warmed_up() -> capkit.CapWae:
    model = capkit.CapWae(nn.Identity(), num_grades=GRADES, input_shape=(WIDTH,))
    capkit.fit(model, batches_of(32, 8), epochs=1, progress=False)
    return model


def bare(model: capkit.CapWae, batches: list, epochs: int) -> None:
    """The model's layers and prior, with Eq. 13 written out. It checks and records nothing."""
    model, prior, s = copy.deepcopy(model).train(), model.prior, nn.Parameter(torch.zeros(3))
    weights = [s, *(p for name, p in model.named_parameters() if "criterion" not in name)]
    optimiser = torch.optim.AdamW(weights, 1e-4, weight_decay=1e-5, fused=True)
    prototypes, scale = model.criterion.maoc.prototypes, torch.arange(GRADES)
    gamma = torch.distributions.Gamma(1 / prior.shape, 1.0, validate_args=False)
    for x, y in batches * epochs:
        z, n = model.to_latent(x), len(x)
        logits = model.classifier(z)

        below = torch.rand(n, z.shape[1]) < prior.left / (prior.left + prior.right)
        sides = torch.where(below, -prior.left, prior.right)
        draws = prior.loc + sides * gamma.sample((n,)) ** (1 / prior.shape)
        both, c = torch.cat([z, draws]), SCALES * 2 * draws.var(0).sum()
        norms = both.square().sum(1)
        k = (c / (c + (norms[:, None] + norms - 2 * both @ both.T)[..., None])).sum(-1)
        mmd = (k[:n, :n].sum() + k[n:, n:].sum() - k.trace()) / (n * n - n) - 2 * k[:n, n:].mean()

        member = functional.one_hot(y, GRADES).T.float()
        counts = member.sum(1, keepdim=True)
        means = 0.9 * prototypes + 0.1 * member @ z / counts.clamp_min(1)
        means = torch.where(counts > 0, means, prototypes)
        prototypes, unit = means.detach(), functional.normalize(means)
        overlap = (unit @ unit.T - 0.1).relu().triu(1).square().sum() / 10
        maoc = overlap + 0.5 * (z - means[y]).square().sum(1).mean()

        sigma, gap = (1.61 * (model.sigma_head(z) / 1.61).tanh()).exp(), scale - y[:, None]
        widths = torch.where(gap < 0, sigma[:, :1], sigma[:, 1:])
        ce = functional.cross_entropy(logits, y)
        ag = functional.cross_entropy(logits, (-(gap**2) / (2 * widths**2)).softmax(1))
        orm = functional.huber_loss(model.severity_head(z)[:, 0], y.float())

        loss = functional.mse_loss(model.decoder(z), x) + 0.1 * mmd + 0.05 * maoc
        loss = loss + ((-s).exp() * torch.stack([ce, ag, orm]) + s).sum()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimiser.step()


def kit(model: capkit.CapWae, batches: list, epochs: int) -> None:
    capkit.fit(copy.deepcopy(model), batches, epochs=epochs, progress=False)


def seconds(way, *given) -> float:
    started = time.perf_counter()
    way(*given)
    return time.perf_counter() - started


def megabytes(model: capkit.CapWae, batch: tuple) -> float:
    """What one step keeps for its backward pass, beyond the weights."""
    model, (x, y), saved = copy.deepcopy(model).train(), batch, {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        loss = model.total(model.losses(model(x), {"grade": y}, x))
    assert loss.isfinite()
    for weight in model.parameters():
        saved.pop(weight.untyped_storage().data_ptr(), None)
    return sum(saved.values()) / 1e6


if __name__ == "__main__":
    torch.manual_seed(0)
    model, batches = warmed_up(), batches_of(32, STEPS)
    pairs = [[seconds(way, model, batches, 3) for way in (bare, kit)] for _ in range(7)]
    ratios = sorted(theirs / ours for theirs, ours in pairs)
    each = [1000 * statistics.median(times) / (3 * STEPS) for times in zip(*pairs, strict=True)]
    print(f"A bare step takes {each[0]:.1f} ms, and fit's {each[1]:.1f} ms.")
    print(f"fit has {ratios[3]:.0%} of the bare speed ({ratios[0]:.0%} to {ratios[-1]:.0%}).")
    for size in (40, 400, 4000):
        (batch,) = batches_of(size, 1)
        step = seconds(kit, model, [batch], 5) / 5
        print(f"A batch of {size}: {1000 * step:.0f} ms and {megabytes(model, batch):.1f} MB")
