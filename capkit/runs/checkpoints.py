"""Saving a run between epochs, and taking it up again.

The learning rate, γ and the random numbers are functions of the seed and the history, and a prior
and prototypes are buffers. So the network, the optimiser and the history are all the state.
"""

import re
import time

import pandas as pd
import torch

from capkit.method import Tensors
from capkit.runs import folder as files
from capkit.runs.folder import RunFolder
from capkit.runs.trainer import RunTrainer
from capkit.schedule import History, merit

WORK_PER_SAVE = 20  # on a GPU an epoch can take less time than saving it
# A cloud drive keeps every replaced file against its quota, so what goes there is rationed.
CLOUD_DRIVE = re.compile(r"My ?Drive|Shared ?drives|OneDrive.*|Dropbox", re.IGNORECASE)
CLOUD_BYTES_PER_SECOND = 500_000


class Checkpoints:
    def __init__(self, folder: RunFolder, trainer: RunTrainer) -> None:
        self.folder, self.method, self.optimiser = folder, trainer.method, trainer.optimiser
        self.trainer, self.scaler, self.settings = trainer, trainer.scaler, trainer.settings
        self._saved_epochs, self._next_save = 0, 0.0
        self._published: Tensors = {}  # the best weights that the folder has

    def after_epoch(self, history: History) -> None:
        """Save, unless that would spend over a twentieth of the time on saving."""
        is_due = self.folder.resumable and time.monotonic() >= self._next_save
        if is_due or len(history) == self.settings.epochs:
            self.save(history)

    def save(self, history: History) -> None:
        if len(history) == self._saved_epochs or not self.folder.writes:
            return
        started = time.monotonic()
        if self.folder.resumable:
            tensors = {f"method/{name}": value for name, value in self.method.state_dict().items()}
            # With the rest, so that a kill before the next write cannot lose the best epoch.
            if self.trainer.best is not self._published:
                tensors |= {f"best/{name}": value for name, value in self.trainer.best.items()}
            for number, state in self.optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser/{number}/{name}": value for name, value in state.items()}
            notes = {"history": history, "scaler": self.scaler.state_dict() or None}
            self.folder.write(files.CHECKPOINT, tensors, notes)
        self._publish(history)
        spent = max(time.monotonic() - started, 0.25)  # a few seconds are not worth saving
        self._next_save = time.monotonic() + max(WORK_PER_SAVE * spent, self._ration())

    def _ration(self) -> float:
        """The seconds that a cloud drive should be spared after a checkpoint."""
        if not any(map(CLOUD_DRIVE.fullmatch, self.folder.path.resolve().parts)):
            return 0.0
        written = self.folder.path.glob("*.safetensors")
        sizes = [file.stat().st_size for file in written if file.name != files.FROZEN_ENCODER]
        return sum(sizes) / CLOUD_BYTES_PER_SECOND

    def resume(self) -> History:
        """Restore the last saved epoch, if there is one, and return the history up to it."""
        if not self.folder.has(files.CHECKPOINT):
            return []
        tensors, notes = self.folder.read(files.CHECKPOINT)

        def part(owner: str) -> Tensors:
            return {
                key.removeprefix(owner): t for key, t in tensors.items() if key.startswith(owner)
            }

        self.method.load_state_dict(part("method/"))
        parameters = [p for group in self.optimiser.param_groups for p in group["params"]]
        moments: dict[int, Tensors] = {}
        for key, value in part("optimiser/").items():
            number, name = key.split("/")
            if name != "step":  # the fused optimiser needs a moment laid out like its parameter
                value = torch.empty_like(parameters[int(number)]).copy_(value)
            moments.setdefault(int(number), {})[name] = value
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        if notes["scaler"]:
            self.scaler.load_state_dict(notes["scaler"])
        if self.settings.keep == "best":
            self.trainer.best = part("best/") or self.folder.read(files.WEIGHTS)[0]
        self.trainer.best_merit = max(map(merit, notes["history"]))
        self._publish(notes["history"])  # the run may have stopped just before it did
        return notes["history"]

    def _publish(self, history: History) -> None:
        kept = self.method.state_dict() if self.settings.keep == "last" else self.trainer.best
        if kept is not self._published:
            self.folder.write(files.WEIGHTS, kept)
        self.folder.write(files.HISTORY, pd.DataFrame(history))
        self._published, self._saved_epochs = self.trainer.best, len(history)
