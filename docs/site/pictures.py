"""A Sphinx extension for the pictures of a page: their captions, anchors, alt text and size.

A caption is a paragraph that begins "**Figure N.**", directly after its picture or explorer.
"""

import re
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup, Tag
from docutils import nodes
from PIL import Image
from sphinx.application import Sphinx
from sphinx.util.logging import getLogger

CAPTION = re.compile(r"Figure (\d+)\.")


def announce_anchors(app: Sphinx, page: nodes.document) -> None:
    """MyST warns of a link to any anchor that is not in its list of the page's headings."""
    known = app.env.metadata[app.env.docname].setdefault("myst_slugs", {})
    for words in page.findall(nodes.strong):
        if found := CAPTION.fullmatch(words.astext()):
            known[f"figure-{found[1]}"] = (words.line, f"figure-{found[1]}", f"Figure {found[1]}")


def dress(app: Sphinx, name: str, _template: str, context: Any, _page: Any) -> None:
    if "body" not in context:
        return
    body = BeautifulSoup(context["body"], "html.parser")
    for caption in body.select("p"):
        if caption.strong and (found := CAPTION.match(caption.text)):
            pictures = caption.find_previous_sibling().select(".explorer, img")
            if not pictures:
                getLogger(__name__).warning(f"In {name}, {found[0]} does not follow a picture.")
                continue
            caption["class"], pictures[0]["id"] = "under-figure", f"figure-{found[1]}"
            for picture in pictures:
                if "_images/" in picture.get("alt", ""):  # Sphinx's stand-in for no alt text
                    picture["alt"] = _spoken(caption).removeprefix(found[0]).strip()
    files = {image: app.srcdir / file for file, image in app.builder.images.items()}
    for picture in body.select("img[src*='_images/']"):
        _frame(picture, files[Path(picture["src"]).name], body)
    for toggle in body.select("details.hide > summary"):
        del toggle["aria-label"]  # a screen reader would say that, and not what the cell does
    context["body"] = str(body)


def _spoken(caption: Tag) -> str:
    """Its words. KaTeX writes each formula twice, once for the eye and once as MathML."""
    words = (text for text in caption.strings if not text.find_parent(class_="katex-html"))
    return " ".join("".join(words).split())


def _frame(picture: Tag, file: Path, body: BeautifulSoup) -> None:
    """Make a picture a link to itself at its own size, which a phone opens in place."""
    with Image.open(file) as image:
        width, height = image.size
    picture.attrs |= {"loading": "lazy", "width": width, "height": height}  # the page stays still
    link = {"class": "picture", "href": picture["src"], "style": f"--width: {width}px"}
    picture.wrap(body.new_tag("a", attrs=link))


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", announce_anchors)
    app.connect("html-page-context", dress, priority=400)
