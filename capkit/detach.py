"""DETACH, the dual-stream disentangled architecture (Che et al. 2022, Fig. 2).

              ┌─ DR encoder ── f_dr ───┐    [f_dr, detach(f_dme)] ─ linear ─ DR logits
    photograph┤                        ├──
              └─ DME encoder ─ f_dme ──┘    [detach(f_dr), f_dme] ─ linear ─ DME logits

The loss is `Classifier`'s: with `loss="daw"`, a `DawLoss` on each task.
"""

import torch
from torch import Tensor, nn

from capkit.method import Tensors, require_both_tasks
from capkit.zoo.classifier import Classifier


class Detach(Classifier):
    """An encoder for each task. Each classifier reads both, but trains only its own."""

    def build_encoders(self) -> int:
        require_both_tasks(self.setup, "DETACH")
        encoders = {task: self.setup.encoder() for task in self.setup.tasks}
        self.encoders = nn.ModuleDict(encoders)
        return sum(encoder.width for encoder in encoders.values())

    def forward(self, inputs: Tensor) -> Tensors:
        features = {task: encoder(inputs) for task, encoder in self.encoders.items()}
        outputs = {f"latent_{task}": vector for task, vector in features.items()}
        for task in self.setup.tasks:
            both = [f if source == task else f.detach() for source, f in features.items()]
            outputs |= self.read(task, torch.cat(both, dim=1))
        return outputs

    def read(self, task: str, both: Tensor) -> Tensors:
        return {task: self.classifiers[task](both)}
