import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from capkit.data import cache
from capkit.data.cache import cached_photographs
from capkit.data.photographs import find_photographs, prepare
from capkit.data.readers import pictures
from capkit.data.splits import hold_out


def test_the_retina_fills_the_square(photograph):
    lit = prepare(photograph(), 64).pixels[..., 0] > 90
    assert lit.mean() == pytest.approx(np.pi / 4, abs=0.03)
    assert (prepare(photograph(), 64, crop=False).pixels[..., 0] > 90).mean() < 0.25


@pytest.mark.parametrize("level", [0, 6, 150])
def test_a_black_dim_or_borderless_frame_is_kept_whole(tmp_path, level):
    path = tmp_path / "odd.png"
    Image.new("RGB", (80, 80), (level,) * 3).save(path)
    assert (cached_photographs([path], 32).pixels([0]) == level).all()


def test_other_encodings_give_the_same_pixels(photograph, tmp_path):
    grey = Image.open(photograph()).convert("L")
    turned = Image.Exif()
    turned[0x0112] = 6
    grey.save(tmp_path / "grey.png")
    grey.convert("RGBA").save(tmp_path / "alpha.png")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "deep.tif")
    grey.rotate(90, expand=True).save(tmp_path / "turned.png", exif=turned)
    for name in ("alpha.png", "deep.tif", "turned.png"):
        assert (
            prepare(tmp_path / name, 48).pixels == prepare(tmp_path / "grey.png", 48).pixels
        ).all()


def test_a_picture_that_fills_twelve_of_sixteen_bits_is_not_black(photograph, tmp_path):
    grey = np.asarray(Image.open(photograph()).convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 16).save(tmp_path / "xray.png")
    assert prepare(tmp_path / "xray.png", 48).pixels.max() == pytest.approx(grey.max(), abs=15)


def test_a_crowd_of_copies_is_one_group(photograph):
    assert set(cached_photographs([photograph("a.png"), photograph("b.png")] * 40, 32).groups) == {
        0
    }


def test_every_unreadable_photograph_is_named(photograph, tmp_path):
    cut = photograph("cut.jpg")
    cut.write_bytes(cut.read_bytes()[:2000])
    (tmp_path / "text.jpg").write_text("no picture")
    with pytest.raises(ValueError, match=r"(?s)cut\.jpg.*text\.jpg.*gone\.jpg"):
        cached_photographs([photograph(), cut, tmp_path / "text.jpg", tmp_path / "gone.jpg"], 32)


def test_a_picture_past_the_limit_is_refused(photograph, monkeypatch):
    monkeypatch.setattr(pictures, "MOST_PIXELS", 1000)
    with pytest.raises(ValueError, match="more than 1,000 pixels"):
        prepare(photograph(), 32)


def test_the_cache_tells_namesakes_and_edits_apart(photograph):
    paths = [photograph("a/eye.tif", 1), photograph("b/eye.tif", 2)]
    first, second = cached_photographs(paths, 32).pixels([0, 1])
    assert (first != second).any()
    before = paths[0].stat()
    shutil.copyfile(paths[1], paths[0])
    os.utime(paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (cached_photographs(paths, 32).pixels([0]) == second).all()


def test_a_photograph_is_decoded_once_unless_its_entry_is_damaged(photograph, monkeypatch):
    decoded = []
    monkeypatch.setattr(cache, "prepare", lambda *a: decoded.append(a) or prepare(*a))
    prepared = cached_photographs([photograph()], 32)
    pixels = prepared.pixels([0])
    assert len(decoded) == 1
    entry = prepared.entries[0][1]
    entry.write_bytes(entry.read_bytes()[:500])
    assert (prepared.pixels([0]) == pixels).all() and len(decoded) == 2


def test_copies_are_grouped_even_when_saved_again(photograph, tmp_path):
    Image.open(photograph("a.png")).save(tmp_path / "a.jpg", quality=98, subsampling=0)
    paths = [tmp_path / "a.png", photograph("other.png", 1), tmp_path / "a.jpg"]
    assert cached_photographs(paths, 32).groups.tolist() == [0, 1, 0]


@pytest.mark.parametrize("seed", range(8))
def test_a_split_is_stratified_and_keeps_groups_whole(seed):
    grades, groups = np.repeat([0, 1, 2], [200, 40, 2]), np.arange(242) // 2
    held = hold_out(grades, groups, 0.15, seed)
    assert np.bincount(grades[held], minlength=3).tolist() == [30, 6, 0]
    assert not set(groups[held]) & set(groups[~held])


def test_a_folder_gives_its_photographs_and_nothing_else(photograph, tmp_path):
    wanted = [photograph("a.PNG"), photograph("deep/b.jpg")]
    photograph("._a.png")
    (tmp_path / "notes.txt").touch()
    assert find_photographs(tmp_path) == wanted


def assert_prepared_alike(source, path):
    ours, theirs = prepare(source, 48), prepare(path, 48)
    assert (ours.pixels == theirs.pixels).all() and (ours.thumbnail == theirs.thumbnail).all()


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_an_array_gives_the_pixels_of_its_png(photograph, tmp_path, mode):
    image = Image.open(photograph()).convert(mode)
    if mode == "RGBA":
        image.putalpha(200)
    image.save(tmp_path / "saved.png")
    values = np.atleast_3d(np.array(image))
    before, tensor = values.copy(), torch.tensor(values).permute(2, 0, 1)
    for source in (
        values,
        values.squeeze(),
        values / 255,
        (values / 255).astype(np.float16),
        values.astype(np.float32),
        values.astype(np.int64),
        values.astype(np.uint16) * 257,
        (values.astype(np.uint16) * 257).astype(">u2"),
        tensor,
        tensor.bfloat16(),
        (tensor / 255).requires_grad_(),
    ):
        assert_prepared_alike(source, tmp_path / "saved.png")
    assert (values == before).all()


def test_masks_and_deep_grey_give_the_pixels_of_their_png(photograph, tmp_path):
    grey = np.asarray(Image.open(photograph()).convert("L"))
    for values in (grey > 50, grey.astype(np.uint16) * 16):
        Image.fromarray(values).save(tmp_path / "saved.png")
        assert_prepared_alike(values, tmp_path / "saved.png")
        assert_prepared_alike(Image.fromarray(values), tmp_path / "saved.png")


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_a_pil_image_gives_the_pixels_of_its_png(photograph, tmp_path, mode):
    image = Image.open(photograph()).convert(mode)
    image.save(tmp_path / "saved.png")
    assert_prepared_alike(image, tmp_path / "saved.png")


def test_a_pil_image_is_turned_upright_and_left_as_it_was(photograph, tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.open(photograph()).resize((1600, 960)).save(tmp_path / "turned.jpg", exif=turned)
    Image.open(tmp_path / "turned.jpg").rotate(-90, expand=True).save(tmp_path / "upright.png")
    with Image.open(tmp_path / "turned.jpg") as image:
        assert_prepared_alike(image, tmp_path / "upright.png")
        assert image.getexif()[0x0112] == 6 and np.asarray(image).shape == (960, 1600, 3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.linspace(-2, 2, 64).reshape(8, 8), "before normalising"),
        (np.linspace(0, 2.6, 64).reshape(8, 8), "before normalising"),
        (np.full((8, 8), 300.0), "from 0 to 255"),
        (Image.new("F", (8, 8), -1), "before normalising"),
        (np.full((8, 8), np.nan), "NaN"),
        (np.full((8, 8), -1), "whole numbers"),
        (np.full((8, 8), 70_000), "whole numbers"),
        (np.zeros((8, 8, 2)), r"shape \(8, 8, 2\)"),
        (np.zeros((2, 8, 8, 3)), "One photograph"),
        (np.zeros(8), "One photograph"),
        (np.zeros((0, 8, 3)), "no pixels"),
        (Image.new("RGB", (0, 0)), "no pixels"),
        (np.broadcast_to(0.0, (10_000, 10_000)), "more than 80,000,000 pixels"),
        (np.zeros((8, 8), complex), "real numbers"),
        (None, "not NoneType"),
        ([[1, 2], [3]], "Cannot read the array"),
    ],
)
def test_what_is_no_picture_is_refused(source, message):
    with pytest.raises(ValueError, match=message):
        prepare(source, 32)


def test_a_closed_or_cut_pil_image_is_refused(photograph):
    path = photograph("cut.jpg")
    with Image.open(path) as closed:
        pass
    path.write_bytes(path.read_bytes()[:2000])
    with Image.open(path) as cut:
        for image in (closed, cut):
            with pytest.raises(ValueError, match="Cannot read the image"):
                prepare(image, 32)
