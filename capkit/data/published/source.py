"""What capkit knows of a published data set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from capkit.data.listing import Listing, ScaleReader
from capkit.data.photographs import is_hidden
from capkit.data.scales import numbered_scale


@dataclass(frozen=True)
class Archive:
    """A zip file on Zenodo. Without `md5`, the record is asked for it."""

    record: int
    file: str
    md5: str | None = None


@dataclass(frozen=True, kw_only=True)
class Published:
    name: str
    credit: str
    terms: str
    how_to_get: str
    landmarks: Sequence[str]  # patterns, any of which marks the folder that `read` takes
    read: Callable[..., Listing]
    signature: bytes = b""  # how a landmark begins, if anyone's data might have one of its name
    archive: Archive | None = None
    folds: int | None = None  # where the papers cross-validate

    def find(self, folder: Path, *, named: bool = True) -> Path | None:
        """The data set's root, at `folder` or inside the wrappers that unzipping leaves.

        Unless the user `named` this set, its signature must be there too.
        """
        for depth in ("", "*/", "*/*/"):
            for landmark in self.landmarks:
                for found in sorted(folder.glob(depth + landmark)):
                    hidden = any(map(is_hidden, found.relative_to(folder).parts))
                    if not hidden and (named or self._signed(found)):
                        return found.parents[landmark.count("/")]
        return None

    def _signed(self, landmark: Path) -> bool:
        if not self.signature:
            return True
        with landmark.open("rb") as file:
            return file.readline(100).strip() == self.signature


def numbered(**scales: Sequence[str]) -> dict[str, ScaleReader]:
    return {task: partial(numbered_scale, names=names) for task, names in scales.items()}
