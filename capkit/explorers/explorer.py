"""Pictures that are redrawn in place: under controls, or while a run trains.

Axes are drawn once, and only what a control changes is drawn again. Scenes do that in bare
matplotlib, because seaborn would take too long for a slider to feel smooth.
"""

import io
import time
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from string import Template
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
from IPython import get_ipython
from IPython.display import DisplayHandle, Markdown, display
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import ArrayLike
from PIL import Image
from scipy.stats import rankdata

from capkit.plots import curves
from capkit.plots.style import SERIES, name_ticks

Pixels = Any  # what a canvas copies and restores
HEADING_INCHES = 0.3
WIDE: dict[str, Any] = {"style": {"description_width": "initial"}}  # cuts no control's name short
NOTE = "This is a still picture. To get its sliders, run the notebook down to this cell."
WAITING = "Waiting for the kernel: the controls take effect once the running cells have finished."
# JupyterLab saves a widget as a mere reference, which shows as an error once its kernel is gone.
# So the still picture hides while its widget lives, and otherwise hides what is left of the widget.
# An untrusted notebook gets neither widgets nor styles, and shows the widget's plain text instead.
# A kernel hears no slider while it runs cells, so only the page can say so. JupyterLab's indicator
# is busy during a redraw too, but its tooltip has a second line only when it is counting cells.
STILL = Template("""<style>
body:has(.capkit-live-$id:not(.jupyter-widgets-disconnected)) .capkit-still-$id,
.capkit-live-$id.jupyter-widgets-disconnected,
.jp-OutputArea-child:has(+ * .capkit-still-$id) .jp-OutputArea-output:not(:has(*))
{ display: none !important }
.capkit-still-$id p { display: block !important }
.capkit-live-$id { position: relative }
.jp-NotebookPanel:has(.jp-Notebook-ExecutionIndicator[data-status=busy] span + span)
.capkit-live-$id::after {
  content: "$waiting"; position: absolute; top: 50%; left: 10%; max-width: 70%;
  padding: 0.6em 1em; border-radius: 0.4em; color: white; background: #b04e00;
  pointer-events: none; animation: capkit-waiting 0.5s step-end;
}
@keyframes capkit-waiting { from { opacity: 0 } }
</style><div class="capkit-still-$id"><p style="display: none"><em>$note</em></p>
<img alt="$values" src="data:image/png;base64,$png"></div>""")


@dataclass(frozen=True)
class Scene:
    figure: Figure  # holds what never changes
    draw: Callable[..., None]  # adds artists for one value of each control
    slow: bool = False  # if so, the old picture is marked as out of date while `draw` works


class Explorer(ipywidgets.VBox):
    """Controls above one picture. End a notebook cell with it to show it.

    The picture states the values that it was drawn for, and a saved notebook keeps the last one.

    Parameters
    ----------
    scene : Scene
        A ``figure`` with fixed axes, and ``draw``, which adds what the controls change.
    **controls : ipywidgets.ValueWidget
        Each one's value is passed to ``scene.draw`` under its name.

    Attributes
    ----------
    controls : dict of str to widget
        Set a control's ``value`` to move it from code.
    image : ipywidgets.Image
        Its ``value`` is the picture, as PNG.

    Examples
    --------
    >>> from capkit import explorers
    >>> explorer = explorers.daw()
    >>> before = explorer.image.value
    >>> explorer.controls["gamma"].value = 0.5
    >>> explorer.image.value == before
    False
    """

    def __init__(self, scene: Scene, **controls: ipywidgets.ValueWidget) -> None:
        self.controls, self._scene = controls, scene
        self._still: DisplayHandle | None = None
        self._canvas = FigureCanvasAgg(scene.figure)
        self._heading = _make_heading(scene.figure)
        # Laying out axes and their text is most of the work, so it is done once.
        self._canvas.draw()
        self._blank = self._canvas.copy_from_bbox(scene.figure.bbox)
        self._fixed = {artist for axis in scene.figure.axes for artist in axis.get_children()}
        self.image = ipywidgets.Image(format="png", layout={"object_fit": "contain"})
        self.image.layout.width = f"{scene.figure.bbox.width:.0f}px"
        row = ipywidgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([row, self.image])
        self.add_class(f"capkit-live-{self.model_id}")
        self._draw()
        for control in controls.values():
            control.observe(self._redraw, "value")

    def _redraw(self, _change: object) -> None:
        if self._scene.slow:
            self._mark("Out of date: working on the new picture…")
        try:
            self._draw()
        except BaseException:  # an interruption too
            self._mark("Out of date: the redraw was stopped. Move a control to try again.")
            raise

    def _draw(self) -> None:
        self._finished = self._picture()
        self._publish()

    def _picture(self) -> Pixels:
        values = {name: control.value for name, control in self.controls.items()}
        heading = ",   ".join(_stated(*each) for each in self.controls.items())
        return self._paint(self._blank, lambda: self._scene.draw(**values), heading)

    def _paint(self, under: Pixels, draw: Callable, heading: str = "") -> Pixels:
        """Lay what `draw` adds to the axes, and a heading, over the pixels `under`."""
        figure = self._scene.figure
        for axis in figure.axes:
            axis.containers.clear()
            for artist in set(axis.get_children()) - self._fixed:
                artist.remove()
        draw()
        self._canvas.restore_region(under)
        for axis in figure.axes:
            for artist in sorted(axis.get_children(), key=lambda artist: artist.get_zorder()):
                if artist not in self._fixed:
                    axis.draw_artist(artist)
        if heading:
            # A letter is about 0.6 of its size wide, so a long heading shrinks to fit.
            size = min(10.5, 72 * figure.get_figwidth() / (0.6 * len(heading)))
            self._heading.set(text=heading, size=size)
            figure.draw_artist(self._heading)
        return self._canvas.copy_from_bbox(figure.bbox)

    def _is_moving(self) -> bool:
        """Whether another picture follows at once, so that this one need not be saved."""
        return False

    def _mark(self, words: str) -> None:
        """Fade the last finished picture, which still states its values, and write across it."""
        self._canvas.restore_region(self._finished)
        pixels = np.asarray(self._canvas.buffer_rgba())
        pixels[:] = pixels // 2 + 128
        box = {"facecolor": SERIES[1], "linewidth": 0, "boxstyle": "round,pad=0.6"}
        figure = self._scene.figure
        banner = figure.text(0.5, 0.5, words, ha="center", color="white", size=11, bbox=box)
        figure.draw_artist(banner)
        banner.remove()
        self._publish()

    def _publish(self) -> None:
        file = io.BytesIO()
        picture = Image.fromarray(np.asarray(self._canvas.buffer_rgba())).convert("RGB")
        kind = "jpeg" if self._is_moving() else "png"  # JPEG is several times as quick
        picture.save(file, kind, compress_level=1, quality=92, subsampling=0)
        with self.image.hold_sync():
            self.image.format, self.image.value = kind, file.getvalue()
        if self._still is not None and not self._is_moving():
            self._still.update(self._still_bundle(), raw=True)

    def _still_bundle(self) -> dict[str, str]:
        png, values = b64encode(self.image.value).decode(), self._heading.get_text()
        words = {"values": escape(values), "note": NOTE, "waiting": WAITING}
        page = STILL.substitute(words, id=self.model_id, png=png)
        return {"text/html": page, "image/png": png, "text/plain": f"An explorer at {values}"}

    def _ipython_display_(self) -> None:
        """Two outputs: the widget, and its last picture, which is what a notebook can save."""
        display(self._view() | {"text/plain": NOTE}, raw=True)
        self._still = self._still or DisplayHandle()
        self._still.display(self._still_bundle(), raw=True)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        still = {"image/png": bytes(self.image.value), "text/plain": "An explorer"}
        return self._view() | still

    def _view(self) -> dict[str, Any]:
        """A front end's reference to the widget. ipywidgets 7, as on Colab, has no call for it."""
        reference = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {"application/vnd.jupyter.widget-view+json": reference}


def _make_heading(figure: Figure) -> Text:
    """Add a strip above the panels, for the controls' values."""
    height = figure.get_figheight() + HEADING_INCHES
    figure.set_figheight(height)
    figure.set_layout_engine("constrained", rect=(0, 0, 1, 1 - HEADING_INCHES / height))
    middle = 1 - HEADING_INCHES / 2 / height
    return figure.text(0.5, middle, "", ha="center", va="center", parse_math=False)


def _stated(name: str, control: Any) -> str:
    value = getattr(control, "label", control.value)  # a menu's words, or a slider's number
    shown = f"{round(value, 3):zg}" if isinstance(value, float) else value
    return f"{control.description or name} = {shown}"


def slider(name: str, value: float, low: float, high: float, **options: Any) -> Any:
    return ipywidgets.FloatSlider(value, min=low, max=high, description=name, **WIDE, **options)


def caption(axis: Axes, text: str, size: float = 9.5, **look: Any) -> None:
    """Write a reading in a panel's top left corner."""
    look |= {"transform": axis.transAxes, "parse_math": False}
    axis.text(0.03, 0.97, text, va="top", size=size, **look)


def draw_cells(axis: Axes, shades: np.ndarray, texts: ArrayLike, **look: Any) -> None:
    """A heat map of `shades` from 0 to 1, with its cells centred on whole numbers."""
    axis.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), text in np.ndenumerate(texts):
        ink = "white" if shades[row, column] > 0.57 else "black"
        axis.text(column, row, str(text), ha="center", color=ink, **look)


def draw_map(
    axis: Axes, values: pd.DataFrame, y_format: str = "g", low_is_good: bool = False
) -> Callable[[Sequence[float], float], None]:
    """Draw a score over two controls, darkest where best. Returns a way to mark a place on it."""
    merits = np.nan_to_num(-values if low_is_good else values, nan=-np.inf)
    # By rank, or one very bad corner would leave the rest all of a shade.
    shades = rankdata(merits).reshape(values.shape) / values.size / 1.15
    draw_cells(axis, shades, values.map("{:z.2f}".format), va="bottom", size=8.5)
    name_ticks(axis.xaxis, [f"{x:g}" for x in values.columns])
    name_ticks(axis.yaxis, [f"{y:{y_format}}" for y in values.index])
    axis.set(xlim=(-0.5, values.shape[1] - 0.5), ylim=(-0.5, len(values) - 0.5))

    def mark(xs: Sequence[float], y: float) -> None:
        """A line through `xs` with a dot at its end, just under the row's numbers."""
        columns = np.interp(xs, values.columns, range(values.shape[1]))
        rows = np.interp([y] * len(xs), values.index, range(len(values))) - 0.22
        dot: dict[str, Any] = {"marker": "o", "markevery": [len(xs) - 1], "ms": 10, "mec": "black"}
        axis.plot(columns, rows, color=SERIES[4], linewidth=2.5, zorder=4, **dot)

    return mark


def live_curves(
    groups: Mapping[str, Sequence[str]] | None = None,
) -> Callable[[pd.DataFrame | list[dict]], None]:
    """Keep one picture of the training curves up to date while a run trains.

    Epochs shorter than half a second are drawn every other second, lest drawing outlast training.
    The picture catches up when the cell ends.

    Parameters
    ----------
    groups : mapping of str to sequence of str, optional
        Each panel's label and history columns, as for `plots.curves`.

    Returns
    -------
    callable
        The ``on_epoch`` to give to `capkit.train` or `capkit.fit`.

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> quick = {"preset": "smoke", "size": 32, "epochs": 1, "progress": False}
    >>> run = capkit.train("ce", data, on_epoch=capkit.explorers.live_curves(), **quick)
    <IPython.core.display.Markdown object>
    Figure(633.6x259.2)
    """
    handle = DisplayHandle()
    handle.display(Markdown(""))  # holds a place above the progress bar
    last_drawn, latest, shell = float("-inf"), pd.DataFrame(), get_ipython()

    def redraw(history: pd.DataFrame | list[dict]) -> None:
        nonlocal last_drawn, latest
        latest = pd.DataFrame(history)
        if time.monotonic() - last_drawn >= 2 or latest["seconds"].iloc[-1] >= 0.5:
            handle.update(curves(latest, groups))
            last_drawn = time.monotonic()

    def catch_up() -> None:
        if len(latest):
            shell.events.unregister("post_execute", catch_up)
            handle.update(curves(latest, groups))

    if shell:
        shell.events.register("post_execute", catch_up)
    return redraw
