"""Named methods with their settings, at three sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from capkit.data.names import unknown_name
from capkit.methods.base import Method
from capkit.methods.cap_wae import CapWae
from capkit.methods.classifier import Classifier
from capkit.methods.detach import Detach
from capkit.training.settings import Settings, declared, filled

Values = Mapping[str, Any]

# A preset may hold settings that only some methods have.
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
    "paper": {},
}
FROZEN: Values = dict(epochs=30, batch_size=32, lr=2e-3, schedule="one-cycle", latent_dim=64)

# Shaik et al. 2025, §4.2
CAP_WAE_PAPER: Values = dict(
    encoder="vgg16.tv_in1k",
    epochs=100,
    batch_size=32,
    lr=1e-4,
    weight_decay=1e-5,
    schedule="plateau",
)
# Che et al. 2022, §3. Adam is AdamW without decay.
DETACH_PAPER: Values = dict(
    encoder="resnet50.a1_in1k", epochs=500, lr=1e-4, weight_decay=0.0, schedule="constant"
)
LOSS_STUDY_PAPER: Values = {**DETACH_PAPER, "epochs": 1000, "batch_size": 8}


@dataclass(frozen=True)
class Recipe:
    method: type[Method]
    settings: Values = field(default_factory=dict)
    paper: Values = field(default_factory=lambda: LOSS_STUDY_PAPER)


_PLAIN_AUTOENCODER: Values = dict(
    prior="gaussian", soft_labels="off", ordinal=False, lambda_maoc=0.0, adaptive=False, clip=1.0
)
RECIPES = {
    "ce": Recipe(Classifier),
    "daw": Recipe(Classifier, dict(loss="daw", gamma_end=0.0)),
    "focal": Recipe(Classifier, dict(loss="focal")),
    "gce": Recipe(Classifier, dict(loss="gce")),
    "joint": Recipe(Classifier, dict(task="both"), DETACH_PAPER),
    "detach-ce": Recipe(Detach, dict(task="both"), DETACH_PAPER),
    "detach-daw": Recipe(Detach, dict(task="both", loss="daw"), DETACH_PAPER),
    "vae-kl": Recipe(CapWae, {**_PLAIN_AUTOENCODER, "divergence": "kl"}, CAP_WAE_PAPER),
    "wae-mmd": Recipe(CapWae, _PLAIN_AUTOENCODER, CAP_WAE_PAPER),
    "cap-wae": Recipe(CapWae, dict(clip=1.0), CAP_WAE_PAPER),
}


def find_recipe(recipe: str | type[Method]) -> tuple[str, Recipe]:
    """The name and recipe of a built-in name or of the user's own `Method` subclass."""
    if isinstance(recipe, type) and issubclass(recipe, Method):
        return recipe.__name__, Recipe(recipe)
    if not isinstance(recipe, str) or recipe not in RECIPES:
        raise unknown_name("recipe", recipe, RECIPES)
    return recipe, RECIPES[recipe]


def resolve(recipe: Recipe, preset: str, chosen: Values) -> tuple[Settings, dict[str, Any]]:
    """The loop's settings and the method's: the user's over the recipe's over the preset's."""
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    valid = [*declared(Settings), *declared(recipe.method)]
    for name in chosen:
        if name not in valid:
            raise unknown_name("setting", name, valid)
    values = dict(recipe.paper if preset == "paper" else PRESETS[preset])
    if chosen.get("encoder", values.get("encoder")) != values.get("encoder"):
        # These belong to the preset's own encoder.
        values |= dict(weights="random" if chosen["encoder"] == "tiny" else "pretrained")
        values |= (
            dict(fixed_stages=0, pooling="last") if "resnet18" not in str(chosen["encoder"]) else {}
        )
    if chosen.get("weights") == "random":
        values |= dict(fixed_stages=0)
    frozen = {**recipe.settings, **chosen}.get("frozen")
    values |= {**(FROZEN if frozen else {}), **recipe.settings, **chosen}
    if frozen and preset == "smoke" and "epochs" not in chosen:
        values |= dict(epochs=10)
    if frozen:  # features are computed once, so neither can apply
        values |= dict(augment="none", fixed_stages=0)
    settings = Settings(**filled(Settings, values))
    _check_encoder(settings.encoder)
    return settings, filled(recipe.method, values)


def _check_encoder(name: str) -> None:
    if name == "tiny":
        return
    import timm

    known = ["tiny", *timm.list_models(), *timm.list_pretrained()]
    if name.removeprefix("timm/") not in known:
        raise unknown_name("encoder", name, known)
