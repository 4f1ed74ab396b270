"""The baseline that every comparison needs: one encoder, and a linear classifier on its vector."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from capkit.checks import check_scale, weight_of, width_of
from capkit.curriculum import Curriculum, Loss
from capkit.method import Setup, Tensors


class Classifier(Curriculum):
    """A plain classifier around your encoder, under cross-entropy, DAW or another loss.

    Parameters
    ----------
    encoder : nn.Module
        Any module from a batch of inputs to vectors (n, width).
    num_grades : int or dict of int
        Grades run from 0 to one less than this. A dict of tasks gives joint training, in which
        they all share the encoder.
    input_shape : tuple of int
        Of one input, such as (3, 64, 64) for an image or (20,) for a vector.
    loss : {"ce", "daw", "focal", "gce", "soft"} or callable
        The name of one of the `objectives`, or a function from logits and grades to a number.
    **schedule
        For DAW: γ falls from `gamma_start` (1) to `gamma_end` (0.15) over the share
        `gamma_fraction` (0.8) of the run. `model.gamma` is its present value.
    """

    def __init__(
        self,
        encoder: nn.Module,
        *,
        num_grades: int | Mapping[str, int],
        input_shape: Sequence[int],
        loss: Loss = "ce",
        **schedule: float,
    ) -> None:
        tasks = num_grades if isinstance(num_grades, Mapping) else {"grade": num_grades}
        super().__init__(Setup(tasks, input_shape), loss, **schedule)
        self.encoder = encoder
        self.add_classifiers(width_of(encoder, input_shape))
        self.to(weight_of(encoder))

    def forward(self, inputs: Tensor) -> Tensors:
        features = self.encoder(inputs)
        logits = {task: classifier(features) for task, classifier in self.classifiers.items()}
        return {"latent": features, **logits}

    def start_fit(self, inputs: Tensor) -> None:
        check_scale(self.encoder, inputs)
