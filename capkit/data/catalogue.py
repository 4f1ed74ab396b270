"""Data sets by name."""

from inspect import signature
from pathlib import Path
from typing import Any

from capkit.data import idrid
from capkit.data.dataset import Dataset
from capkit.data.names import unknown_name
from capkit.data.simulated import simulate
from capkit.data.storage import data_home

NAMES = ("auto", "simulated", "idrid")


def load(source: str | Path = "simulated", **settings: Any) -> Dataset:
    """A data set by name, or IDRiD from the folder that holds it.

    "simulated" needs no download and takes the settings of `simulate`. "idrid" is looked for in
    `$CAPKIT_DATA/idrid`. "auto" is IDRiD when it is there, and simulated eyes otherwise.
    """
    name, home = str(source).lower(), data_home() / "idrid"
    if name == "auto":
        name = "idrid" if idrid.find(home) else "simulated"
    if name == "simulated":
        valid = signature(simulate).parameters
        for key in settings.keys() - valid.keys():
            raise unknown_name("simulator setting", key, valid)
        return simulate(**settings)
    folder = home if name == "idrid" else Path(source).expanduser().absolute()
    if name != "idrid" and not folder.exists() and len(Path(source).parts) == 1:
        raise unknown_name("data set", str(source), NAMES)
    root = idrid.find(folder)
    if root is None:
        raise FileNotFoundError(
            f"IDRiD is not in {folder}. {idrid.HOW_TO_GET}, and unzip it there. CAPKIT_DATA sets "
            "the folder in which 'idrid' is looked for. The 'simulated' data need no download."
        )
    if settings:
        raise ValueError(f"IDRiD takes no settings, but got {', '.join(settings)}.")
    return idrid.read(root)
