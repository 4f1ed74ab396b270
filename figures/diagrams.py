"""Diagrams of the two methods and of the course. Their small charts are sketches, not results."""

import numpy as np
from eye import painted
from PIL import ImageFilter
from sheet import AMBER, BLUE, GREEN, GREY, INK, PURPLE, RED, Sheet

from capkit.plots.style import grade_colours

GRADES = [colour[:3] for colour in grade_colours(5)]


def cap_wae(title="CAP-WAE: an autoencoder whose latent vector also grades", focus=()):
    sheet, (photograph, _) = Sheet(575, title, focus), painted()
    _latent_losses(sheet)
    sheet.part()
    sheet.eye(62, 262, 40, photograph)
    sheet.text(64, 314, "photograph $x$")
    sheet.arrow((108, 262), (168, 262))
    sheet.network(172, 262, 130, 88, 44, "Encoder")
    sheet.arrow((306, 262), (388, 262))
    sheet.vector(400, 262, BLUE)
    sheet.text(386, 238, "latent $z$", 13, ha="right")
    sheet.arrow((412, 262), (456, 262))
    sheet.network(460, 262, 110, 44, 88, "Decoder")
    sheet.arrow((574, 262), (602, 262))
    sheet.eye(644, 262, 40, photograph.filter(ImageFilter.GaussianBlur(10)))
    sheet.text(644, 314, r"reconstruction $\tilde{x}$")
    sheet.pill(738, 252, r" $L_\mathrm{recon}$ ")
    sheet.text(738, 278, r"$\Vert x - \tilde{x} \Vert^2$")
    sheet.arrow((400, 223), (400, 191))
    sheet.arrow((400, 208), (675, 208), (675, 191))
    for x in (138, 400, 662):
        sheet.arrow((400, 301), (400, 333), (x, 333), (x, 352))
    _heads(sheet)
    sheet.part()
    sheet.box(20, 505, 760, 60, RED, fill=0.05)
    sheet.text(34, 535, "The objective\nEq. 13", 12.5, RED, weight="bold", ha="left")
    fixed = r"$L_\mathrm{recon} + \lambda_\mathrm{reg} L_\mathrm{reg}"
    sheet.text(300, 526, fixed + r" + \lambda_\mathrm{MAOC} L_\mathrm{MAOC}$", 15)
    sheet.text(300, 551, "weights that you choose", 11.5, GREY)
    sheet.text(462, 526, "$+$", 15)
    sheet.text(620, 526, r"$\Sigma_k \, (e^{-s_k} L_k + s_k)$", 15)
    sheet.text(620, 551, "weights that are learned, for $k$ = CE, AG, ORM", 11.5, GREY)
    return sheet


def _latent_losses(sheet):
    rng = np.random.default_rng(0)
    sheet.part("prior")
    sheet.card(20, 48, 210, 138, PURPLE, "Asymmetric prior", "the shape that $z$ should have")
    u = np.linspace(-2, 6, 161)
    density = np.exp(-((np.abs(u) / np.where(u < 0, 0.6, 2.2)) ** 1.3))
    outline = np.c_[85 + 20 * u, 152 - 56 * density]
    sheet.shape([*outline, (205, 152)], PURPLE, fill=0.3)
    sheet.text(125, 170, "AGGD · Eq. 7", colour=PURPLE)
    sheet.part()
    sheet.arrow((237, 122), (279, 122))
    sheet.text(257, 108, "draws", 11.5, GREY)

    sheet.part("mmd")
    sheet.card(285, 48, 230, 138, PURPLE, "MMD", "pulls the latents onto the prior")
    for x, colour, name, side in ((378, PURPLE, "prior", 318), (422, BLUE, "latents", 482)):
        sheet.dots(*rng.normal((x, 123), (15, 10), (45, 2)).T, colour)
        sheet.text(side, 123, name, 11, colour)
    sheet.pill(400, 170, r" $L_\mathrm{reg}$ · Eq. 6 ")

    sheet.part("maoc")
    sheet.card(570, 48, 210, 138, PURPLE, "MAOC", "each grade tight, and apart")
    for angle, colour in zip(np.linspace(np.pi, 0, 5), GRADES, strict=True):
        x, y = 675 + 62 * np.cos(angle), 146 - 44 * np.sin(angle)
        sheet.line([675, x], [146, y], colour, 1.2)
        sheet.dots(*rng.normal((x, y), 3.8, (14, 2)).T, colour)
    sheet.pill(675, 170, r" $L_\mathrm{MAOC}$ · Eq. 12 ")


def _heads(sheet):
    sheet.part()
    sheet.card(20, 356, 236, 136, GREEN, "Classifier", "a probability for each grade")
    sheet.bars(138, 442, [4, 13, 38, 9, 2], GREEN)
    sheet.pill(138, 476, r" $L_\mathrm{CE}$ · Eq. 8 ")

    sheet.part("labels")
    sheet.card(282, 356, 236, 136, GREEN, "Width head", "a soft label for the classifier")
    gap = np.linspace(-2.3, 2.3, 93)
    bump = 38 * np.exp(-(gap**2) / (2 * np.where(gap < 0, 0.5, 1.2) ** 2))
    sheet.bars(400, 442, bump[6::20], GREEN, step=24)
    sheet.line(400 + 24 * gap, 442 - bump, INK, 1.2, zorder=4)
    sheet.text(368, 414, r"$\sigma_\ell$", 13)
    sheet.text(448, 414, r"$\sigma_r$", 13)
    sheet.pill(400, 476, r" $L_\mathrm{AG}$ · Eq. 9, 10 ")
    sheet.arrow((275, 424), (258, 424))

    sheet.card(544, 356, 236, 136, GREEN, "Regression head", "one number for severity")
    sheet.line(np.linspace(592, 732, 5), [436] * 5, marker="|")
    for grade in range(5):
        sheet.text(592 + 35 * grade, 451, str(grade), 10, GREY)
    sheet.dots(676, 436, GREEN, 10)
    sheet.text(676, 419, "2.4", colour=GREEN)
    sheet.pill(662, 476, r" $L_\mathrm{ORM}$ · Eq. 11 ")


def detach(title="DETACH: an encoder for each disease, trained with DAW", focus=()):
    sheet = Sheet(510, title, focus)
    sheet.part("streams")
    sheet.eye(70, 178, 40, painted()[0])
    sheet.text(70, 230, "photograph")
    streams = [("DR", 108, 1, BLUE, [4, 10, 38, 14, 3]), ("DME", 248, -1, GREEN, [6, 12, 38])]
    for (task, y, down, colour, chances), other in zip(streams, (GREEN, BLUE), strict=True):
        sheet.part("streams")
        sheet.arrow((114, 178), (128, 178), (128, y), (152, y))
        sheet.network(156, y, 94, 84, 46, f"{task}\nencoder", colour)
        sheet.arrow((254, y), (278, y), colour=colour)
        sheet.vector(290, y, colour, cells=3)
        sheet.text(290, y - 35 * down, "features", 11.5, colour)
        sheet.arrow((302, y - 8 * down), (418, y - 8 * down), colour=colour)
        sheet.arrow((302, y + 10 * down), (418, y + 110 * down), colour=colour, ls=(0, (3, 2)))
        _stop(sheet, 333, y + 36.5 * down)
        sheet.vector(430, y - 8 * down, colour, cells=3, side=13)
        sheet.vector(430, y + 31 * down, other, cells=3, side=13)
        sheet.text(430, y - 40 * down, "both, joined", 11.5, GREY)
        sheet.arrow((441, y), (464, y), colour=colour)
        sheet.network(468, y, 72, 50, 50, "linear\nclassifier", colour, 12)
        sheet.arrow((544, y), (562, y), colour=colour)
        sheet.bars(598, y + 18, chances, colour, step=14)
        sheet.text(598, y - 34, f"{task} grade", 11.5, colour)
        sheet.arrow((648, y), (672, y), colour=colour)
        sheet.part("daw")
        sheet.pill(728, y, rf" $L_\mathrm{{DAW}}$ for {task} ")
    sheet.text(728, 178, "the loss is\ntheir sum", 12, GREY)
    sheet.part("streams")
    _stop(sheet, 62, 315)
    meaning = (
        "stop-gradient: a classifier reads the other disease's features, but never trains them"
    )
    sheet.text(78, 315, meaning, ha="left")
    _daw(sheet)
    return sheet


def _stop(sheet, x, y):
    sheet.circle(x, y, 9, RED, fill=1, zorder=4)
    sheet.line([x - 4, x + 4], [y, y], "white", 2.6, zorder=5)


def _daw(sheet):
    sheet.part("daw")
    sheet.card(20, 338, 760, 160, RED, "DAW: easy images first, and hard ones later")
    sheet.text(150, 396, r"$L_\mathrm{DAW} = -\alpha^\gamma \, \log \, p_t$   (Eq. 2)", 15)
    words = "$p_t$ is the true grade's probability.\n"
    sheet.text(150, 445, words + "α is a copy of $p_t$ with no gradient,\nso it is only a weight.")
    for x, across, up in (
        (330, "$p_t$, from hard to easy", r"weight $\alpha^\gamma$"),
        (590, "epoch", "γ"),
    ):
        sheet.line([x, x, x + 160], [378, 468, 468], width=1)
        sheet.text(x + 80, 482, across, 11.5, GREY)
        sheet.text(x - 14, 423, up, 11.5, GREY, rotation=90)
    p = np.linspace(0, 1, 200) ** 3
    for gamma, colour, at in ((1, INK, (445, 440)), (0.15, RED, (372, 381))):
        sheet.line(330 + 160 * p, 468 - 86 * p**gamma, colour, 2)
        sheet.text(*at, f"γ = {gamma}", 11.5, colour)
    sheet.line([590, 718, 750], [382, 455, 455], RED, 2)
    sheet.text(614, 380, "1", 11.5)
    sheet.text(736, 443, "0.15", 11.5, RED)


def course(here=""):
    sheet = Sheet(420, "The course: two methods, part by part, and then put to the test")
    for y, height, colour, name in (
        (48, 228, PURPLE, "CAP-WAE"),
        (290, 118, GREEN, "DETACH with DAW"),
    ):
        sheet.box(150, y, 470, height, colour, fill=0.04, edge=0.25)
        sheet.text(164, y + 15, name, 13, colour, weight="bold", ha="left")
    lessons = {
        "00": (16, 178, 112, 100, BLUE, "The task", "images, grades\nand metrics"),
        "01": (164, 80, 144, 84, PURPLE, "The prior", "an asymmetric\nlatent distribution"),
        "02": (320, 80, 144, 84, PURPLE, "MMD", "match the latents\nto the prior"),
        "03": (164, 178, 144, 84, PURPLE, "Soft labels", "some mistakes\nare nearly right"),
        "05": (320, 178, 144, 84, PURPLE, "MAOC", "a compact cluster\nfor each grade"),
        "06": (494, 121, 114, 100, PURPLE, "CAP-WAE", "build and train\nthe full model"),
        "04": (164, 322, 196, 72, GREEN, "DAW", "easy images first"),
        "07": (412, 322, 196, 72, GREEN, "DETACH", "two diseases, two encoders"),
        "08": (650, 48, 136, 52, BLUE, "A full run", "train every layer"),
        "09": (650, 125, 136, 52, BLUE, "The claims", "do the gains hold?"),
        "10": (650, 202, 136, 52, BLUE, "Your images", "train your model"),
        "11": (650, 279, 136, 52, BLUE, "A new clinic", "adapt and screen"),
        "12": (650, 356, 136, 52, BLUE, "The papers", "read and review"),
    }
    for number, (x, y, width, height, colour, title, note) in lessons.items():
        sheet.ringed = number == here
        sheet.card(x, y, width, height, colour)
        top = y + height / 2 - 8 * len(note.splitlines())
        sheet.text(x + width / 2, top - 2, f"{number} {title}", 13, colour, weight="bold")
        sheet.text(x + width / 2, top + 13, note, va="top")
        if sheet.ringed:
            tag = {"boxstyle": "round,pad=0.3", "fc": AMBER, "lw": 0}
            sheet.text(x + width / 2, y - 7, "you are here", 11.5, weight="bold", bbox=tag)
    sheet.arrow((72, 170), (72, 122), (148, 122))
    sheet.arrow((72, 286), (72, 358), (148, 358))
    for y in (122, 220):
        sheet.arrow((466, y), (475, y), (475, 171), (493, 171))
    sheet.arrow((364, 358), (408, 358))
    sheet.arrow((622, 74), (646, 74))
    sheet.line([622, 632, 632], [358, 358, 74])
    for y in (105, 182, 259, 336):
        sheet.arrow((774, y), (774, y + 16))
    return sheet


def autoencoders():
    sheet, rng = (
        Sheet(420, "From autoencoder to WAE: what shapes the latent space"),
        np.random.default_rng(4),
    )
    clumps = np.array([[-78, -44], [72, -52], [-52, 50], [84, 36], [14, -66]])
    columns = [
        (
            "Autoencoder",
            "nothing shapes it",
            "",
            "Codes lie anywhere, so a random $z$\nfalls in a gap and decodes badly.",
        ),
        (
            "VAE",
            "each image's cloud must fit the prior",
            r" + KL$(q(z|x) \, \Vert \, p(z))$",
            "Eq. 4. The gaps close, but\nimages overlap, and so blur.",
        ),
        (
            "WAE",
            "all the codes together must fit it",
            r" + $\lambda \, D(q(z), p(z))$",
            "Eq. 5. The gaps close, and each\nimage keeps a place of its own.",
        ),
    ]
    for column, (name, note, penalty, reading) in enumerate(columns):
        x, y = 140 + 260 * column, 232
        sheet.card(x - 124, 48, 248, 340, BLUE, name, note)
        for at, symbol in ((-104, "$x$"), (0, "$z$"), (104, r"$\tilde{x}$")):
            sheet.text(x + at, 118, symbol, 15)
        sheet.network(x - 88, 118, 72, 44, 24, "encoder", size=11)
        sheet.network(x + 16, 118, 72, 24, 44, "decoder", size=11)
        sheet.circle(x, y, 66, GREY, fill=0.1, ls="--")
        sheet.text(x + 70, y + 66, "prior $p(z)$" if column else "", 11, GREY)
        for grade, colour in enumerate(GRADES):
            if name == "Autoencoder":
                points = rng.normal(clumps[grade], 6, (14, 2))
            else:
                turn = 2 * np.pi * (grade + rng.uniform(0.05, 0.95, 22)) / 5
                reach = 60 * np.sqrt(rng.uniform(0.02, 1, 22))
                points = (reach * [np.cos(turn), np.sin(turn)]).T
            if name == "VAE":
                points = 0.5 * points[:2]
                for dx, dy in points:
                    sheet.circle(x + dx, y + dy, 36, colour, fill=1, alpha=0.16, lw=0)
            sheet.dots(x + points[:, 0], y + points[:, 1], colour, 5)
        sheet.pill(x, 326, f" reconstruction{penalty} ")
        sheet.text(x, 363, reading)
    sheet.text(140, 232, "a random $z$?", 11.5, GREY)
    words = "A sketch. Each dot is one image's code $z$, coloured by grade. "
    sheet.text(400, 404, words + "Equation numbers are the CAP-WAE paper's.", 11.5, GREY)
    return sheet
