"""Three sizes of run. A preset may hold settings that only some methods have."""

from collections.abc import Mapping
from typing import Any

Values = Mapping[str, Any]

PRESETS: dict[str, Values] = {
    "smoke": dict(
        encoder="tiny",
        weights="random",
        size=96,
        epochs=4,
        lr=5e-3,
        latent_dim=32,
        decoder_width=16,
    ),
    "laptop": dict(fixed_stages=3, pooling="stages", augment="light", decoder_width=64),
    "paper": {},  # each recipe names one of the three below
}
FROZEN: Values = dict(epochs=30, batch_size=32, lr=2e-3, schedule="one-cycle", latent_dim=64)
# docs/recommended.md has the evidence. `fixed_stages` matters only to one who sets frozen=False.
RECOMMENDED: Values = dict(
    encoder="facebook/dinov2-small", size=448, pooling="mean-max", fixed_stages=10
)

# Shaik et al. 2025, §4.2
CAP_WAE_PAPER: Values = dict(
    encoder="vgg16.tv_in1k",
    epochs=100,
    batch_size=32,
    lr=1e-4,
    weight_decay=1e-5,
    schedule="plateau",
    clip=1.0,
)
# Che et al. 2022, §3. Adam is AdamW without decay.
DETACH_PAPER: Values = dict(
    encoder="resnet50.a1_in1k", epochs=500, lr=1e-4, weight_decay=0.0, schedule="constant"
)
LOSS_STUDY_PAPER: Values = {**DETACH_PAPER, "epochs": 1000, "batch_size": 8}
