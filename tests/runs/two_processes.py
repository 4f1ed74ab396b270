"""Run by test_processes.py, alone and under a launcher: one step, whose results it saves."""

import sys

import torch
from safetensors.torch import save_file
from torch import nn

from capkit.method import Setup
from capkit.runs.config import configure
from capkit.runs.hardware import find_hardware
from capkit.runs.inputs import FeatureInputs
from capkit.runs.trainer import Examples, InOrder, RunTrainer


class Plain(nn.Linear):
    """No batch normalisation and no dropout, which see only a process's own share."""

    width = 6


results = {}
for recipe, tasks in (("cap-wae", ["dr"]), ("detach-daw", ["dr", "dme"])):
    config = configure(recipe, "smoke", clip=0.0, device="cpu", precision="fp32")
    hardware = find_hardware(config.settings)
    for count in (8, 7, 3):  # even shares, uneven ones, and one that is mostly padding
        torch.manual_seed(count)
        inputs, rows = torch.randn(count, 10), torch.arange(count)
        grades = {task: torch.randint(3, (count,)) for task in tasks}
        setup = Setup(dict.fromkeys(tasks, 3), (10,), encoder=lambda: Plain(10, 6))
        trainer = RunTrainer(config.build(setup), config.settings, hardware)

        loader = InOrder(Examples(FeatureInputs(inputs), grades, rows, rows), hardware, rows)

        def evaluated(trainer=trainer, loader=loader):
            return trainer.outputs(loader)[0]

        trainer.method.start_epoch(0, evaluated)  # CAP-WAE fits its prior here
        trainer.method.train()
        values = trainer.step(inputs, grades, 0.0)
        values |= {f"slope of {name}": p.grad for name, p in trainer.method.named_parameters()}
        values |= dict(trainer.method.named_buffers()) | {
            f"out {k}": v for k, v in evaluated().items()
        }
        results |= {f"{recipe} {count} {k}": torch.as_tensor(v).clone() for k, v in values.items()}
save_file(results, f"{sys.argv[1]}-{hardware.rank}.safetensors")
