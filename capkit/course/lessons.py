"""Where the lessons are."""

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
    """Copy what `folder` lacks, leave a reader's own edits alone, and list its lessons.

    JupyterLab opens nothing above its folder, so the manual goes inside, and the links follow it.
    """
    home = lessons_folder()
    if folder.resolve() == home.resolve():
        return lessons(folder)
    beside = [*home.glob("*.md"), *home.glob("figures/*.png"), *home.glob("results/*.*")]
    targets = {source: folder / source.relative_to(home) for source in [*lessons(), *beside]}
    targets |= {page: folder / "manual" / page.name for page in home.parent.glob("docs/*.md")}
    for source, target in targets.items():
        if not target.exists():
            content = source.read_bytes()
            if source.suffix in (".ipynb", ".md"):
                content = content.replace(b"](../docs/", b"](manual/")
                content = content.replace(b"](../notebooks/", b"](../")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
    return lessons(folder)
