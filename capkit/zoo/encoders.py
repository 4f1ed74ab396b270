"""Networks that turn a batch of images, or of cached features, into vectors."""

import copy
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from threading import get_ident
from typing import Any, Self, TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from capkit.utils.messages import unknown_name
from capkit.zoo import dinov2
from capkit.zoo import lesion_probe as lesions

CPU = torch.device("cpu")
Network = TypeVar("Network", bound=nn.Module)
# The mean and the deviation of red, green and blue, on a scale of 0 to 1.
Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
IMAGENET: Normalisation = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Encoder(nn.Module):
    """A timm network, DINOv2 or a tiny one, by name and without its classifier.

    `weights` is "pretrained", "random" or a file's path. The first `fixed_stages` stages (for a
    ResNet: the stem, then layer1, layer2, …) keep their weights and need no backward pass.
    `pooling` "last" gives the network's usual vector. "stages" joins the means of its last three
    stages and standardises them: the earlier ones still respond to small lesions. "mean-max" joins
    the last stage's mean, which counts lesions, and its maximum, which notices a single one.
    "lesions" adds to those two what a probe finds in the patches.
    """

    def __init__(
        self, name: str, size: int, weights: str, fixed_stages: int = 0, pooling: str = "last"
    ) -> None:
        super().__init__()
        self.network: Any = _network(name, size, weights)
        self.by_stage, self.with_maxima = pooling == "stages", pooling in ("mean-max", "lesions")
        self.probe = _lesion_probe(name, weights) if pooling == "lesions" else None
        if pooling in ("stages", "mean-max") and not hasattr(self.network, "forward_intermediates"):
            raise ValueError(f"{name} does not expose its stages: set pooling='last'.")
        self._fixed = _leading_modules(self.network, fixed_stages)
        for module in self._fixed:
            module.requires_grad_(False)
        if self._fixed and name in dinov2.ARCHITECTURES:  # its token and positions come first
            for parameter in self.network.parameters(recurse=False):
                parameter.requires_grad_(False)
        self.tap = nn.Identity()  # see `tapped`
        self.standardise: nn.Module = nn.Identity()
        with torch.no_grad():
            maps = self.eval().feature_maps(torch.zeros(1, 3, size, size))
            self.width: int = self.from_maps(maps).shape[1]
        self._last_shape = maps[-1].shape
        if self.by_stage:
            self.standardise = nn.BatchNorm1d(self.width)
        self.train()

    @property
    def channels(self) -> int:
        """Of the last feature map."""
        if not is_map(self._last_shape):
            raise ValueError("This method needs a convolutional encoder, or pooling='stages'.")
        return self._last_shape[1]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._fixed:
            module.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.from_maps(self.feature_maps(images))

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        return self.tap(self.stages(images))

    def stages(self, images: Tensor) -> list[Tensor]:
        if self.probe is not None:
            return lesions.blocks_of(self.network, images)
        if self.by_stage:
            return self.network.forward_intermediates(images, indices=3, intermediates_only=True)
        if self.with_maxima:
            last = {"indices": 1, "norm": True, "intermediates_only": True}
            return self.network.forward_intermediates(images, **last)
        return [self.network.forward_features(images)]

    def from_maps(self, maps: list[Tensor]) -> Tensor:
        if self.by_stage:
            return self.standardise(torch.cat([stage.mean((2, 3)) for stage in maps], dim=1))
        if self.with_maxima:
            pooled = [maps[-1].mean((2, 3)), maps[-1].amax((2, 3))]
            if self.probe is not None:
                pooled.append(lesions.findings(self.probe(torch.cat(maps, dim=1))))
            return torch.cat(pooled, dim=1)
        return self.network.forward_head(maps[0])

    def last_stage(self, features: Tensor) -> Tensor:
        """From what `forward` gave, the network's usual vector or its last stage's mean."""
        if self.by_stage:
            return features[:, -self.channels :]
        return features[:, : self.channels] if self.with_maxima else features


@contextmanager
def tapped(network: nn.Module, detached: bool = False) -> Iterator[list[list[Tensor]]]:
    """The feature maps of each call of an `Encoder` in `network`, whichever method makes it."""
    calls: list[list[Tensor]] = []
    thread = get_ident()  # a server's threads may share one run

    def note(_: nn.Module, __: object, maps: list[Tensor]) -> list[Tensor]:
        if get_ident() == thread:
            maps = [one.detach().requires_grad_() for one in maps] if detached else maps
            calls.append(maps)
        return maps

    with ExitStack() as hooks:
        for module in network.modules():
            if isinstance(module, Encoder):
                hooks.enter_context(module.tap.register_forward_hook(note))
        yield calls


def layout(device: torch.device) -> torch.memory_format:
    """Convolutions are fastest with channels last, but MPS has given wrong answers in it."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def place(network: Network, device: torch.device = CPU) -> Network:
    """Move a network to a device, in that device's `layout`."""
    return network.to(device, memory_format=layout(device))  # type: ignore[call-overload]


def placed_copy(network: Network, device: torch.device) -> Network:
    """A network that lives on the CPU, for use on `device`. Other threads may be using it."""
    return network if device.type == "cpu" else place(copy.deepcopy(network), device)


def is_map(shape: torch.Size) -> bool:
    """(n, channels, side, side), and not tokens or a map with its channels last."""
    return len(shape) == 4 and shape[2] == shape[3]


class Neck(nn.Sequential):
    """The trainable stand-in for an encoder on frozen features."""

    def __init__(self, features: int, width: int = 256) -> None:
        super().__init__(nn.Dropout(0.2), nn.Linear(features, width), nn.ReLU())
        self.width = width


class Tiny(nn.Module):
    """Three small convolutions, for checks: they train in seconds and download nothing."""

    def __init__(self) -> None:
        super().__init__()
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


class TinyVit(Tiny):
    """The same, with each cell of the map a token of one transformer layer."""

    def __init__(self) -> None:
        super().__init__()
        self.block = nn.TransformerEncoderLayer(64, 2, 128, 0.0, batch_first=True, norm_first=True)

    def forward_features(self, images: Tensor) -> Tensor:
        maps = super().forward_features(images)
        return self.block(maps.flatten(2).mT).mT.unflatten(2, maps.shape[2:])


TINY = {"tiny": Tiny, "tiny-vit": TinyVit}


@cache
def check_encoder(name: str) -> None:
    if name in TINY or name in dinov2.ARCHITECTURES:
        return
    import timm

    known = [*TINY, *dinov2.ARCHITECTURES, *timm.list_models(), *timm.list_pretrained()]
    if name.removeprefix("timm/") not in known:
        raise unknown_name("encoder", name, known)


def normalisation_of(name: str) -> Normalisation:
    """What the encoder's published weights were trained with."""
    if name in TINY or name in dinov2.ARCHITECTURES:
        return IMAGENET
    import timm

    published = timm.get_pretrained_cfg(name.removeprefix("timm/"))
    return IMAGENET if published is None else (tuple(published.mean), tuple(published.std))


def _lesion_probe(name: str, weights: str) -> lesions.LesionProbe:
    """Untrained on a tiny encoder, which is untrained too."""
    if name in TINY:
        return lesions.LesionProbe(64)
    probe = lesions.LesionProbe(384 * len(lesions.BLOCKS))
    if weights != "random":
        probe.load_state_dict(load_file(lesions.WEIGHTS))
    return probe


def _network(name: str, size: int, weights: str) -> nn.Module:
    if name not in TINY:
        return _from_timm(name, size, weights)
    if weights != "random":
        raise ValueError(f"The {name!r} encoder has no trained weights: set weights=random.")
    return TINY[name]()


def _from_timm(name: str, size: int, weights: str) -> nn.Module:
    import timm  # slow to import, and the smoke preset does without

    name = name.removeprefix("timm/")
    architecture = dinov2.ARCHITECTURES.get(name, name)
    is_file, timms_own = weights not in ("pretrained", "random"), architecture == name
    options: dict[str, Any] = {
        "num_classes": 0,
        "pretrained": weights == "pretrained" and timms_own,
    }
    if getattr(timm.get_pretrained_cfg(architecture), "fixed_input_size", False):
        options["img_size"] = size
    try:
        network = timm.create_model(architecture, **options)
        if name.startswith("vgg"):
            # timm counts VGG's two 4096-wide layers as its trunk, but they are its classifier.
            network.pre_logits = nn.Identity()
        if weights != "random" and not timms_own:
            dinov2.load_published(network, name, weights)
        elif is_file:
            _load_file(network, Path(weights).expanduser())
    except Exception as error:  # the hub, the network and the file readers each raise their own
        if weights == "random" or isinstance(error, MemoryError):
            raise
        source = "download the pretrained weights" if weights == "pretrained" else f"load {weights}"
        cause = str(error).strip().partition("\n")[0]
        raise OSError(
            f"Could not {source} for {name} ({type(error).__name__}: {cause}). Set weights= to "
            "a local file of them, or to 'random' to start untrained on purpose."
        ) from error
    return network


def _load_file(network: Any, file: Path) -> None:
    """timm's own loading skips what does not fit, and would leave those layers random."""
    from timm.models import load_checkpoint

    renamed = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    keys = load_checkpoint(network, str(file), strict=False, filter_fn=renamed)
    heads = ("head", "fc", "classifier", "pre_logits", "last_linear", "Aux")
    missing = [key for key in getattr(keys, "missing_keys", ()) if "num_batches" not in key]
    extra = [key for key in getattr(keys, "unexpected_keys", ()) if not key.startswith(heads)]
    if missing or extra:
        what = f"lacks {len(missing)} of its weights" if missing else f"has {len(extra)} others"
        raise ValueError(
            f"the file is of another network, and {what}, such as {[*missing, *extra][0]}"
        )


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
