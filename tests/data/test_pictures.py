"""Every format and depth gives the pixels of its 8-bit twin, or is refused."""

import io
import sys
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

import capkit
from capkit.data.photographs import find_photographs, prepare
from capkit.data.readers.depth import Depth
from capkit.data.readers.pictures import read_picture

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"  # bundled, so nothing is fetched


@pytest.fixture
def twin(photograph):
    return np.asarray(Image.open(photograph("twin.png")))


def grey(values):
    return np.asarray(Image.fromarray(values).convert("L"))


def deep(values, bits, dtype=np.uint16):
    return (values * ((2**bits - 1) / 255)).round().astype(dtype)


def assert_like(path, values, within=1):
    Image.fromarray(values).save(path.with_name("expected.png"))
    ours, theirs = (prepare(p, 48, False).pixels for p in (path, path.with_name("expected.png")))
    assert np.abs(ours.astype(int) - theirs).max() <= within


def write_dicom(path, values, kind="RGB", bits=8, **tags):
    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
    file.set_pixel_data(np.ascontiguousarray(values), kind, bits)
    file.update(tags)
    file.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_colour(twin, tmp_path, bits):
    values = deep(twin, bits)
    tifffile.imwrite(tmp_path / "a.tif", values)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    for name in ("a.tif", "a.png"):
        assert_like(tmp_path / name, twin)
    assert (prepare(values, 48).pixels == prepare(tmp_path / "a.png", 48).pixels).all()
    assert_like(write_dicom(tmp_path / "a.dcm", values, bits=bits), twin)
    assert_like(write_dicom(tmp_path / "a.dcm", values, bits=16), twin)


TIFFS = {
    "lzw": lambda v: (deep(v, 14), {"compression": "lzw", "predictor": True}),
    "tiled, big-endian": lambda v: (deep(v, 14), {"tile": (32, 32), "byteorder": ">"}),
    "planes": lambda v: (deep(v, 12).transpose(2, 0, 1), {"planarconfig": "separate"}),
    "8-bit planes": lambda v: (v.transpose(2, 0, 1), {"planarconfig": "separate"}),
    "packed": lambda v: (deep(v, 12), {"bitspersample": 12}),
    "alpha": lambda v: (np.dstack([deep(v, 14), np.full(v.shape[:2], 65535, "u2")]), {}),
    "stated white": lambda v: (deep(v, 13), {"extratags": [(281, "H", 1, 8191)]}),
    "turned": lambda v: (np.rot90(deep(v, 14)), {"extratags": [(274, "H", 1, 6)]}),
    "signed": lambda v: (deep(v, 15, np.int16), {}),
    "32 bits": lambda v: (deep(v, 32, np.uint32), {"bigtiff": True}),
    "floats to 1": lambda v: ((v / 255).astype("f4"), {}),
    "floats to 255": lambda v: (v.astype("f8"), {}),
}


@pytest.mark.parametrize("arrangement", TIFFS)
def test_tiffs_arrangements(twin, tmp_path, arrangement):
    values, options = TIFFS[arrangement](twin)
    try:
        tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", **options)
    except NotImplementedError:
        pytest.skip("this imagecodecs cannot write it")
    assert_like(tmp_path / "a.tif", twin)


def test_a_tiff_that_is_inverted_dark_or_behind_its_preview(twin, tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, deep(255 - grey(twin), 16), photometric="miniswhite")
    assert_like(path, grey(twin))
    tifffile.imwrite(path, deep(twin // 6, 16))
    assert_like(path, twin // 6)
    tifffile.imwrite(path, twin[::8, ::8], subfiletype=1)
    tifffile.imwrite(path, twin, append=True)
    assert_like(path, twin)


@pytest.mark.parametrize(
    ("values", "photometric", "message"),
    [
        (np.ones((3, 20, 20), "u1"), "minisblack", "holds 3 pictures"),
        (np.ones((20, 20, 4), "u2"), "separated", "grey or RGB"),
        (np.linspace(-2, 2, 400, dtype="f4").reshape(20, 20), "minisblack", "from -2 to 2"),
    ],
)
def test_a_tiff_with_no_one_reading_is_refused(tmp_path, values, photometric, message):
    tifffile.imwrite(tmp_path / "a.tif", values, photometric=photometric)
    with pytest.raises(ValueError, match=rf"a\.tif.*{message}"):
        prepare(tmp_path / "a.tif", 32)


def test_dicom_grey_is_windowed_and_inverted(twin, tmp_path):
    path, values = tmp_path / "a.dcm", grey(twin)
    assert_like(write_dicom(path, deep(255 - values, 12), "MONOCHROME1", 12), values)
    window = {"RescaleSlope": 1, "RescaleIntercept": -400, "WindowCenter": 228, "WindowWidth": 256}
    assert_like(write_dicom(path, values.astype("u2") + 500, "MONOCHROME2", 16, **window), values)


def test_a_dicom_window_may_be_a_sigmoid(twin, tmp_path):
    values, window = grey(twin), {"WindowCenter": 100, "WindowWidth": 80}
    path = write_dicom(
        tmp_path / "a.dcm", values, "MONOCHROME2", VOILUTFunction="SIGMOID", **window
    )
    shown = 255 / (1 + np.exp(-4 * (values - 100.0) / 80))  # DICOM PS3.3, C.11.2.1.3.1
    assert_like(path, shown.round().astype("u1"))


def item(**tags):
    made = pydicom.Dataset()
    made.update(tags)
    return made


def lookup(table, first, bits, packed=None):
    made = item()
    made.add_new("LUTDescriptor", "US", [len(table), first, bits])
    data = table.astype(packed).tobytes() if packed else table.tolist()
    made.add_new("LUTData", "OW" if packed else "US", data)
    return [made]


def assert_shown(path, shown):
    picture = read_picture(path, 0, Depth())
    assert np.abs(np.asarray(picture)[..., 0] - 255 * shown).max() <= 1


@pytest.mark.parametrize("seed", range(40))
def test_any_grey_dicom_is_shown_by_the_standards_formulas(tmp_path, seed):
    """PS3.3, C.11: the modality's step, the step to the values of interest, and inversion."""
    rng, tags = np.random.default_rng(seed), {}
    stored = x = rng.integers(4096, size=(12, 20), dtype="u2")
    if seed % 3 == 1:
        tags |= {"RescaleSlope": 2, "RescaleIntercept": -300}
        x = 2 * x.astype(int) - 300
    elif seed % 3 == 2:
        table = np.sort(rng.integers(6000, size=4000))
        tags["ModalityLUTSequence"] = lookup(table, 50, 16)
        x = table[(x.astype(int) - 50).clip(0, 3999)]

    centre, width = rng.integers(1000, 3000, 2).tolist()
    curves = {
        "LINEAR": ((x - (centre - 0.5)) / (width - 1) + 0.5).clip(0, 1),
        "LINEAR_EXACT": ((x - float(centre)) / width + 0.5).clip(0, 1),
        "SIGMOID": 1 / (1 + np.exp(-4 * (x - float(centre)) / width)),
    }
    if seed % 2:
        curve = str(rng.choice(list(curves)))
        tags |= {"WindowCenter": centre, "WindowWidth": width, "VOILUTFunction": curve}
        shown = curves[curve]
    else:
        bits, packed = [(8, None), (8, "u1"), (12, "<u2"), (16, None)][rng.integers(4)]
        table = np.sort(rng.integers(2**bits, size=2 * width))
        tags["VOILUTSequence"] = lookup(table, 700, bits, packed)
        shown = table[(x.astype(int) - 700).clip(0, len(table) - 1)] / (2**bits - 1)

    kind, shape = [("1", None), ("1", "INVERSE"), ("2", None), ("2", "INVERSE")][rng.integers(4)]
    tags |= {"PresentationLUTShape": shape} if shape else {}
    path = write_dicom(tmp_path / "a.dcm", stored, f"MONOCHROME{kind}", 12, **tags)
    assert_shown(path, 1 - shown if kind == "1" or shape else shown)


def test_dicom_without_a_window_enhanced_or_with_oblong_pixels(twin, tmp_path):
    path, values = tmp_path / "a.dcm", grey(twin)

    def written(**tags):
        return write_dicom(path, values, "MONOCHROME2", **tags)

    assert_shown(written(RescaleSlope=-1, RescaleIntercept=255), 1 - values / 255)
    squares = lookup(np.arange(256) ** 2, 0, 16)
    assert_shown(written(ModalityLUTSequence=squares), values.astype(int) ** 2 / 65535)
    group = item(FrameVOILUTSequence=[item(WindowCenter=64, WindowWidth=128)])
    assert_shown(written(SharedFunctionalGroupsSequence=[group]), (values / 127).clip(0, 1))
    assert read_picture(written(PixelAspectRatio=[2, 1]), 0, Depth()).size == (100, 120)


def test_a_dicom_tag_that_is_not_honoured_is_named(twin, tmp_path):
    path, table = tmp_path / "a.dcm", lookup(np.arange(256), 0, 8)
    with pytest.raises(ValueError, match="PresentationLUTSequence"):
        prepare(write_dicom(path, grey(twin), "MONOCHROME2", PresentationLUTSequence=table), 32)
    with pytest.raises(ValueError, match="PhotometricInterpretation, HSV"):
        prepare(write_dicom(path, twin, PhotometricInterpretation="HSV"), 32)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_of_any_kind_is_turned_as_its_tag_says(twin, tmp_path, orientation):
    opaque = np.dstack([twin, np.full(twin.shape[:2], 255, "u1")])
    kinds = [(grey(twin), grey(twin)), (twin, twin), (opaque, twin), (deep(twin, 16), twin)]
    for (values, shown), compression in product(kinds, (None, "zlib")):
        # TIFF 6.0 says at which edges the first row and the first column are shown.
        stored = values[:: -1 if orientation in (3, 4, 7, 8) else 1]
        stored = stored[:, :: -1 if orientation in (2, 3, 6, 7) else 1]
        stored = stored.swapaxes(0, 1) if orientation > 4 else stored
        path, tag = tmp_path / "a.tif", (274, "H", 1, orientation)
        tifffile.imwrite(path, stored, compression=compression, extratags=[tag])
        with Image.open(path) as opened:
            for source in (path, opened):
                assert (np.asarray(read_picture(source, 0, Depth())) == np.atleast_3d(shown)).all()


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_an_animation_is_refused_like_any_file_of_several_pictures(twin, tmp_path, name):
    first, second = Image.fromarray(twin), Image.fromarray(255 - twin)
    first.save(tmp_path / name, save_all=True, append_images=[second])
    with pytest.raises(ValueError, match="holds 2 pictures"):
        prepare(tmp_path / name, 32)


def test_a_files_bytes_give_its_pixels(twin, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", deep(twin, 12))
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep(twin, 12)))
    Image.fromarray(twin).save(tmp_path / "b.tif", compression="tiff_lzw")
    write_dicom(tmp_path / "a.dcm", twin)
    for path in tmp_path.glob("*.*"):
        assert (prepare(path.read_bytes(), 48).pixels == prepare(path, 48).pixels).all()


def test_dicom_that_wraps_a_jpeg_as_cameras_do(twin, tmp_path):
    jpeg, file = io.BytesIO(), pydicom.dcmread(write_dicom(tmp_path / "a.dcm", twin))
    Image.fromarray(twin).save(jpeg, "JPEG", subsampling=1)
    file.PixelData = pydicom.encaps.encapsulate([jpeg.getvalue()])
    file.PhotometricInterpretation = "YBR_FULL_422"
    file.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    file.save_as(tmp_path / "a.dcm")
    assert_like(tmp_path / "a.dcm", np.asarray(Image.open(jpeg)), within=2)


@pytest.mark.parametrize("kind", ["rle", "rle_16bit", "rle_32bit", "jpeg_gdcm", "gdcm_KY"])
def test_pydicoms_colour_bars(kind):
    pixels = prepare(SAMPLES / f"SC_rgb_{kind}.dcm", 100, False).pixels
    assert np.abs(pixels[[5, 25, 45], 50] - 255 * np.eye(3)).max() <= 2  # red, green and blue


def test_pydicoms_other_samples():
    plain = prepare(SAMPLES / "MR_small.dcm", 64, False).pixels
    assert plain.std() > 30
    for kind in ("bigendian", "implicit", "RLE", "jp2klossless", "jpeg_ls_lossless"):
        assert (prepare(SAMPLES / f"MR_small_{kind}.dcm", 64, False).pixels == plain).all()
    assert prepare(SAMPLES / "examples_palette.dcm", 64, False).pixels.max() > 128
    for name, message in (
        ("SC_rgb_rle_2frame", "holds 2 pictures"),
        ("rtplan", "without a picture"),
        ("MR_truncated", "Cannot read the photograph"),
    ):
        with pytest.raises(ValueError, match=message):
            prepare(SAMPLES / f"{name}.dcm", 32)


@pytest.fixture
def mixed(clinic, twin):
    table = clinic("image,grade\na.bmp,0\nb,1\nc.dcm,0\nIM0001,1\n", ["a.bmp"])
    Image.fromarray(twin).save(table.with_name("b.webp"), lossless=True)
    write_dicom(table.with_name("c.dcm"), twin)
    write_dicom(table.with_name("IM0001"), twin)
    return table


def test_bmp_webp_and_dicom_are_loaded_and_graded_like_png(mixed, quick, tmp_path):
    assert capkit.load(mixed).table["dr"].tolist() == [0, 1, 0, 1]
    assert capkit.audit(mixed).trainable
    graded = quick(epochs=1).predict([tmp_path / "twin.png", *find_photographs(mixed.parent)])
    assert graded["dr_p0"].tolist() == pytest.approx([graded["dr_p0"][0]] * 5, abs=1e-6)


def test_without_pydicom_the_extra_is_named(mixed, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydicom", None)
    for read in (capkit.load, lambda table: prepare(table.with_name("IM0001"), 32)):
        with pytest.raises(ValueError, match=r"capkit\[dicom\]"):
            read(mixed)


@pytest.mark.parametrize("written", ["b.gif", "b"])
def test_a_format_that_is_not_read_is_named(clinic, written):
    path = clinic(f"image,grade\na,0\n{written},1\n", ["a.jpg", "b.gif"])
    with pytest.raises(ValueError, match=r"row 3.*GIF files are not read"):
        capkit.load(path)
    assert "GIF" in capkit.audit(path).unreadable["reason"].item()
