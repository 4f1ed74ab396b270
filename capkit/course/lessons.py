"""Where the lessons are, and a student's copy of them."""

from pathlib import Path

from capkit.utils.messages import unknown_name
from capkit.utils.storage import lessons_folder, replacing


def lessons(folder: Path | None = None) -> list[Path]:
    """The numbered notebooks in `folder`, or capkit's own, in order."""
    return sorted((folder or lessons_folder()).glob("[0-9][0-9]_*.ipynb"))


def find_lesson(name: str) -> Path:
    """A lesson by its number, or a notebook by its path."""
    numbered = {path.name[:2]: path for path in lessons()}
    if not (found := numbered.get(name.zfill(2), Path(name))).is_file():
        raise unknown_name("lesson", name, numbered)
    return found


def copy_lessons(folder: Path) -> list[Path]:
    """Copy what `folder` lacks, leave a reader's own edits alone, and list its lessons.

    JupyterLab opens nothing above its folder, so the manual goes inside, and the links follow it.
    """
    home = lessons_folder()
    beside = [*home.glob("*.md"), *home.glob("*/*.png"), *home.glob("results/*.csv")]
    targets = {source: folder / source.relative_to(home) for source in [*lessons(), *beside]}
    targets |= {page: folder / "manual" / page.name for page in home.parent.glob("docs/*.md")}
    for source, target in targets.items():
        if not target.exists():
            content = source.read_bytes().replace(b"](../docs/", b"](manual/")
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as draft:
                draft.write_bytes(content.replace(b"](../notebooks/", b"](../"))
    return lessons(folder)
