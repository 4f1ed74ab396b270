"""Finish installing capkit inside a running notebook, on a host such as Colab or Kaggle.

A lesson's first cell installs capkit alone and then calls this, so it imports next to nothing.
"""

import subprocess
import sys
import tempfile
from importlib import invalidate_caches, metadata
from pathlib import Path

from packaging.requirements import Requirement

# The host chose these for its GPU and for its page.
HOSTS_OWN = {"torch", "torchvision", "ipywidgets"}


def install_requirements() -> None:
    """Install what capkit needs and the host lacks, so that the kernel needs no restart."""
    requirements = map(Requirement, metadata.requires("capkit") or [])
    # Extras have markers. The host has a page of its own, whose server JupyterLab might upgrade.
    needed = [r for r in requirements if not r.marker and r.name != "jupyterlab"]
    lacking = [r for r in needed if not _is_met(r)]
    owners = metadata.packages_distributions()
    imported = {name for module in list(sys.modules) for name in owners.get(module, [])}
    kept = HOSTS_OWN | imported | {r.name for r in needed if r not in lacking}
    if lacking:
        with tempfile.TemporaryDirectory() as folder:
            pins = Path(folder, "constraints.txt")
            pins.write_text("".join(f"{name}=={v}\n" for name in kept if (v := _version(name))))
            done = _pip("install", "--constraint", str(pins), *map(str, lacking))
        if done.returncode:
            _pip("uninstall", "--yes", "capkit")  # or the cell would do nothing the next time
            raise ImportError(
                f"{done.stdout[-2000:]}{done.stderr[-2000:]}\n"
                f"capkit needs {', '.join(map(str, lacking))}, and pip failed as above. If one of "
                "the host's packages is too old, upgrade it with %pip install --upgrade. "
                "Then restart the kernel, and run this cell again."
            )
    invalidate_caches()
    print("capkit is installed. There is no need to restart the kernel.")


def _version(name: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=name)), None)


def _is_met(requirement: Requirement) -> bool:
    version = _version(requirement.name)
    return version is not None and requirement.specifier.contains(version, prereleases=True)


def _pip(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-m", "pip", *arguments], capture_output=True, text=True)
