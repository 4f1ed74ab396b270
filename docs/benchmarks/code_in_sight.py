"""List each lesson's unfolded code: python docs/benchmarks/code_in_sight.py [--counts] [NUMBER …]

A cell tagged `fold` or `install` is folded. Blank lines are left out, and cells count from 0.
"""

import argparse
from pathlib import Path

import nbformat

from capkit.course.lessons import find_lesson, lessons


def report(lesson: Path, listed: bool) -> None:
    shown: list[tuple[int, str]] = []
    folded = 0
    for number, cell in enumerate(nbformat.read(lesson, 4).cells):
        if cell.cell_type != "code":
            continue
        lines = [line for line in cell.source.splitlines() if line.strip()]
        if {"fold", "install"} & set(cell.metadata.get("tags", [])):
            folded += len(lines)
        else:
            shown += [(number, line) for line in lines]
    comments = sum(line.lstrip().startswith("#") or "  # " in line for _, line in shown)
    print(f"{lesson.name}: {len(shown)} lines in sight, {comments} with a comment; {folded} folded")
    for number, line in shown if listed else ():
        print(f"{number:4d} | {line}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", nargs="*", help="numbers or files; all if none")
    parser.add_argument("--counts", action="store_true", help="print only the numbers of lines")
    given = parser.parse_args()
    for lesson in [find_lesson(name) for name in given.which] or lessons():
        report(lesson, listed=not given.counts)
