"""From a change in the playground to its pictures: python docs/benchmarks/playground.py

Times are by the clock, in an event loop like a kernel's. They leave out the way to the browser.
"""

import asyncio
import time

import numpy as np

from capkit import explorers


async def main():
    playground, shown = explorers.playground("simulated"), []
    playground.image.observe(lambda _: shown.append(time.perf_counter()), "value")
    changes = [("prior", "gaussian"), ("weight", 10), ("prior", "kl"), ("prior", "aggd")]
    for name, value in [*changes, ("sigma_right", 1.5), ("maoc", False)]:
        shown.clear()
        started = time.perf_counter()
        playground.controls[name].value = value
        while playground.buttons["play"].description == "Pause":
            await asyncio.sleep(0.02)
        first, last = np.array(shown)[[0, -1]] - started
        rate = (len(shown) - 1) / (last - first)
        print(
            f"{name}={value}: first in {first:.2f} s, {rate:.0f} a second, settled in {last:.1f} s"
        )


asyncio.run(main())
