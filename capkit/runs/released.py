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
    stored = [run.config() for run in runs if run.has(CONFIG)]
    if not config.settings.start_from:  # else they had it from the first run, which may be gone
        stored = [run for run in stored if "keep" not in run["settings"]]  # of earlier releases
    if config.settings.start_from and (first := RunFolder(config.settings.start_from)).has(CONFIG):
        stored.append(first.config())  # of any release, since only its own network can follow it
    for run in stored:
        if (run["preset"], run["settings"]["encoder"]) == ("paper", RELEASED_ENCODER):
            return replace(config, settings=replace(config.settings, encoder=RELEASED_ENCODER))
    return config
