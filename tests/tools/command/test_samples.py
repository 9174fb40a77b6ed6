"""Calibration data as people save it."""

import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from harness import ROOT, convert, model, rand, refused, run, single

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
INT8 = ("--quantize", "int8", "--calibration")
PIXELS = rand(6, 8, 8, 3, dtype=np.uint8)
X = PIXELS.transpose(0, 3, 1, 2).astype("f4", order="C")


def network(batch=1):
    return single("Conv", rand(batch, 3, 8, 8), rand(4, 3, 3, 3))


@pytest.fixture
def calibrate(tmp_path_factory):
    def statistics_and_file(case, data, *flags):
        saved = tmp_path_factory.mktemp("statistics") / "s.json"
        if isinstance(data, np.ndarray):
            np.save(saved.with_suffix(".npy"), data)
            data = saved.with_suffix(".npy")
        file = convert(case, *INT8, data, "--save-calibration", saved, *flags)
        return json.loads(saved.read_text())["tensors"], file

    return statistics_and_file


def ranges(statistics):
    return {name: (entry["min"], entry["max"]) for name, entry in statistics.items()}


def save_images(folder, names=None):
    folder.mkdir(exist_ok=True)
    for k, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(folder / (names[k] if names else f"{k}.png"), "PNG")


FORMS = {
    "fortran": lambda p: np.save(p / "x.npy", np.asfortranarray(X)),
    "big-endian": lambda p: np.save(p / "x.npy", X.astype(">f8")),
    "both in an archive": lambda p: np.savez_compressed(p / "x.npz", np.asfortranarray(X, ">f4")),
    "a folder": lambda p: [np.save(p / f"{k}.npy", x) for k, x in enumerate(X)],
    "named labels": lambda p: np.savez(p / "x.npz", x=X, labels=np.array(["cat"] * 6, object)),
    "other names": lambda p: np.savez(p / "x.npz", labels=np.arange(6), images=X),
    "one array each": lambda p: np.savez(p / "x.npz", *X),
    "odd extensions": lambda p: save_images(p, ["0.jfif", "1.PNG", "2", "3.jpg", "4.x", "5.png"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_statistics_of_a_clean_file(form, calibrate, tmp_path):
    FORMS[form](tmp_path)
    first, *others = tmp_path.iterdir()
    statistics, file = calibrate(network(), tmp_path if others else first)
    assert statistics == calibrate(network(), X)[0] and "used 6 samples" in file.stdout


def test_unnamed_arrays_go_to_several_inputs_in_turn(calibrate, tmp_path):
    case = model("(float[1,4] a, float[1,2] b) => (y) { y = Concat<axis=1>(a, b) }")
    a, b = rand(3, 4), rand(3, 2)
    np.savez(tmp_path / "named.npz", a=a, b=b)
    np.savez(tmp_path / "turns.npz", *(row for pair in zip(a, b, strict=True) for row in pair))
    assert calibrate(case, tmp_path / "turns.npz")[0] == calibrate(case, tmp_path / "named.npz")[0]


def test_a_short_last_batch_is_filled_up(calibrate, tmp_path):
    save_images(tmp_path)
    arrays, images = calibrate(network(4), X)[0], calibrate(network(4), tmp_path)[0]
    assert arrays == images and ranges(arrays) == ranges(calibrate(network(), X)[0])


def test_linked_folders_are_read_and_other_files_counted(calibrate, tmp_path):
    save_images(tmp_path / "real")
    (tmp_path / "top").mkdir()
    (tmp_path / "top" / "link").symlink_to(tmp_path / "real")
    (tmp_path / "real" / "loop").symlink_to(tmp_path / "top")
    for name in ("a.webp", "b.tiff"):
        Image.fromarray(PIXELS[0]).save(tmp_path / "top" / name)
    statistics, file = calibrate(network(), tmp_path / "top")
    assert statistics == calibrate(network(), X)[0]
    file.assert_warns("2 of the calibration files or arrays were left out")


def test_images_are_resized_as_pillow_does(calibrate, tmp_path):
    image = Image.fromarray(rand(40, 56, 3, dtype=np.uint8))
    image.save(tmp_path / "a.png")
    small = np.float32(image.resize((8, 8), Image.BILINEAR)).transpose(2, 0, 1)
    ours, theirs = (ranges(calibrate(network(), data)[0])["x"] for data in (tmp_path, small))
    assert ours == pytest.approx(theirs, abs=8)


def deep_image(form, pixels):
    """Pillow writes no colours of 16 bits."""
    height, width, channels = pixels.shape
    rows = [row.astype(">u2").tobytes() for row in pixels]
    if form == "pnm":
        return f"P{5 + channels // 3} {width} {height} 65535\n".encode() + b"".join(rows)
    header = struct.pack(">2I5B", width, height, 16, channels - 1, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"\0" + b"\0".join(rows)), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


@pytest.mark.parametrize("form", ["png", "pnm"])
@pytest.mark.parametrize(("given", "taken"), [(1, 1), (1, 3), (3, 3), (3, 1)])
def test_a_16_bit_pixel_counts_up_to_65535(form, given, taken, calibrate, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 65536, (8, 8, given))
    (tmp_path / f"a.{form}").write_bytes(deep_image(form, pixels))
    if given > taken:
        pixels = pixels @ [[77], [150], [29]] // 256
    expected = np.float32(np.broadcast_to(pixels, (8, 8, taken))).transpose(2, 0, 1)
    case = single("Conv", rand(1, taken, 8, 8), rand(4, taken, 3, 3))
    assert calibrate(case, tmp_path)[0] == calibrate(case, expected)[0]


def test_images_of_8_and_of_16_bits_do_not_mix(tmp_path):
    save_images(tmp_path)
    (tmp_path / "deep.png").write_bytes(deep_image("png", PIXELS[0]))
    refused(network(), *INT8, tmp_path, match="0.png and .*deep.png, one has pixels up to 255")


@pytest.mark.parametrize("value", [0, 0.5])
def test_samples_that_are_all_one_value_are_refused(value, calibrate, tmp_path):
    samples = np.full_like(X, value)
    np.save(tmp_path / "x.npy", samples)
    refused(network(), *INT8, tmp_path / "x.npy", match=f"samples for 'x' are all {value}")
    np.save(tmp_path / "x.npy", samples[:1])
    refused(network(), *INT8, tmp_path / "x.npy", match="the only sample is all one value")
    samples[-1] = 1  # Each sample is flat, but they differ.
    assert ranges(calibrate(network(), samples)[0])["x"] == (value, 1)


def test_images_of_one_colour_are_refused(tmp_path):
    for k in range(2):
        Image.new("RGB", (21, 13), (9, 99, 199)).save(tmp_path / f"{k}.png")
    refused(network(), *INT8, tmp_path, "--mean", "124,116,104", match="all one colour")


@pytest.mark.parametrize(
    ("flat", "culprit"),
    [
        ("mask types", None),
        ("x", "x"),
        ("side", "side"),
        ("h", "h"),
        ("x side mask types h", "x"),
    ],
)
def test_masks_and_ids_may_be_one_value(flat, culprit, tmp_path):
    text = """(float[1,4] x, float[1,5] side, float[1,4] mask, int64[1] types, float[1,3] h) => (y) {
        a = Mul(x, mask)  b = MatMul(x, w)  c = MatMul(a, w)  d = MatMul(side, v)  e = MatMul(h, r)
        f = Gather(w, types)  y = Sum(b, c, d, e, f) }"""
    case = model(text, w=rand(4, 3), v=rand(5, 3), r=rand(3, 3))
    samples = {"x": rand(4, 4), "side": rand(4, 5), "mask": rand(4, 4), "h": rand(4, 3)}
    samples["types"] = np.arange(4)
    for name in flat.split():
        samples[name][:] = name == "mask"
    np.savez(tmp_path / "s.npz", **samples)
    if culprit:
        refused(case, *INT8, tmp_path / "s.npz", match=f"samples for '{culprit}' are all 0")
    else:
        file = convert(case, *INT8, tmp_path / "s.npz")
        assert "used 4 samples" in file.stdout and not {"FULLY_CONNECTED", "MUL"} & set(
            file.float_ops
        )


def test_an_image_without_pixels_names_the_cause(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 0 2 255\n")
    refused(network(), *INT8, tmp_path, match=r"cannot read the image .*a\.pgm")


def test_a_wrong_crc_is_refused(tmp_path):
    np.savez(tmp_path / "x.npz", x=X)
    data = bytearray((tmp_path / "x.npz").read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "x.npz").write_bytes(data)
    refused(network(), *INT8, tmp_path / "x.npz", match="CRC")


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("y = CumSum(x, zero)", 1),
        ("y = Softmax<axis=0>(x)", 1),
        ("t = Transpose(x)  y = MatMul(x, t)", 1),
        ("y = Softmax<axis=1>(x)", 20),
    ],
)
def test_rows_that_influence_each_other_stay_together(body, count, calibrate):
    case = model(f"(float[T,3] x) => (y) {{ {body} }}", zero=0)
    statistics, file = calibrate(case, np.tile(np.float32([1, 1, 0]), (20, 1)))
    assert f"used {count} sample" in file.stdout
    assert "CumSum" not in body or statistics["y"]["max"] == 20


def test_a_mean_for_pixels_up_to_1_does_not_suit_images(calibrate, tmp_path):
    save_images(tmp_path)
    mean = ("--mean", "0.485,0.456,0.406")
    for flags in (mean, (*mean, "--fold-normalization")):
        done = run(DIGITS, "--dry-run", *INT8, tmp_path, *flags)
        assert done.returncode == 2 and "by 255" in done.stderr
    calibrate(network(), X / 255, *mean, "--fold-normalization")[1].assert_warns("by 255")
    assert not calibrate(network(), tmp_path, "--mean", "124,116,104", "--std", 58)[1].warnings
