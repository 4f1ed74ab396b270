"""The baselines of CAP-WAE's Table 2: one encoder, and a head and a loss for each task."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit import objectives
from capkit.method import Method, Setup, Tensors
from capkit.objectives.tensors import to_float32
from capkit.zoo.encoders import Encoder, Neck
from capkit.zoo.lesion_probe import FINDINGS

COSINE_SCALE = 30.0
DISTANCES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cad": objectives.cad,
    "qfd": objectives.qfd,
    "qfd-similarity": partial(objectives.qfd, similarity=True),
    "cjs": objectives.cumulative_js,
}


class Heads(Method):
    """`head(width, grades)` builds one task's head. Override `read` and `loss` to use it."""

    def __init__(self, setup: Setup, head: Callable[[int, int], nn.Module] = nn.Linear) -> None:
        super().__init__(setup)
        self.encoder = setup.encoder()
        self.heads = nn.ModuleDict(
            {task: head(self.encoder.width, grades) for task, grades in setup.tasks.items()}
        )

    def forward(self, inputs: Tensor) -> Tensors:
        outputs = {"latent": self.features(inputs)}
        for task, head in self.heads.items():
            outputs |= self.read(task, head(outputs["latent"]))
        return outputs

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        return {f"loss_{task}": self.loss(task, outputs, grades[task]) for task in self.heads}

    def features(self, inputs: Tensor) -> Tensor:
        return self.encoder(inputs)

    def read(self, task: str, answer: Tensor) -> Tensors:
        """A head's answer as named outputs, among them the task's logits."""
        return {task: answer}

    def loss(self, task: str, outputs: Tensors, grades: Tensor) -> Tensor:
        return functional.cross_entropy(outputs[task], grades)


def dense(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    """Linear layers from each width to the next, each with a ReLU and dropout after it."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)])
    return layers


class Cosine(nn.Linear):
    def __init__(self, width: int, grades: int) -> None:
        super().__init__(width, grades, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return COSINE_SCALE * functional.normalize(features) @ functional.normalize(self.weight).T


class LongTail(Heads):
    """Balanced cross-entropy, logit adjustment, or LDAM with deferred reweighting."""

    def __init__(
        self, setup: Setup, *, remedy: Literal["weights", "logits", "margins"] = "weights"
    ) -> None:
        super().__init__(setup, Cosine if remedy == "margins" else nn.Linear)
        self.remedy, self.reweight = remedy, False
        for task, counts in setup.counts.items():
            self.register_buffer(f"counts_{task}", torch.tensor(counts), persistent=False)

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        self.reweight = epoch >= self.setup.epochs - max(1, round(self.setup.epochs / 5))

    def loss(self, task: str, outputs: Tensors, grades: Tensor) -> Tensor:
        given = (outputs[task], grades, self.get_buffer(f"counts_{task}"))
        if self.remedy == "margins":
            return objectives.ldam_loss(*given, reweight=self.reweight, scale=COSINE_SCALE)
        if self.remedy == "logits":
            return objectives.logit_adjusted_loss(*given)
        return objectives.balanced_loss(*given)


class Corn(Heads):
    """Shi et al. 2023: a chain of questions, "worse than grade k, given at least k?"."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, lambda width, grades: nn.Linear(width, grades - 1))

    def read(self, task: str, answer: Tensor) -> Tensors:
        return {task: objectives.corn_log_probabilities(answer), f"conditionals_{task}": answer}

    def loss(self, task: str, outputs: Tensors, grades: Tensor) -> Tensor:
        return objectives.corn_loss(outputs[f"conditionals_{task}"], grades)


class Regression(Heads):
    """Smooth-L1 on the grade as a number.

    Its probabilities are a Gaussian of width `spread` about that number, so the likeliest grade
    is the nearest one.
    """

    def __init__(self, setup: Setup, *, spread: float = 0.7) -> None:
        super().__init__(setup, lambda width, grades: nn.Linear(width, 1))
        self.spread = spread

    def read(self, task: str, answer: Tensor) -> Tensors:
        logits, severity = _gaussian_logits(answer, self.setup.tasks[task], self.spread)
        return {task: logits, f"severity_{task}": severity}

    def loss(self, task: str, outputs: Tensors, grades: Tensor) -> Tensor:
        return objectives.ordinal_loss(outputs[f"severity_{task}"], grades)


class CornWithRegression(Heads):
    """Both heads on one vector, with the geometric mean of their probabilities.

    CORN gets more grades exactly right, and regression is less often far off.
    """

    def __init__(self, setup: Setup, *, spread: float = 0.7) -> None:
        super().__init__(setup)  # C − 1 outputs are CORN's, and the last is the severity
        self.spread = spread

    def read(self, task: str, answer: Tensor) -> Tensors:
        conditionals = answer[:, :-1]
        logits, severity = _gaussian_logits(answer[:, -1:], answer.shape[1], self.spread)
        return {
            task: (objectives.corn_log_probabilities(conditionals) + logits) / 2,
            f"conditionals_{task}": conditionals,
            f"severity_{task}": severity,
        }

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        terms = {}
        for task, truth in grades.items():
            terms[f"corn_{task}"] = objectives.corn_loss(outputs[f"conditionals_{task}"], truth)
            terms[f"regression_{task}"] = objectives.ordinal_loss(
                outputs[f"severity_{task}"], truth
            )
        return terms


class WithLesions(Method):
    """Two heads, with the geometric mean of their probabilities.

    One reads the pooled features, and one the lesion probe's findings. Among hundreds of features
    in one head, those few numbers would be drowned.
    """

    def __init__(self, setup: Setup, *, spread: float = 0.7) -> None:
        super().__init__(setup)
        self.widths = {"pooled": setup.input_shape[0] - FINDINGS, "lesions": FINDINGS}
        self.graders = nn.ModuleDict()
        for name, width in self.widths.items():
            own = replace(setup, input_shape=(width,), encoder=partial(Neck, width))
            self.graders[name] = CornWithRegression(own, spread=spread)

    def forward(self, inputs: Tensor) -> Tensors:
        outputs: Tensors = {}
        parts = inputs.split(list(self.widths.values()), dim=1)
        for (name, grader), part in zip(self.graders.items(), parts, strict=True):
            outputs |= {f"{name}/{key}": value for key, value in grader(part).items()}
        for task in self.setup.tasks:
            outputs[task] = (outputs[f"pooled/{task}"] + outputs[f"lesions/{task}"]) / 2
        return outputs | {"latent": torch.cat([outputs[f"{n}/latent"] for n in self.graders], 1)}

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        terms: Tensors = {}
        for name, grader in self.graders.items():
            own = {key.removeprefix(f"{name}/"): value for key, value in outputs.items()}
            losses = grader.losses(own, grades, inputs)  # type: ignore[operator]
            terms |= {f"{name}_{key}": value for key, value in losses.items()}
        return terms


def _gaussian_logits(answer: Tensor, num_grades: int, spread: float) -> tuple[Tensor, Tensor]:
    """The logits of a Gaussian about the severity that `answer` (n, 1) gives, and that severity."""
    places = torch.arange(num_grades, device=answer.device)
    severity = to_float32(answer) + (num_grades - 1) / 2  # so that it starts in mid-scale
    return -(((places - severity) / spread) ** 2) / 2, severity[:, 0]


class LabelDistribution(Heads):
    """OLDL, DGN and AGDGN, which learn from Gaussian label distributions (CAP-WAE §2.1, §2.2).

    The loss is hard_weight · CE + soft_weight · soft CE + an order-aware `distance` to the label.
    The label's widths are `sigma_left` and `sigma_right` if `spreads` is "fixed". Otherwise a
    head predicts them, and is trained through the label only if it is "learned".
    """

    def __init__(
        self,
        setup: Setup,
        *,
        hard_weight: float = 0.9,
        soft_weight: float = 0.1,
        distance: Literal["cad", "qfd", "qfd-similarity", "cjs", "none"] = "none",
        spreads: Literal["fixed", "detached", "learned"] = "fixed",
        sigma_left: float = 1.0,
        sigma_right: float = 1.0,
    ) -> None:
        extra = 0 if spreads == "fixed" else 2
        super().__init__(setup, lambda width, grades: nn.Linear(width, grades + extra))
        self.weights, self.distance = (hard_weight, soft_weight), DISTANCES.get(distance)
        self.spreads = spreads
        self.sigmas: tuple[Tensor | float, Tensor | float] = (sigma_left, sigma_right)

    def read(self, task: str, answer: Tensor) -> Tensors:
        if self.spreads == "fixed":
            return {task: answer}
        log_sigma = answer[:, -2:] if self.spreads == "learned" else answer[:, -2:].detach()
        return {task: answer[:, :-2], f"sigma_{task}": objectives.clamp_sigma(log_sigma)}

    def loss(self, task: str, outputs: Tensors, grades: Tensor) -> Tensor:
        logits, (hard, soft) = outputs[task], self.weights
        if self.spreads == "fixed":
            left, right = self.sigmas
        else:
            left, right = outputs[f"sigma_{task}"].unbind(1)
        targets = objectives.soft_labels(grades, left, right, logits.shape[1])
        loss = hard * functional.cross_entropy(logits, grades)
        loss = loss + soft * objectives.soft_label_loss(logits, targets)
        if self.distance:
            loss = loss + self.distance(targets, logits.softmax(1))
        return loss


class Gcg(Heads):
    """Guided context gating (Cherukuri et al. 2024), then dense layers of 512 and 256."""

    needs_maps = True
    encoder: Encoder

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, lambda width, n: dense(width, 512, 256).append(nn.Linear(256, n)))
        channels = self.encoder.channels
        narrow = channels // 8
        self.where = nn.Conv2d(channels, 1, 1, bias=False)
        self.bottleneck = nn.Sequential(
            nn.Linear(channels, narrow),
            nn.LayerNorm(narrow),
            nn.ReLU(),
            nn.Linear(narrow, channels),
        )
        # One convolution over both maps is the sum of one over each: an additive gate.
        self.gate = nn.Sequential(
            nn.Conv2d(2 * channels, narrow, 1), nn.ReLU(), nn.Conv2d(narrow, 1, 1), nn.Sigmoid()
        )

    def features(self, inputs: Tensor) -> Tensor:
        *earlier, last = self.encoder.feature_maps(inputs)
        context = (last.flatten(2) * self.where(last).flatten(2).softmax(2)).sum(2)
        guide = last + self.bottleneck(context)[..., None, None]
        return self.encoder.from_maps([*earlier, last * self.gate(torch.cat([guide, last], dim=1))])
