"""From a name in a table to the photograph on disk."""

import os
from collections import defaultdict
from pathlib import Path

from capkit.data.names import folded, some_of, whole_number
from capkit.data.photographs import SUFFIXES, photographs_in


class Finder:
    """Knows the photographs in and below a folder, in any letter case, with or without suffix."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.paths = folder, photographs_in(folder)
        self._by_name: dict[str | int, list[Path]] = defaultdict(list)
        for path in self.paths:
            for key in _keys(path.name):
                self._by_name[key].append(path)
        self._folders = {folded(name) for path in self.paths for name in path.parts[:-1]}

    def find(self, name: str, hint: str = "") -> Path | None:
        """The one file that `name` means. `hint` may name its folder, such as "train"."""
        *folders, file = name.replace("\\", "/").split("/")
        if (
            folders
            and (direct := self.folder.joinpath(name.replace("\\", "/"))).suffix
            and os.path.isfile(direct)
        ):
            return Path(os.path.normpath(direct))
        found = next((self._by_name[key] for key in _keys(file) if key in self._by_name), [])
        # Folders from another machine are passed over, but one that is here must be the right one.
        for depth, folder in enumerate(map(folded, reversed(folders))):
            inside = [p for p in found if folder in map(folded, p.parts[:-1])]
            if inside or (depth == 0 and folder in self._folders):
                found = inside
        if len(found) > 1 and hint:
            below = len(self.folder.parts)
            found = [p for p in found if folded(hint) in map(folded, p.parts[below:-1])] or found
        if len(found) > 1:
            found = [path for path in found if file in (path.name, path.stem)] or found
        if len(found) > 1:
            raise ValueError(
                f"{name!r} could be any of {some_of(found)}. Write its folder and suffix."
            )
        return found[0] if found else None


def _keys(name: str) -> list[str | int]:
    """From the exact name to the loosest: a spreadsheet turns 007 into 7, or 7.0."""
    whole = folded(name)
    stem = whole.rpartition(".")[0] if whole.endswith(SUFFIXES) else whole
    return [key for key in dict.fromkeys([whole, stem, whole_number(stem)]) if key is not None]
