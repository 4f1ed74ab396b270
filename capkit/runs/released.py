"""A call that began a run under an earlier release goes on meaning that run."""

from collections.abc import Iterable
from dataclasses import replace

from capkit.runs.config import Config
from capkit.runs.folder import CONFIG, RunFolder
from capkit.zoo.recipes import DETACH_PAPER, Values

RELEASED_ENCODER = "resnet50.a1_in1k"  # what Che et al.'s paper presets once started from


def with_released_weights(config: Config, chosen: Values, runs: Iterable[RunFolder]) -> Config:
    """If the preset chose the encoder, and one of `runs` has the preset's earlier one, that one."""
    if "encoder" in chosen or config.settings.encoder != DETACH_PAPER["encoder"]:
        return config
    for stored in (run.config() for run in runs if run.has(CONFIG)):
        settings = stored["settings"]
        is_earlier = "keep" not in settings  # which came with the present weights
        if is_earlier and stored["preset"] == "paper" and settings["encoder"] == RELEASED_ENCODER:
            return replace(config, settings=replace(config.settings, encoder=RELEASED_ENCODER))
    return config
