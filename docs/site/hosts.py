"""A lesson's buttons, to download it or open it in Colab or Kaggle, and the copies behind them.

Either host takes one notebook from GitHub, and tells it nothing of where it came from. So the
copies have the repository's address written in. The workflow pushes them to a branch of their own.
"""

import re
import shutil
from pathlib import Path

import nbformat
from links import LESSONS, ROOT, relinked

GITHUB = "https://github.com/"
BRANCH = "hosted-lessons"
HOSTS = {
    "Colab": "https://colab.research.google.com/github/",
    "Kaggle": f"https://kaggle.com/kernels/welcome?src={GITHUB}",
}
UNSET = 'REPOSITORY = ""'


def checked(setting: str) -> str:
    """The repository as OWNER/NAME, or nothing if there is no setting."""
    if not setting.strip():
        return ""
    found = re.fullmatch(
        rf"{re.escape(GITHUB)}([\w-]+/[\w.-]+?)(?:\.git)?/?", setting.strip(), re.ASCII
    )
    if not found:
        raise ValueError(
            f"CAPKIT_REPOSITORY must be {GITHUB}OWNER/NAME, because Colab and Kaggle take "
            f"notebooks from GitHub. It is {setting!r}."
        )
    return found[1]


def opening(lesson: Path, host: str, repository: str) -> str:
    return f"{HOSTS[host]}{repository}/blob/{BRANCH}/{host.lower()}/{lesson.name}"


def buttons(lesson: Path, download: str, repository: str) -> str:
    """Plain links: the hosts' own badges would be requests to other sites."""
    links = [f'<a href="{download}" download>Download the notebook</a>']
    for host in HOSTS if repository else ():
        links.append(f'<a href="{opening(lesson, host, repository)}">Open in {host}</a>')
    return f'<p class="hosts">{" ".join(links)}</p>'


def write_download(lesson: Path, folder: Path, repository: str) -> None:
    """Given the repository, the copy finds its diagrams and capkit from any folder."""
    if repository:
        nbformat.write(_copy(lesson, None, repository), folder / lesson.name)
    else:
        shutil.copy(lesson, folder)


def write(folder: Path, repository: str) -> None:
    for host in HOSTS:
        (folder / host.lower()).mkdir(parents=True)
        for lesson in LESSONS:
            nbformat.write(_copy(lesson, host, repository), folder / host.lower() / lesson.name)


def _copy(lesson: Path, host: str | None, repository: str) -> nbformat.NotebookNode:
    def address(target: Path, picture: bool) -> str:
        if host and target in LESSONS:  # the next lesson opens where this one did
            return opening(target, host, repository)
        path = target.relative_to(ROOT).as_posix()
        if picture:
            return f"https://raw.githubusercontent.com/{repository}/HEAD/{path}"
        return f"{GITHUB}{repository}/blob/HEAD/{path}"

    notebook = nbformat.read(lesson, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = relinked(cell.source, lesson, address)
        elif "install" in cell.metadata.get("tags", []):
            cell.source = cell.source.replace(UNSET, f'REPOSITORY = "{GITHUB}{repository}"', 1)
    return notebook
