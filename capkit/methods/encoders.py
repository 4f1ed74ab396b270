"""Networks that turn a batch of images, or of cached features, into vectors."""

from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Encoder(nn.Module):
    """A timm network by name, or "tiny", without its classifier.

    `weights` is "pretrained", "random" or a file's path. The first `fixed_stages` stages (for a
    ResNet: the stem, then layer1, layer2, …) keep their weights and need no backward pass.
    `pooling` "last" gives the network's usual vector. "stages" joins the means of its last three
    stages and standardises them: the earlier ones still respond to small lesions.
    """

    def __init__(
        self, name: str, size: int, weights: str, fixed_stages: int = 0, pooling: str = "last"
    ) -> None:
        super().__init__()
        self.network: Any = _Tiny(weights) if name == "tiny" else _from_timm(name, size, weights)
        self.by_stage = pooling == "stages"
        if self.by_stage and not hasattr(self.network, "forward_intermediates"):
            raise ValueError(f"{name} does not expose its stages: set pooling='last'.")
        self._fixed = _leading_modules(self.network, fixed_stages)
        for module in self._fixed:
            module.requires_grad_(False)
        self.standardise: nn.Module = nn.Identity()
        with torch.no_grad():
            self.width: int = self.eval()(torch.zeros(1, 3, size, size)).shape[1]
        if self.by_stage:
            self.standardise = nn.BatchNorm1d(self.width)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._fixed:
            module.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.from_maps(self.feature_maps(images))

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        if self.by_stage:
            return self.network.forward_intermediates(images, indices=3, intermediates_only=True)
        return [self.network.forward_features(images)]

    def from_maps(self, maps: list[Tensor]) -> Tensor:
        if self.by_stage:
            return self.standardise(torch.cat([stage.mean((2, 3)) for stage in maps], dim=1))
        return self.network.forward_head(maps[0])


class Neck(nn.Sequential):
    """The trainable stand-in for an encoder on frozen features."""

    def __init__(self, features: int, width: int = 256) -> None:
        super().__init__(nn.Dropout(0.2), nn.Linear(features, width), nn.ReLU())
        self.width = width


class _Tiny(nn.Module):
    """Three small convolutions, with the two halves of a timm network."""

    def __init__(self, weights: str) -> None:
        super().__init__()
        if weights != "random":
            raise ValueError("The 'tiny' encoder has no trained weights: set weights=random.")
        self.stages, self.standardise = nn.Sequential(), nn.BatchNorm1d(128)
        for a, b in ((3, 16), (16, 32), (32, 64)):
            self.stages.extend([nn.Conv2d(a, b, 3, 2, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU()])

    def forward_features(self, images: Tensor) -> Tensor:
        # Lesions are small and lighting is not, so without this a few epochs learn only lighting.
        around = nn.functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
        return self.stages(torch.tanh(8 * (images - around)))

    def forward_head(self, maps: Tensor) -> Tensor:
        # The mean counts lesions; the maximum notices a single one.
        return self.standardise(torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], dim=1))


def _from_timm(name: str, size: int, weights: str) -> nn.Module:
    import timm  # slow to import, and the smoke preset does without

    name = name.removeprefix("timm/")
    options: dict[str, Any] = {"num_classes": 0, "pretrained": weights != "random"}
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = size
    if weights not in ("pretrained", "random"):
        options["pretrained_cfg_overlay"] = {"file": str(Path(weights).expanduser())}
    try:
        network = timm.create_model(name, **options)
    except Exception as error:  # the hub, the network and the file readers each raise their own
        if weights == "random":
            raise
        source = "download the pretrained weights" if weights == "pretrained" else f"load {weights}"
        cause = str(error).strip().partition("\n")[0]
        raise OSError(
            f"Could not {source} for {name} ({type(error).__name__}: {cause}). Set weights= to "
            "a local file of them, or to 'random' to start untrained on purpose."
        ) from error
    if name.startswith("vgg"):
        # timm counts VGG's two 4096-wide layers as part of the trunk; they are its classifier's.
        network.pre_logits = nn.Identity()
    return network


def _leading_modules(network: nn.Module, stages: int) -> list[nn.Module]:
    if stages == 0:
        return []
    ends = [stage["module"] for stage in getattr(network, "feature_info", [])]
    if stages > len(ends):
        raise ValueError(f"fixed_stages is {stages}, but this encoder has {len(ends)} stages.")
    last = ends[stages - 1]
    leaves = [(n, m) for n, m in network.named_modules() if next(m.children(), None) is None]
    end = max(at for at, (name, _) in enumerate(leaves) if f"{name}.".startswith(f"{last}."))
    return [module for _, module in leaves[: end + 1]]
