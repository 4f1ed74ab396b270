"""Tables of settings: presets size a run, and recipes name a method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from capkit.cap_wae import CapWae
from capkit.method import Method
from capkit.zoo.ablations import cap_wae
from capkit.zoo.baselines import (
    DISTANCES,
    Corn,
    CornWithRegression,
    Gcg,
    LabelDistribution,
    LongTail,
    Regression,
    WithLesions,
)
from capkit.zoo.classifiers import DetachCap, classifier, detach
from capkit.zoo.multitask import CaNet, MtmrNet, MultiTaskNet

Values = Mapping[str, Any]
# A class or a function. It takes a Setup, and its keywords are the method's settings.
Builder = Callable[..., Method]

# A preset may hold settings that only some of the built-in methods have.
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
# What `frozen=True` changes in each preset.
_FROZEN: Values = dict(epochs=30, batch_size=32, lr=2e-3, schedule="one-cycle", latent_dim=64)
FROZEN = {"smoke": {**_FROZEN, "epochs": 10}, "laptop": _FROZEN, "paper": _FROZEN}
# docs/evidence.md has the reasons. `fixed_stages` matters only to one who sets frozen=False.
RECOMMENDED: Values = dict(
    encoder="facebook/dinov2-small", size=448, pooling="mean-max", fixed_stages=10
)
# What `start_from` changes: small steps, so that a few images do not undo what many have taught.
ADAPTING: Values = dict(lr=3e-4)

# Shaik et al. 2025, §4.2, which resizes and normalises the photographs and does not augment them.
CAP_WAE_PAPER: Values = dict(
    encoder="vgg16.tv_in1k",
    augment="none",
    epochs=100,
    batch_size=32,
    lr=1e-4,
    keep="best",
    **CapWae.paper_settings,
)
# Che et al. 2022, §3. Adam is AdamW without decay, and tv_in1k the ImageNet weights of their time.
DETACH_PAPER: Values = dict(
    encoder="resnet50.tv_in1k",
    epochs=500,
    lr=1e-4,
    weight_decay=0.0,
    schedule="constant",
    keep="last",
)
LOSS_STUDY_PAPER: Values = {**DETACH_PAPER, "epochs": 1000, "batch_size": 8}


@dataclass(frozen=True)
class Recipe:
    """`settings` apply at every preset, and `presets` replace a preset's own values."""

    method: Builder
    settings: Values = field(default_factory=dict)
    presets: Mapping[str, Values] = field(default_factory=lambda: {"paper": LOSS_STUDY_PAPER})

    @property
    def needs_maps(self) -> bool:
        return getattr(self.method, "needs_maps", False)


def _one_task(method: Builder, **settings: Any) -> Recipe:
    return Recipe(method, settings, {"paper": CAP_WAE_PAPER})


def _both_tasks(method: Builder, **settings: Any) -> Recipe:
    return Recipe(method, {"task": "both", **settings}, {"paper": DETACH_PAPER})


def _autoencoder(*parts: str, **settings: Any) -> Recipe:
    """CAP-WAE with only these parts: one of the rungs of its Table 3."""
    off = dict(prior="gaussian", soft_labels="off", ordinal=False, lambda_maoc=0.0, adaptive=False)
    left_out = {name: value for name, value in off.items() if name not in parts}
    return _one_task(cap_wae, clip=1.0, **left_out, **settings)


RECIPES = {
    "ce": Recipe(classifier),
    "daw": Recipe(classifier, dict(loss="daw", gamma_end=0.0)),
    "focal": Recipe(classifier, dict(loss="focal")),
    "gce": Recipe(classifier, dict(loss="gce")),
    "balanced-ce": _one_task(LongTail),
    "logit-adjustment": _one_task(LongTail, remedy="logits"),
    "ldam-drw": _one_task(LongTail, remedy="margins"),
    "corn": _one_task(Corn),
    "regression": _one_task(Regression),
    **{
        f"oldl-{shape}-{distance}": _one_task(
            LabelDistribution,
            hard_weight=0.0,
            soft_weight=0.0,
            distance=distance,
            sigma_left=left,
            sigma_right=right,
        )
        for shape, left, right in (("s", 0.7, 0.7), ("as", 0.5, 0.9))
        for distance in DISTANCES
    },
    "dgn": _one_task(LabelDistribution),
    "agdgn": _one_task(LabelDistribution, spreads="detached"),
    "agdgn-oldl": _one_task(LabelDistribution, spreads="detached", distance="cad"),
    "gcg": _one_task(Gcg),
    "vit": Recipe(
        classifier,
        presets={
            "smoke": dict(encoder="tiny-vit"),
            "laptop": dict(encoder="facebook/dinov2-small", fixed_stages=10, pooling="last"),
            "paper": {**CAP_WAE_PAPER, "encoder": "vit_base_patch16_224.augreg2_in21k_ft_in1k"},
        },
    ),
    "vae-kl": _autoencoder(divergence="kl"),
    "vae-kl-as": _autoencoder("prior", divergence="kl"),
    "wae-mmd": _autoencoder(),
    "wae-mmd-as": _autoencoder("prior"),
    "wae-ag-soft": _autoencoder("prior", "soft_labels"),
    "wae-orm": _autoencoder("prior", "soft_labels", "ordinal"),
    "wae-maoc": _autoencoder("prior", "soft_labels", "ordinal", "lambda_maoc"),
    "cap-wae": _one_task(cap_wae, clip=1.0),
    "cap-wae-repaired": _one_task(
        cap_wae,
        clip=1.0,
        prior_fit="mle",
        divergence="coordinate-mmd",
        soft_labels="anchored",
        sigma_left=0.4,
        sigma_right=1.2,
        adaptive=False,  # learned weights would let plain cross-entropy drown the soft label
    ),
    "joint": _both_tasks(classifier),
    "multi-task-net": _both_tasks(MultiTaskNet),
    "mtmr-net": _both_tasks(MtmrNet),
    "canet": _both_tasks(CaNet),
    "detach-ce": _both_tasks(detach),
    "detach-daw": _both_tasks(detach, loss="daw"),
    "detach-daw-cap": _both_tasks(DetachCap),
    "recommended": Recipe(
        CornWithRegression,
        dict(task="all", frozen=True),
        {"laptop": RECOMMENDED, "paper": RECOMMENDED},
    ),
    "lesions": Recipe(
        WithLesions,
        dict(task="all", frozen=True, pooling="lesions"),
        {"laptop": RECOMMENDED, "paper": RECOMMENDED},
    ),
}
