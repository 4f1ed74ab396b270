"""Data sets by name or by path."""

from collections.abc import Callable, Sequence
from inspect import signature
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from capkit.data import merging, splits
from capkit.data.dataset import Dataset
from capkit.data.readers import user_data
from capkit.data.readers.folders import tables_in
from capkit.data.readers.manifest import Manifest
from capkit.data.readers.published import PUBLISHED, Published
from capkit.data.readers.tables import FRAME_NAME
from capkit.data.readers.text import plain
from capkit.data.simulated import simulate
from capkit.utils.messages import check_number, summarised, unknown_name
from capkit.utils.storage import data_home

NAMES = ("auto", "simulated", *PUBLISHED)
USUAL_FOLDS = 5
SHARED_WITH_TEST = {"image", "grade", "grades", "dme_grades", "ungraded"}

Source: TypeAlias = str | Path | pd.DataFrame


def load(
    source: Source = "simulated",
    *,
    seed: int = 0,
    folds: int | None = None,
    fold: int | None = None,
    test: Dataset | Source | None = None,
    merge: Sequence[int] | str | None = None,
    crop: bool = True,
    same_patients: bool | None = None,
    **settings: Any,
) -> Dataset:
    """Load a data set by name, or from a folder, a label table or a DataFrame.

    Print the result to see which columns and scale were chosen, and what was left out.

    Parameters
    ----------
    source : str, Path or pandas.DataFrame, default "simulated"
        One of:

        - "simulated": painted eyes, which need no download.
        - "idrid", "zenodo-dr-7", "aptos-2019", "messidor", "messidor-2" or "deepdrid": a
          published set, looked for in ``$CAPKIT_DATA/<name>``. See `fetch`.
        - "auto": IDRiD when it is there, and simulated eyes otherwise.
        - A label table (CSV or workbook) with a row for each photograph, or its folder.
        - A folder with a table for each split, as ``train.txt`` and ``test.txt``.
        - An .npz file with "train_images", "train_labels" and so on, as RetinaMNIST's.
        - A folder with a folder for each grade, as ``Mild/1.jpg`` or ``train/Mild/1.jpg``.
        - A DataFrame, read like a label table. Its paths are absolute, or relative to `images`
          or else the working directory. They may be in its index.
    seed : int, default 0
        Draws the simulated eyes, the folds, and the split of data that come without one, which
        holds out a fifth of each grade. A patient's photographs, and copies, stay together.
    folds : int, optional
        Deal the photographs into this many folds: 5 if only `fold` is given. A test split that
        came with the data is left out of all folds.
    fold : int, optional
        The fold that is the test split, counted from 0: the first if only `folds` is given.
    test : Dataset, str, Path or pandas.DataFrame, optional
        Another data set, all of which is the test split. A second table of yours is read with
        the same `image`, `grade`, `grades`, `dme_grades` and `ungraded`, and a DataFrame with
        the same `images` too.
    merge : sequence of int, optional
        Each grade's place on a coarser scale, such as ``[0, 1, 2, 3, 3]``.
    crop : bool, default True
        Crop each photograph to the retina. Pass False for pictures of anything else.
    same_patients : bool, optional
        Whether a patient's ID that is also in `test`, or in what a run has learned from, means
        the same person. Clinics often number their patients alike, so capkit asks when IDs match.
    **settings
        The keywords below, of which each source takes its own.

    Returns
    -------
    Dataset
        Whatever you grade, its column is called "dr". It holds your own numbers, and names
        without numbers count from 0.

    Other Parameters
    ----------------
    image, grade : str, optional
        Tables: the columns of file names and of grades. Usual headers, such as "file name",
        "path", "grade" and "diagnosis", are found without them. A file name matches in any
        letter case, with or without its suffix. A suffix or folder that it states is binding.
    dme, patient, split : str or False, optional
        Tables: the columns of a second grade, of patients, and of "train", "validation" or
        "test". Usual headers are found without them, and False passes such a column over.
        Without a column, they are read from DICOM tags, or paths such as ``test/10_left.jpg``.
    grades, dme_grades : sequence, optional
        Tables and folders: the scale, mildest first. Without it, whole numbers run from the least
        to the greatest, clinical names take their clinical order, and an ordered Categorical
        takes its own.
    ungraded : sequence, optional
        Tables and folders: more values that mean "no grade", such as ``[9]``. Their rows are left
        out, as are those with an empty cell, NaN, "NA", "unknown" or "ungradable".
    images : str or Path, optional
        Tables: the folder in or below which the photographs are. By default, the table's.
    sheet : str, optional
        Workbooks: the sheet, if several have labels.
    n : int, default 600
        Simulated: how many eyes, from 20 to 200,000.
    n_test : int, optional
        Simulated: how many of the `n` are for testing. By default, a quarter.
    subtlety : float, default 0
        Simulated: from 0 to 1, how much fainter and smaller the lesions are, and how much
        blotchier the retina. Both vary from eye to eye. The eyes and their grades stay the same.
    lesion_size : float, default 1
        Simulated: from 1 to 3, how many times as wide each lesion is painted.
    aligned : bool, default False
        Simulated: every eye has the same vessels, and its first, second, … lesion of each kind
        in the same place. Only their number, the pigment and the light differ. No clinic is so.
    imbalance : float, default 5
        Simulated: how many times commoner DR 0 is than DR 4, with a geometric fall between.
    label_noise : float, default 0
        Simulated: the share of training labels moved to another grade. Test labels stay true,
        and the table keeps the truth in "true_dr" and "true_dme", beside each eye's lesions.
    slip, lean_low : float, default 0
        Simulated: the share of training labels moved one grade up or down, and the share of
        those above 0 moved one grade down. `Dataset.with_wrong_labels` does this to any data.
    link : float, default 1
        Simulated: DME goes with severe DR (1), is unrelated to DR (0), or goes with the lowest
        DR grades (−1).
    camera : {"standard", "cool", "dim", "hazy"}, default "standard"
        Simulated: the tint, blur and noise of the photographs.
    test_link, test_camera : optional
        Simulated: `link` and `camera` for the test split alone.
    neighbours : int, default 10
        Zenodo-DR-7, whose consecutive files often show one eye: how many count as one patient.

    Examples
    --------
    >>> import capkit
    >>> eyes = capkit.load("simulated", n=20)
    >>> eyes
    simulated: 15 train, 5 test photographs, graded for DR and DME. No real eye is shown.
    """
    whole = test is not None and folds is None and fold is None
    shared: dict[str, Any] = {"crop": crop, "same_patients": same_patients}
    data, _ = read(source, seed=seed, folds=folds, fold=fold, whole=whole, **shared, **settings)
    if merge is not None:
        steps = [str(step).strip() for step in user_data.as_list(merge)]
        if not all(step.isdecimal() for step in steps):
            raise ValueError(f"merge must be whole numbers, such as 0,1,2,3,3, not {merge!r}.")
        data = merging.merged(data, [int(step) for step in steps])
    if test is not None and not isinstance(test, Dataset):
        test, _ = read(test, whole=True, **shared, **_test_settings(test, settings))
    return data if test is None else merging.across(data, test)


def as_dataset(data: Dataset | Source) -> Dataset:
    return data if isinstance(data, Dataset) else load(data)


def _test_settings(test: Source, settings: dict[str, Any]) -> dict[str, Any]:
    """A second table of the user's is read like the first."""
    shared = SHARED_WITH_TEST
    if isinstance(test, pd.DataFrame):
        shared = shared | {"images"}  # it has no folder of its own
    elif name_of(test) or _published(None, Path(test).expanduser(), {}):
        return {}
    return {key: value for key, value in settings.items() if key in shared}


def read(
    source: Source,
    *,
    seed: int = 0,
    folds: int | None = None,
    fold: int | None = None,
    crop: bool = True,
    same_patients: bool | None = None,
    whole: bool = False,
    lenient: bool = False,
    **settings: Any,
) -> tuple[Dataset, list[str]]:
    """The sound rows and, if `lenient`, the faults of the rest. `whole` makes no split."""
    check_number("seed", seed, 0, whole=True)
    if not isinstance(crop, bool) or not isinstance(same_patients, bool | None):
        raise ValueError("crop and same_patients must be true or false.")
    name, manifest, credit = _manifest(source, seed, settings)
    if folds is None and not whole:
        folds = manifest.folds or (None if fold is None else USUAL_FOLDS)
    if folds is not None:
        check_number("folds", folds, 2, whole=True)
        check_number("fold", fold or 0, 0, folds - 1, whole=True)

    table, faults = manifest.table, manifest.faults
    if crop and settings.get("grades") is None:
        faults += _sixth_grade(manifest)
    if (faults or manifest.absent) and not lenient:
        listed = summarised([*faults, *manifest.absent], manifest.advice)
        raise ValueError(f"Cannot load {name}:\n{listed}")
    if table.empty or (faults and min(map(len, manifest.grade_names.values())) < 2):
        called = f"The {name}" if isinstance(source, pd.DataFrame) else source
        lines = [f"{called} has too few graded photographs.", *manifest.notes[:4]]
        raise ValueError("\n".join([*lines, summarised(faults)]).strip())

    has_split = "split" in table
    if not has_split:
        table.insert(1, "split", "train")
    elif manifest.patients_guessed and not (lenient or folds or whole):
        table = splits.with_patients_settled(table, same_patients)
    notes = [*manifest.notes, *filter(None, [manifest.advice])]
    data = Dataset(name, table, manifest.grade_names, credit, crop, notes, same_patients)
    if folds or not (has_split or whole):
        data = splits.with_test(data, seed, folds, fold or 0)
    return data, faults


def _sixth_grade(manifest: Manifest) -> list[str]:
    """A question, if numbers on DR's scale have one more above them."""
    names, above = manifest.grade_names["dr"], manifest.table["dr"].loc[lambda grades: grades > 4]
    if above.nunique() != 1 or names[:5] != tuple("01234"):
        return []
    return [
        f"Is {names[-1]} a grade? DR runs from 0 to 4, and sets such as DDR write 5 for "
        f"ungradable. Photographs with it: {len(above)}. Pass ungraded=[{names[-1]}] to "
        f"leave them out, or grades={list(range(len(names)))} to keep them."
    ]


def _manifest(source: Source, seed: int, settings: dict[str, Any]) -> tuple[str, Manifest, str]:
    """The name, the rows and the credit of `source`, from the reader that it needs."""
    if isinstance(source, pd.DataFrame):
        return FRAME_NAME, _read_users(source, settings), ""
    name, path = name_of(source), Path(source).expanduser().absolute()
    if name == "simulated":
        eyes = simulate(seed=seed, **_accepted(simulate, settings))
        scales = {task: tuple(names) for task, names in eyes.grade_names.items()}
        return name, Manifest(eyes.table, scales), eyes.credit
    if found := _published(name, path, settings):
        published, root = found
        manifest = published.read(root, **_accepted(published.read, settings))
        credit = f"Photographs and grades: {published.credit}, {published.terms}."
        return published.name, manifest, credit
    return path.name, _read_users(path, settings), ""


def _read_users(source: Path | pd.DataFrame, settings: dict[str, Any]) -> Manifest:
    return user_data.read(source, user_data.Keywords(**_accepted(user_data.Keywords, settings)))


def published_named(name: str) -> Published:
    found = name_of(name)
    if found not in PUBLISHED:
        raise unknown_name("published data set", name, PUBLISHED)
    return PUBLISHED[found]


def name_of(source: str | Path) -> str | None:
    """The catalogue's name for `source`, or None if it is a path."""
    bare = isinstance(source, str) and not any(mark in source for mark in "/\\.")
    if bare:
        squeezed = {plain(name).replace(" ", ""): name for name in NAMES}
        name = squeezed.get(plain(str(source)).replace(" ", ""))
        if name == "auto":
            return "idrid" if PUBLISHED["idrid"].find(data_home() / "idrid") else "simulated"
        if name:
            return name
    if not str(source) or not Path(source).expanduser().exists():
        if bare:
            raise unknown_name("data set", source, NAMES)
        raise FileNotFoundError(
            f"There is no file or folder {Path(source).expanduser().absolute()}."
        )
    return None


def _published(
    name: str | None, path: Path, settings: dict[str, Any]
) -> tuple[Published, Path] | None:
    """The published set that `name` means or whose layout `path` has, and its root."""
    if name:
        published, home = PUBLISHED[name], data_home() / name
        root = published.find(home)
        if root is None:
            raise FileNotFoundError(
                f"{name} is not in {home}. {published.how_to_get} there. CAPKIT_DATA sets the "
                "folder in which data sets are looked for. The 'simulated' data need no download."
            )
        return published, root
    if path.is_file() or settings.keys() & _keywords(user_data.Keywords):
        return None
    found = [(one, root) for one in PUBLISHED.values() if (root := one.find(path, named=False))]
    if not found:
        return None
    if len(found) > 1:
        raise ValueError(
            f"{path} holds {' and '.join(one.name for one, _ in found)}. Load the folder of one."
        )
    published, root = found[0]
    if root != path:
        tables = tables_in(path, {"image": None, "grade": None})[0]
        if any(table.parent == path for table in tables):
            raise ValueError(
                f"{path} holds a label table and {published.name}. Load one by its path."
            )
    return published, root


def _accepted(reader: Callable[..., Any], settings: dict[str, Any]) -> dict[str, Any]:
    """`settings`, if `reader` takes them all."""
    valid = dict.fromkeys([*_keywords(reader), *_keywords(load)])
    for key in settings:
        if key not in valid:
            raise unknown_name("setting of this data set", key, valid)
    return settings


def _keywords(function: Callable[..., Any]) -> list[str]:
    parameters = signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
