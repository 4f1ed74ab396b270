"""What CAP-WAE learned, as tables and pictures that name no photograph."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from measures import score, summary
from PIL import Image
from records import Arms, Record, eyes

from capkit.evaluation import confusion
from capkit.plots.style import grade_colours

FIG_2 = {
    "balanced-ce": "Cross-entropy",
    "vae-kl": "VAE-KL",
    "wae-mmd": "WAE-MMD",
    "cap-wae": "CAP-WAE",
}


def latent_rows(record: Record) -> pd.DataFrame:
    """The split and the grade of each row of a record's latents."""
    names, splits = record.arrays["latents/photographs"], record.arrays["latents/splits"]
    rows = [
        (record.eyes("home") if split == "test" else eyes("train")).table.loc[name]
        for name, split in zip(names, splits, strict=True)
    ]
    table = pd.DataFrame(rows).reset_index(drop=True)
    return pd.DataFrame({"split": splits, "grade": table["dr"].astype(int)})


def about(record: Record) -> pd.DataFrame:
    """One row: which network it is, and how it grades and decodes the test images."""
    row = {name: record.facts["settings"][name] for name in ("encoder", "size", "augment")}
    row |= {"epochs": len(record.history), "kept_epoch": record.facts["kept_epoch"]}
    row["eyes"] = len(record.rows("home"))
    for name in ("qwk", "accuracy"):
        found = summary(score([record], name), False)
        row |= {name: found["value"], f"{name}_low": found["low"], f"{name}_high": found["high"]}
    row["decoder_error"] = record.arrays["errors/decoder"].mean()
    row["mean_image_error"] = record.arrays["errors/mean"].mean()
    row["variance_in_two_components"] = record.arrays["explained/kept"][:2].sum()
    return pd.DataFrame([row])


def latents(record: Record) -> pd.DataFrame:
    """Two principal components, and two coordinates as they are. Sorting hides whose they are."""
    tables, rows, arrays = [], latent_rows(record), record.arrays
    for when in (key.split("/")[1] for key in arrays if key.startswith("components/")):
        values = [arrays[f"{kind}/{when}"][:, :2] for kind in ("components", "coordinates")]
        table = pd.DataFrame(np.hstack(values).astype(float), columns=["pc1", "pc2", "z0", "z1"])
        # A component's sign is arbitrary: put disease on the right, and both ends at the top.
        for name, rises in {"pc1": rows["grade"], "pc2": (rows["grade"] - 2).abs()}.items():
            table[name] *= np.sign(table[name].corr(rises))
        if when == str(record.facts["kept_epoch"]):  # it is there as "kept" too
            continue
        epoch = record.facts["kept_epoch"] if when == "kept" else int(when)
        tables.append(pd.concat([rows.assign(epoch=epoch, kept=when == "kept"), table], axis=1))
    return pd.concat(tables).sort_values(["kept", "epoch", "split", "grade", "pc1"])


def confusions(record: Record) -> pd.DataFrame:
    """How many test images of each true grade got each grade."""
    truth, p, _ = record.answers()
    counts = np.ndenumerate(confusion(truth, p.argmax(1), p.shape[1]))
    rows = [(*cell, count) for cell, count in counts if count]
    return pd.DataFrame(rows, columns=["truth", "predicted", "eyes"])


def write_insides(arms: Arms, folder: Path) -> None:
    """Lesson 08's tables, of the run of CAP-WAE's own network that is nearest to the paper's."""
    for experiment in ("paper", "vgg16"):
        for record in arms.get((experiment, "cap-wae"), ()):
            history = record.history
            tables = {
                "about": about(record),
                "history": history.loc[:, ~history.columns.str.match("train_|val_dr_qwk|seconds")],
                "latents": latents(record),
                "confusions": confusions(record),
            }
            for name, table in tables.items():
                table.to_csv(folder / f"paper-{name}.csv", index=False, float_format="%.4g")
            Image.fromarray(np.hstack(record.arrays["decoded"])).save(folder / "paper-decoded.png")
            return


def draw_tsne(arms: Arms, file: Path) -> None:
    """CAP-WAE's Fig. 2 in the first fold, with a cross-entropy control and the held-out images."""
    if not all(("ablation", arm) in arms for arm in FIG_2):
        return
    figure, colours = Figure((10, 5), layout="constrained"), grade_colours(5)
    axes = figure.subplots(2, len(FIG_2), sharex="col", sharey="col")
    for column, (arm, title) in zip(axes.T, FIG_2.items(), strict=True):
        record = arms["ablation", arm][0]
        rows, points = latent_rows(record), record.arrays["latents/tsne"]
        for axis, split in zip(column, ("train", "test"), strict=True):
            for grade, colour in enumerate(colours):
                shown = points[(rows["split"] == split) & (rows["grade"] == grade)]
                axis.scatter(*shown.T, 16, [colour], linewidth=0, label=grade)
            axis.set(xticks=[], yticks=[])
        column[0].set_title(title)
    axes[0, 0].set_ylabel("training images")
    axes[1, 0].set_ylabel("held-out images")
    figure.legend(handles=axes[0, 0].collections, title="grade", loc="outside right", frameon=False)
    figure.savefig(file, dpi=90)
