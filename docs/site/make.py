"""Build the course as a static site: python docs/site/make.py [FOLDER]

FOLDER/source gets the pages as Sphinx is to read them, and FOLDER/html the site. With the address
of a GitHub repository in CAPKIT_REPOSITORY, FOLDER/hosted gets the lessons for Colab and Kaggle.
With IDRiD in CAPKIT_DATA, the front page and the lessons show real retinas.
"""

import os
import shutil
import sys
from pathlib import Path

import hosts
import pages
from sphinx.cmd.build import build_main

MARK = ".capkit-site"


def main(folder: Path) -> int:
    try:
        repository = hosts.checked(os.environ.get("CAPKIT_REPOSITORY", ""))
    except ValueError as error:
        sys.exit(str(error))
    if any(folder.glob("*")) and not (folder / MARK).exists():
        sys.exit(f"{folder} holds files that are not a site's. Name a new or an empty folder.")
    if not (pages.HERE / "node_modules").is_dir():
        sys.exit("The site's libraries are missing. Run `make site`, or `npm ci` in docs/site.")

    shutil.rmtree(folder, ignore_errors=True)  # or a page that was removed would live on
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARK).touch()
    pages.write(folder / "source", repository)
    if repository:
        hosts.write(folder / "hosted", repository)
    options = ["--quiet", "--conf-dir", pages.HERE]
    options += ["--warning-file", folder / "warnings.txt"]
    options += ["--doctree-dir", folder / "doctrees", folder / "source", folder / "html"]
    return build_main([str(option) for option in options])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else pages.ROOT / "build/site"))
