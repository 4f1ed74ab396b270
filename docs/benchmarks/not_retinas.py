"""Pictures that are not retinas. The rule was fixed on `tuning`, and is measured on `unseen`."""

import gzip
import io
import math
from pathlib import Path

import matplotlib.cbook
import numpy as np
import skimage
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageOps
from sklearn.datasets import load_digits, load_sample_image

SIDE = 512
BUNDLED = Path(skimage.__file__).parent / "data"
SAMPLES = Path(matplotlib.cbook.get_sample_data("logo2.png", asfileobj=False)).parent


def bundled(names):
    return {name: Image.open(BUNDLED / name).convert("RGB") for name in names.split()}


def scaled(values, colours="gray"):
    values = np.asarray(values, float)
    colour = colormaps[colours]((values - values.min()) / np.ptp(values), bytes=True)
    return Image.fromarray(colour).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC)


def chart(kind, *args, **options):
    figure, file = Figure((5.4, 4.2)), io.BytesIO()
    getattr(figure.subplots(), kind)(*args, **options)
    figure.savefig(file)
    return Image.open(file).convert("RGB")


def canvas(colour):
    picture = Image.new("RGB", (SIDE, SIDE), colour)
    return picture, ImageDraw.Draw(picture)


def written(text, size, ink, paper):
    picture, pen = canvas(paper)
    pen.text((24, 24), text, ink, font_size=size)
    return picture


def shapes(kind, rng, paper, count):
    picture, pen = canvas(paper)
    for _ in range(count):
        corners = np.sort(rng.integers(SIDE, size=(2, 2)), 0) if kind != "line" else None
        points = rng.integers(SIDE, size=(4, 2)) if kind in ("line", "polygon") else corners
        getattr(pen, kind)(points.ravel().tolist(), tuple(rng.integers(256, size=3).tolist()))
    return picture


def disguised(picture):
    """Round, orange and on black, like a retina."""
    grey = ImageOps.fit(picture.convert("L"), (SIDE, SIDE))
    frame, mask = canvas("black")[0], Image.new("L", grey.size)
    ImageDraw.Draw(mask).ellipse((8, 8, SIDE - 8, SIDE - 8), 255)
    frame.paste(ImageOps.colorize(grey, (70, 15, 5), (255, 170, 70)), mask=mask)
    return frame


def tuning():
    rng = np.random.default_rng(0)
    found = bundled(
        "astronaut.png coffee.png moon.png cell.png camera.png phantom.png ihc.png "
        "hubble_deep_field.jpg"
    )
    for name in ("moon.png", "ihc.png", "camera.png"):
        found[f"disguised {name}"] = disguised(found[name])
    return found | {
        "orange disc": disguised(canvas("grey")[0]),
        "line chart": chart("plot", rng.normal(size=(50, 3)).cumsum(0)),
        "letter": written("Dear colleague,\nplease see this patient.\n" * 8, 22, "black", "white"),
        "colour noise": Image.fromarray(rng.integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)),
        "boxes": shapes("rectangle", rng, "white", 12),
    }


def unseen():
    """By kind."""
    rng, ramp = np.random.default_rng(1), np.linspace(-1, 1, SIDE)
    x, y = np.meshgrid(ramp, ramp)
    photographs = bundled(
        "brick.png chelsea.png clock_motion.png coins.png grass.png gravel.png "
        "motorcycle_left.png rocket.jpg no_time_for_that_tiny.gif"
    )
    photographs |= {n: Image.fromarray(load_sample_image(n)) for n in ("china.jpg", "flower.jpg")}
    photographs["portrait"] = Image.open(SAMPLES / "grace_hopper.jpg")
    photographs["face"] = scaled(np.load(BUNDLED / "lfw_subset.npy")[3])
    head = np.frombuffer(gzip.decompress((SAMPLES / "s1045.ima.gz").read_bytes()), ">u2")
    land = np.load(SAMPLES / "jacksboro_fault_dem.npz")["elevation"]
    scans = {
        "MRI": scaled(head.reshape(256, 256)),
        "MRI, hot": scaled(head.reshape(256, 256), "hot"),
        "terrain": scaled(land, "terrain"),
        "terrain, orange": scaled(land, "Oranges"),
        "sea floor": scaled(np.load(SAMPLES / "topobathy.npz")["topo"], "ocean"),
        "digit": scaled(load_digits().images[8]),
    }
    samples = rng.normal(size=(300, 4))
    charts = {
        "bars": chart("bar", range(7), rng.random(7)),
        "pie": chart("pie", rng.random(5)),
        "histogram": chart("hist", samples),
        "scatter": chart("scatter", *samples.T[:2]),
        "box plot": chart("boxplot", samples),
        "violins": chart("violinplot", samples),
        "contours": chart("contourf", np.sin(5 * x) * y),
        "heat map": chart("imshow", samples[:8], cmap="YlOrRd"),
        "hexagons": chart("hexbin", *samples.T[:2], gridsize=12),
        "stack": chart("stackplot", range(20), rng.random((3, 20))),
    }
    figures = "\n".join("   ".join(f"{v:5.2f}" for v in row) for row in samples[:18])
    text = bundled("page.png text.png") | {
        "table": written(figures, 22, "black", "ivory"),
        "terminal": written("$ ls photos\n0001.jpg 0002.jpg\n" * 10, 18, "lime", "black"),
        "placeholder": written("NO\nIMAGE", 130, "white", "black"),
        "sign": written("Clinic 4\nThis way", 90, "maroon", "orange"),
    }
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE)] * 2)).clip(1 / SIDE)
    white = rng.normal(size=(SIDE, SIDE))
    pink, brown = (np.fft.ifft2(np.fft.fft2(white) / frequency**power).real for power in (1, 2))
    noise = {
        "grey noise": scaled(white),
        "salt": scaled(white > 2),
        "pink noise": scaled(pink),
        "pink noise, hot": scaled(pink, "hot"),
        "clouds": scaled(brown, "Blues"),
        "blocks": scaled(np.kron(white[:32, :32] > 0, np.ones((16, 16)))),
    }
    point, c = 0 * x + 0j, 1.4 * (x + 1j * y) - 0.6
    escape = sum(abs(point := np.where(abs(point) < 2, point**2 + c, 2)) < 2 for _ in range(30))
    smiley, pen = canvas("black")
    pen.ellipse((20, 20, 492, 492), "gold")
    pen.arc((130, 150, 382, 400), 20, 160, "black", 14)
    for left in (160, 310):
        pen.ellipse((left, 160, left + 44, 220), "black")
    drawn = bundled("chessboard_RGB.png color.png horse.png logo.png") | {
        "wordmark": Image.open(SAMPLES / "logo2.png").convert("RGB"),
        "present": Image.open(SAMPLES / "Minduka_Present_Blue_Pack.png").convert("RGB"),
        "ellipses": shapes("ellipse", rng, "black", 9),
        "polygons": shapes("polygon", rng, "skyblue", 6),
        "scribble": shapes("line", rng, "white", 40),
        "fractal": scaled(escape, "inferno"),
        "target": scaled(np.cos(8 * math.pi * np.hypot(x, y)), "Reds"),
        "sun": scaled(np.exp(-3 * (x**2 + y**2)), "afmhot"),
        "smiley": smiley,
    }
    sources = photographs | noise | scans | drawn
    masked = "chelsea.png china.jpg flower.jpg gravel.png grass.png portrait terrain clouds"
    return {
        "photographs": photographs,
        "scans and maps": scans,
        "charts": charts,
        "text": text,
        "noise": noise,
        "drawings": drawn,
        "disguised as retinas": {f"disguised {n}": disguised(sources[n]) for n in masked.split()},
    }
