"""DINOv2's published weights (Oquab et al. 2024), in timm's vision transformer.

That gives it every encoder's stages and pooling, and a run's weights keep timm's stable names.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

ARCHITECTURES = {
    f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")
}
# The lesion probe was trained on this one's features.
REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
RENAMED = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def load_published(network: nn.Module, name: str, weights: str) -> None:
    """Fill `network` from the hub's repository `name`, or from a copy of its weights file."""
    from huggingface_hub import hf_hub_download

    if weights == "pretrained":
        weights = hf_hub_download(name, "model.safetensors", revision=REVISIONS.get(name))
    published, state = load_file(Path(weights).expanduser()), {}
    for key, value in published.items():
        if ".query." in key:
            parts = ("query", "key", "value")
            value = torch.cat([published[key.replace("query", part)] for part in parts])
        for old, new in RENAMED.items():
            key = key.replace(old, new)
        state[key] = value
    wanted = network.state_dict()
    state["pos_embed"] = _resized(state["pos_embed"], wanted["pos_embed"].shape[1])
    network.load_state_dict({key: state[key] for key in wanted})


@contextmanager
def in_bfloat16(network: Any, device: torch.device, enabled: bool = True) -> Iterator[None]:
    """Mixed precision. On a processor, attention is then quickest as plain matrix products."""
    for block in network.blocks:
        block.attn.fused_attn = not (enabled and device.type == "cpu")
    try:
        with torch.autocast(device.type, torch.bfloat16) if enabled else nullcontext():
            yield
    finally:
        for block in network.blocks:
            block.attn.fused_attn = True


def _resized(positions: Tensor, tokens: int) -> Tensor:
    """Bicubic and without antialiasing, as in DINOv2's own training. The class token is first."""
    old, new = (round((count - 1) ** 0.5) for count in (positions.shape[1], tokens))
    grid = positions[:, 1:].mT.unflatten(2, (old, old))
    grid = functional.interpolate(grid, size=new, mode="bicubic").flatten(2).mT
    return torch.cat([positions[:, :1], grid], dim=1)
