"""How an explorer reaches a notebook: as a live widget, and as a still picture that is saved."""

import io
import json
from base64 import b64encode
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython.display import DisplayHandle, display
from matplotlib.figure import Figure
from PIL import Image

BROWSER = Path(__file__).with_name("browser")
NOTE = "This is a still picture. To get its sliders, run the notebook down to this cell."
WAITING = "Waiting for the kernel: the controls take effect once the running cells have finished."


class Saved(ipywidgets.DOMWidget):
    """A widget whose last picture is an output of its own, which a notebook can save."""

    _handle: DisplayHandle | None = None

    def still(self) -> tuple[bytes, str]:
        """The picture as PNG, and the values that it was drawn for, in words."""
        raise NotImplementedError

    def _save(self) -> None:
        if self._handle:
            self._handle.update(self._still_bundle(), raw=True)

    def _still_bundle(self) -> dict[str, str]:
        picture, values = self.still()
        png, template = b64encode(picture).decode(), read("still.html")
        words = {"values": escape(values), "note": NOTE, "waiting": WAITING}
        page = Template(template.partition("-->\n")[2]).substitute(words, id=self.model_id, png=png)
        return {"text/html": page, "image/png": png, "text/plain": f"An explorer at {values}"}

    def _ipython_display_(self, **options: Any) -> None:
        box = ipywidgets.VBox([self])  # an anywidget alone is not marked when its kernel is gone
        box.add_class(f"capkit-live-{self.model_id}")
        # This is written out because ipywidgets 7, as on Colab, has no call for it.
        view = {"version_major": 2, "version_minor": 0, "model_id": box.model_id}
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": NOTE}, raw=True)
        self._handle = self._handle or DisplayHandle()
        self._handle.display(self._still_bundle(), raw=True)


class Scripted(Saved, anywidget.AnyWidget):
    """A widget that a script in `browser/` draws. A method `on_NAME` answers its question NAME."""

    data = traitlets.Unicode().tag(sync=True)  # as text, or a notebook would save a number a line

    def __init__(self, script: str, data: dict[str, Any]) -> None:
        self._esm, self._css = read("common.js", script, "widget.js"), read("style.css")
        super().__init__(data=as_json(data))
        self.on_msg(self._reply)

    def _reply(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        try:
            answer = getattr(self, f"on_{message['question']}")
            reply = {"answer": as_json(answer(**message["given"]))}
        except (Exception, KeyboardInterrupt) as error:  # no cell is running, so the page shows it
            reply = {"error": f"{type(error).__name__}: {error}"}
        self.send(reply | {"id": message["id"]})


def read(*files: str) -> str:
    return "\n".join((BROWSER / file).read_text("utf-8") for file in files)


def as_json(value: object) -> str:
    """Arrays and tensors become lists, numbers keep five digits, and NaN becomes null."""
    text = json.dumps(value, default=lambda array: array.tolist())
    plain = json.loads(text, parse_float=_shortened, parse_constant=lambda _: None)
    return json.dumps(plain, separators=(",", ":"))


def _shortened(number: str) -> float:
    return float(f"{float(number):.5g}")


def as_address(pixels: Any) -> str:
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=95, subsampling=0)
    return f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"


def as_png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()
