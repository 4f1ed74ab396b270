"""Run by test_processes.py, alone and under a launcher: one step, whose results it saves."""

import sys

import torch
from safetensors.torch import save_file
from torch import nn

from capkit.methods.base import Setup
from capkit.training.hardware import new_accelerator
from capkit.training.learner import Learner
from capkit.training.processes import share
from capkit.training.recipes import RECIPES, resolve


class Plain(nn.Linear):
    """No batch normalisation and no dropout, which see only a process's own share."""

    width = 6


accelerator, results = new_accelerator(torch.device("cpu"), "fp32"), {}
for recipe, tasks in (("cap-wae", ["dr"]), ("detach-daw", ["dr", "dme"])):
    for count in (8, 7, 3):  # even shares, uneven ones, and one that is mostly padding
        torch.manual_seed(count)
        inputs, rows = torch.randn(count, 10), torch.arange(count)
        grades = {task: torch.randint(3, (count,)) for task in tasks}
        settings, own = resolve(RECIPES[recipe], "smoke", {"clip": 0.0})
        setup = Setup(dict.fromkeys(tasks, (1, 1, 1)), (10,), 1, lambda: Plain(10, 6))
        learner = Learner(RECIPES[recipe].method(setup, **own), settings, accelerator)
        learner.optimiser.zero_grad = lambda: None

        def evaluated(learner=learner, inputs=inputs, rows=rows):
            return learner.outputs(lambda part, _: inputs[part], rows)

        learner.method.start_epoch(0, evaluated)  # CAP-WAE fits its prior here
        learner.method.train()
        values = learner.step(inputs[share(rows, accelerator)], grades, 0.0)
        values |= {f"slope of {name}": p.grad for name, p in learner.method.named_parameters()}
        values |= dict(learner.method.named_buffers()) | {
            f"out {k}": v for k, v in evaluated().items()
        }
        results |= {f"{recipe} {count} {k}": torch.as_tensor(v).clone() for k, v in values.items()}
save_file(results, f"{sys.argv[1]}-{accelerator.process_index}.safetensors")
