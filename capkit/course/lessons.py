"""Where the lessons are."""

import shutil
from pathlib import Path

from capkit.utils.messages import unknown_name
from capkit.utils.storage import lessons_folder


def lessons(folder: Path | None = None) -> list[Path]:
    """The numbered notebooks in `folder`, or capkit's own, in order."""
    return sorted((folder or lessons_folder()).glob("[0-9][0-9]_*.ipynb"))


def find_lesson(name: str) -> Path:
    """A lesson by its number, or a notebook by its path."""
    numbered = {int(path.name[:2]): path for path in lessons()}
    if name.isdecimal() and int(name) in numbered:
        return numbered[int(name)]
    if not Path(name).is_file():
        raise unknown_name("lesson", name, (f"{number:02d}" for number in numbered))
    return Path(name)


def copy_lessons(folder: Path) -> list[Path]:
    """Copy what `folder` lacks, leave a reader's own edits alone, and list its lessons."""
    home = lessons_folder()
    beside = [*home.glob("*.md"), *home.glob("figures/*.png"), *home.glob("results/*.*")]
    for source in [*lessons(), *beside]:
        target = folder / source.relative_to(home)
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    return lessons(folder)
