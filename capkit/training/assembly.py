"""Build the method that a run's config describes."""

from typing import Any

from capkit.methods.base import Method, Setup
from capkit.methods.encoders import Encoder, Neck
from capkit.training.settings import Settings, filled


def build_method(kind: type[Method], config: dict[str, Any], *, blank: bool = False) -> Method:
    """A `blank` method is about to be given saved weights, so it downloads none."""
    settings = Settings(**filled(Settings, config["settings"]))
    shape = tuple(config["input_shape"])

    def encoder() -> Encoder | Neck:
        if settings.frozen:
            return Neck(shape[0])
        weights = "random" if blank else settings.weights
        return Encoder(settings.encoder, settings.size, weights, settings.fixed_stages)

    setup = Setup(config["data"]["counts"], shape, settings.epochs, encoder)
    return kind(setup, **filled(kind, config["settings"]))
