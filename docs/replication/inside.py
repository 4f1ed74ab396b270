"""What CAP-WAE learned, as tables for lesson 08 that name no photograph.

The lesson reads paper-*.csv, of the VGG16 run. An earlier release's lesson reads fold-*.csv, of the
first run in folds.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from protocol import AUTOENCODERS, CAP_WAE_ARMS
from records import Record, Scale, eyes

from capkit.evaluation import confusion, grade_order
from capkit.evaluation.bootstrap import interval
from capkit.evaluation.scores import weighted_scores


def about(record: Record) -> pd.DataFrame:
    """One row: which network it is, and how it grades the eyes that were held out."""
    settings, kept = record.facts["settings"], record.facts["kept_epoch"]
    rows, truth, p = record.answers("home", "dr")
    row = {name: settings[name] for name in ("encoder", "size")}
    row |= {"epochs": len(record.history), "kept_epoch": kept, "eyes": len(rows)}
    weights, names = record.eyes("home").weights[:, rows], ["qwk", "accuracy"]
    scores = weighted_scores(truth, p, p.argmax(1), weights, names)
    for name in names:
        found = interval(scores[name][None], 1, 0.95)
        row |= {name: found["value"], f"{name}_low": found["low"], f"{name}_high": found["high"]}
    return pd.DataFrame([row])


def history(records: list[Record]) -> pd.DataFrame:
    """Each term, learned weight and width by epoch."""
    tables = {r.job.arm: r.history for r in records if r.job.arm in CAP_WAE_ARMS}
    table = pd.concat(tables, names=["recipe"]).reset_index("recipe")
    return table.loc[:, ~table.columns.str.match("train_|val_dr_qwk|seconds")]


def latent_rows(record: Record) -> pd.DataFrame:
    """The split and the grade of each row of a record's latents."""
    names, splits = record.arrays["latents/photographs"], record.arrays["latents/splits"]
    grades = [
        eyes("test" if split == "test" else "train").table.at[name, "dr"]
        for name, split in zip(names, splits, strict=True)
    ]
    return pd.DataFrame({"split": splits, "grade": grades})


def latents(records: list[Record]) -> pd.DataFrame:
    """Two principal components, and two coordinates as they are. Sorting hides whose they are."""
    tables = []
    for record in records:
        rows, arrays = latent_rows(record), record.arrays
        moments = [key.split("/")[1] for key in arrays if key.startswith("components/")]
        for when in moments if record.job.arm == "cap-wae" else ["kept"]:
            components = arrays[f"components/{when}"].astype(float)
            values = np.column_stack([components[:, :2], arrays[f"coordinates/{when}"][:, :2]])
            table = pd.DataFrame(values, columns=["pc1", "pc2", "z0", "z1"])
            # A component's sign is arbitrary: put disease on the right, and both ends at the top.
            for name, rises in {"pc1": rows["grade"], "pc2": (rows["grade"] - 2).abs()}.items():
                table[name] *= np.sign(table[name].corr(rises))
            epoch = record.facts["kept_epoch"] if when == "kept" else int(when)
            which = {"recipe": record.job.arm, "epoch": epoch, "kept": when == "kept"}
            tables.append(pd.concat([pd.DataFrame(which, rows.index), rows, table], axis=1))
    return pd.concat(tables).sort_values(["recipe", "kept", "epoch", "split", "grade", "pc1"])


def prior(record: Record) -> pd.DataFrame:
    """The fitted AGGD, a row for each coordinate."""
    return pd.DataFrame({n: record.arrays[f"prior/{n}"] for n in ("loc", "shape", "left", "right")})


def autoencoders(records: list[Record]) -> pd.DataFrame:
    """Squared error on the test split's normalised pixels, and the order of its latents."""
    rows = []
    for record in records:
        row = {"recipe": record.job.arm, "seed": record.job.seed}
        row["reconstruction_error"] = record.arrays["errors/decoder"].mean()
        row["mean_image_error"] = record.arrays["errors/mean"].mean()
        if "components/kept" in record.arrays:
            tested = latent_rows(record).query("split == 'test'")
            z = record.arrays["components/kept"][tested.index]
            row["grade_order"] = grade_order(z, tested["grade"])
            row["variance_in_two_components"] = record.arrays["explained/kept"][:2].sum()
        rows.append(row)
    return pd.DataFrame(rows)


def confusions(records: list[Record]) -> pd.DataFrame:
    """How many held-out eyes of each true grade got each grade."""
    rows = []
    for record in records:
        for task in record.tasks("home"):
            _, truth, p = record.answers("home", task)
            counts = np.ndenumerate(confusion(truth, p.argmax(1), p.shape[1]))
            rows += [(record.job.arm, task, *cell, count) for cell, count in counts if count]
    return pd.DataFrame(rows, columns=["recipe", "task", "truth", "predicted", "eyes"])


def write(tables: dict[str, pd.DataFrame], folder: Path, prefix: str) -> None:
    for name, table in tables.items():
        table.to_csv(folder / f"{prefix}-{name}.csv", index=False, float_format="%.4g")


def write_fold(scale: Scale, folder: Path) -> None:
    if first := scale.of("cap-wae")[:1]:
        tables = {"history": history(first), "confusions": confusions(first)}
        write(tables | {"about": about(*first)}, folder, "fold")


def write_insides(scale: Scale, folder: Path) -> None:
    if ("cap-wae", 0) not in scale.repeats:
        return
    (cap_wae,) = scale.repeats["cap-wae", 0]
    with_decoder = [record for record in scale.records if record.job.arm in AUTOENCODERS]
    firsts = [record for record in scale.records if record.job.seed == 0]
    tables = {
        "history": history(firsts),
        "latents": latents([record for record in with_decoder if record.job.seed == 0]),
        "prior": prior(cap_wae),
        "autoencoders": autoencoders(with_decoder),
        "confusions": confusions(firsts),
        "about": about(cap_wae),
    }
    write(tables, folder, "paper")
    # What the decoder draws from each grade's mean latent, which is no one's eye.
    Image.fromarray(np.hstack(cap_wae.arrays["decoded"])).save(folder / "paper-decoded.png")
