"""Controls above one picture that is redrawn in place."""

import io
from typing import Any

import ipywidgets
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from capkit.plots.scenes import Scene


class Explorer(ipywidgets.VBox):
    """`controls` maps each name to its widget, and `image.value` is the picture as PNG."""

    def __init__(self, scene: Scene, **controls: ipywidgets.ValueWidget) -> None:
        self.controls, self._scene = controls, scene
        self._canvas = FigureCanvasAgg(scene.figure)
        # Laying out axes and their text is most of the work, so it is done once.
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(scene.figure.bbox)
        self._fixed = {artist for axis in scene.figure.axes for artist in axis.get_children()}
        self.image = ipywidgets.Image(format="png", layout={"object_fit": "contain"})
        self.image.layout.width = f"{scene.figure.bbox.width:.0f}px"
        row = ipywidgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([row, self.image])
        self._redraw()
        for control in controls.values():
            control.observe(self._redraw, "value")

    def _redraw(self, _change: object = None) -> None:
        axes = self._scene.figure.axes
        for axis in axes:
            axis.containers.clear()
            for artist in set(axis.get_children()) - self._fixed:
                artist.remove()
        self._scene.draw(**{name: control.value for name, control in self.controls.items()})
        self._canvas.restore_region(self._background)
        for axis in axes:
            for artist in sorted(axis.get_children(), key=lambda artist: artist.get_zorder()):
                if artist not in self._fixed:
                    axis.draw_artist(artist)
        file = io.BytesIO()
        picture = Image.fromarray(np.asarray(self._canvas.buffer_rgba())).convert("RGB")
        picture.save(file, "png", compress_level=1)
        self.image.value = file.getvalue()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """A page without a kernel, such as GitHub's, shows the still picture instead."""
        still = {"image/png": bytes(self.image.value), "text/plain": "An explorer"}
        return super()._repr_mimebundle_(**options) | still
