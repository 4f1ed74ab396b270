"""Pictures that are redrawn in place: under controls, or while a run trains.

Axes are drawn once, and only what a control changes is drawn again. Scenes do that in bare
matplotlib, because seaborn would take too long for a slider to feel smooth.
"""

import io
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
from IPython import get_ipython
from IPython.display import DisplayHandle, Markdown
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image
from scipy.stats import rankdata

from capkit.explorers.widgets import Saved
from capkit.plots import curves
from capkit.plots.style import SERIES, name_ticks

HEADING_INCHES = 0.3
WIDE: dict[str, Any] = {"style": {"description_width": "initial"}}  # cuts no control's name short


@dataclass(frozen=True)
class Scene:
    figure: Figure  # holds what never changes
    draw: Callable[..., None]  # adds artists for one value of each control
    slow: bool = False  # if so, the old picture is marked as out of date while `draw` works


class Explorer(Saved, ipywidgets.VBox):
    """Controls above one picture, which states their values. End a notebook cell with it.

    Each control's value is passed to ``scene.draw`` under its name. To move one from code, set
    ``explorer.controls[name].value``. The picture is ``explorer.image.value``, as PNG.
    """

    def __init__(self, scene: Scene, **controls: ipywidgets.ValueWidget) -> None:
        self.controls, self._scene, figure = controls, scene, scene.figure
        figure.set_figheight(figure.get_figheight() + HEADING_INCHES)  # a strip for the values
        strip = HEADING_INCHES / figure.get_figheight()
        figure.set_layout_engine("constrained", rect=(0, 0, 1, 1 - strip))
        self._heading = figure.text(0.5, 1 - strip / 2, "", ha="center", va="center")
        # Laying out axes and their text is most of the work, so it is done once.
        self._canvas = FigureCanvasAgg(figure)
        self._canvas.draw()
        self._blank = self._canvas.copy_from_bbox(figure.bbox)
        self._fixed = {artist for axis in figure.axes for artist in axis.get_children()}
        layout = {"object_fit": "contain", "width": f"{figure.bbox.width:.0f}px"}
        self.image = ipywidgets.Image(format="png", layout=layout)
        row = ipywidgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([row, self.image])
        self._draw()
        for control in controls.values():
            control.observe(self._redraw, "value")

    def still(self) -> tuple[bytes, str]:
        return bytes(self.image.value), self._heading.get_text()

    def _redraw(self, _change: object) -> None:
        if self._scene.slow:
            self.add_class("capkit-stale")  # it stays if the redraw fails or is interrupted
        self._draw()
        self.remove_class("capkit-stale")

    def _draw(self) -> None:
        figure = self._scene.figure
        for axis in figure.axes:
            axis.containers.clear()
            for artist in set(axis.get_children()) - self._fixed:
                artist.remove()
        self._scene.draw(**{name: control.value for name, control in self.controls.items()})
        self._canvas.restore_region(self._blank)
        for axis in figure.axes:
            for artist in sorted(axis.get_children(), key=lambda artist: artist.get_zorder()):
                if artist not in self._fixed:
                    axis.draw_artist(artist)
        heading = ",   ".join(_stated(*each) for each in self.controls.items())
        # A letter is about 0.6 of its size wide, so a long heading shrinks to fit.
        size = min(10.5, 72 * figure.get_figwidth() / (0.6 * len(heading)))
        self._heading.set(text=heading, size=size, parse_math=False)
        figure.draw_artist(self._heading)
        picture = Image.fromarray(np.asarray(self._canvas.buffer_rgba())).convert("RGB")
        picture.save(file := io.BytesIO(), "png", compress_level=1)
        self.image.value = file.getvalue()
        self._save()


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


def live_curves(groups: Mapping[str, Sequence[str]] | None = None) -> Callable[[Any], None]:
    """An ``on_epoch`` for `capkit.train` or `capkit.fit`, which keeps its curves up to date.

    `groups` gives each panel's label and history columns, as for `plots.curves`. Epochs shorter
    than half a second are drawn every other second, and the picture catches up when the cell ends.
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
