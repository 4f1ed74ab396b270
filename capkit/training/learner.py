"""A method on its device, in its precision, with its optimiser."""

import torch
from accelerate import Accelerator
from torch import Tensor

from capkit.methods.base import Method, Tensors
from capkit.training.inputs import EVALUATION_BATCH, Inputs, channels_last, evaluate
from capkit.training.processes import agree_on_buffers, joined, share
from capkit.training.settings import Settings


class Learner:
    def __init__(self, method: Method, settings: Settings, accelerator: Accelerator) -> None:
        self.method, self.accelerator, self.clip = method, accelerator, settings.clip
        channels_last(method.to(accelerator.device))
        # Biases, normalisation gains and learned loss weights are not decayed.
        trained = [p for p in method.parameters() if p.requires_grad]
        groups = [
            {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
        ]
        optimiser = torch.optim.AdamW(groups, lr=settings.lr, fused=True)
        self.network, self.optimiser = accelerator.prepare(method, optimiser)

    def step(self, inputs: Tensor, grades: Tensors, rate: float) -> dict[str, Tensor | float]:
        """One update, from this process's `inputs` and the whole batch's `grades`.

        Returns the values to record. Nothing here reads a tensor, which would make a GPU wait.
        """
        method, accelerator, count = self.method, self.accelerator, len(next(iter(grades.values())))
        outputs = self._joined(self.network(inputs), count)  # accelerate hands back float32
        terms = method.losses(outputs, grades, joined(inputs, count, accelerator))
        loss = method.total(terms)
        accelerator.backward(loss)
        if self.clip:
            accelerator.clip_grad_norm_(method.parameters(), self.clip)
        with torch.no_grad():
            record = {name: term.detach() for name, term in (terms | {"loss": loss}).items()}
            monitors = method.monitors(outputs, grades)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        self.optimiser.zero_grad()
        return {**record, **monitors}

    def outputs(self, inputs: Inputs, rows: Tensor) -> Tensors:
        """In evaluation mode, with exactly one row for each of `rows`."""
        agree_on_buffers(self.method, self.accelerator)
        parts = share(rows, self.accelerator).split(EVALUATION_BATCH)
        return self._joined(evaluate(self.method, (inputs(p, "none") for p in parts)), len(rows))

    def _joined(self, outputs: Tensors, count: int) -> Tensors:
        return {name: joined(mine, count, self.accelerator) for name, mine in outputs.items()}
