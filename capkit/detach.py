"""DETACH, the dual-stream disentangled architecture (Che et al. 2022, Fig. 2).

              ┌─ DR encoder ── f_dr ───┐    [f_dr, detach(f_dme)] ─ linear ─ DR logits
    photograph┤                        ├──
              └─ DME encoder ─ f_dme ──┘    [detach(f_dr), f_dme] ─ linear ─ DME logits

Each classifier reads both streams, and trains only its own. The loss is DAW, on each task's logits.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import torch
from torch import Tensor, nn

from capkit.checks import check_scale, weight_of, width_of
from capkit.curriculum import Curriculum, Loss
from capkit.method import Setup, Tensors


class Detach(Curriculum):
    """DETACH around your encoders, under DAW. `capkit.fit` trains it.

    Parameters
    ----------
    encoders : dict of nn.Module
        For each of two or more tasks, its own module from a batch of inputs to vectors
        (n, width). The paper's are two ResNet-50s.
    num_grades : dict of int
        For each task. Its grades run from 0, and an input that lacks one has −100 in its place.
    input_shape, loss, **schedule
        As for `Classifier`.
    """

    paper_settings: Mapping[str, Any] = dict(epochs=500, keep="last")

    def __init__(
        self,
        encoders: Mapping[str, nn.Module],
        *,
        num_grades: Mapping[str, int],
        input_shape: Sequence[int],
        loss: Loss = "daw",
        **schedule: float,
    ) -> None:
        tasks = set(num_grades) if isinstance(num_grades, Mapping) else set()
        if not hasattr(encoders, "keys") or len(tasks) < 2 or set(encoders) != tasks:
            raise ValueError("encoders and num_grades must be dicts of the same two or more tasks.")
        super().__init__(Setup(num_grades, input_shape), loss, **schedule)
        self.encoders = nn.ModuleDict(encoders)
        self.order = list(encoders)  # in which the classifiers read the streams
        self.check_apart()
        self.add_classifiers(sum(width_of(each, input_shape) for each in encoders.values()))
        self.to(weight_of(self.encoders))

    def forward(self, inputs: Tensor) -> Tensors:
        features = {task: self.encoders[task](inputs) for task in self.order}
        outputs = {f"latent_{task}": vector for task, vector in features.items()}
        for task in self.setup.tasks:
            both = [f if source == task else f.detach() for source, f in features.items()]
            outputs |= self.read(task, torch.cat(both, dim=1))
        return outputs

    def read(self, task: str, both: Tensor) -> Tensors:
        """What a task makes of both streams. A subclass may add heads here."""
        return {task: self.classifiers[task](both)}

    def start_fit(self, inputs: Tensor) -> None:
        self.check_apart()  # again, since a shared part may have been unfrozen
        for encoder in self.encoders.values():
            check_scale(encoder, inputs)

    def check_apart(self) -> None:
        """The streams may share a frozen backbone, and no weight that learns."""
        weights = [set(encoder.parameters()) for encoder in self.encoders.values()]
        shared = set().union(*(a & b for a, b in combinations(weights, 2)))
        if any(w.requires_grad for w in shared) or any(own <= shared for own in weights):
            raise ValueError(
                "Each task needs an encoder of its own, or nothing is detached. Use copy.deepcopy, "
                "or freeze the shared part and give each task a layer after it."
            )

    # The order is saved, so that weights also suit a model whose dict lists the tasks another way.
    def get_extra_state(self) -> Tensor:
        return torch.tensor([sorted(self.order).index(task) for task in self.order], device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self.order = [sorted(self.order)[place] for place in state.tolist()]
