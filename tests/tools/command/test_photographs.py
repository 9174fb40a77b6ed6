"""Photographs as cameras save them."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from harness import convert, model, rand, refused

INT8 = ("--quantize", "int8", "--calibration")
PHOTO = Image.fromarray(rand(8, 16, 3, dtype=np.uint8))
ORIENTATION = 0x0112


def layer(height="H", width="W"):
    """Its ranges depend on which way up the image is."""
    text = f"(float[1,3,{height},{width}] x) => (y) {{ y = Conv(x, w) }}"
    return model(text, w=rand(4, 3, 3, 3))


def encoded(form, orientation, endian=">"):
    exif = Image.Exif()
    exif.endian = endian
    exif[0x010F] = "A maker"
    exif[ORIENTATION] = orientation
    data = io.BytesIO()
    PHOTO.save(data, form, exif=exif)
    return data.getvalue()


@pytest.fixture
def calibrated(tmp_path_factory):
    def file_for(case, image):
        path = tmp_path_factory.mktemp("images") / "a"
        if isinstance(image, bytes):
            path.write_bytes(image)
        else:
            image.save(path, "PNG")
        return convert(case, *INT8, path.parent).data

    return file_for


@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_are_turned_as_pillow_does(orientation, calibrated):
    data = encoded("PNG", orientation)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    for case in (layer(), layer(upright.height, upright.width)):
        assert calibrated(case, data) == calibrated(case, Image.fromarray(np.array(upright)))
    assert (calibrated(layer(), data) == calibrated(layer(), PHOTO)) == (orientation == 1)


def test_a_jpeg_is_turned_in_either_byte_order(calibrated):
    big, little = (encoded("JPEG", 6, endian) for endian in "><")
    comment = b"\xff\xff\xfe\x00\x04hi"  # After a fill byte.
    assert b"MM\0*" in big and b"II*\0" in little
    files = {calibrated(layer(), data) for data in (big, little, big[:2] + comment + big[2:])}
    assert len(files) == 1 and calibrated(layer(), encoded("JPEG", 1)) not in files


def test_damaged_exif_leaves_an_image_as_it_is_stored(calibrated):
    far_directory = encoded("JPEG", 6).replace(b"MM\0*\0\0\0\x08", b"MM\0*\xff\xff\xff\xff")
    images = (encoded("JPEG", 1), encoded("JPEG", 9), far_directory)
    assert len({calibrated(layer(), data) for data in images}) == 1


def test_a_large_photograph_for_an_open_size_asks_for_a_shape(tmp_path):
    PHOTO.save(tmp_path / "a.png")
    # Only the header is whole, so the message comes before anything is decoded.
    data = encoded("JPEG", 6).replace(
        struct.pack(">B2H", 8, 8, 16), struct.pack(">B2H", 8, 3000, 4000)
    )
    (tmp_path / "b.jpg").write_bytes(data[: data.index(b"\xff\xda")])
    refused(layer(), *INT8, tmp_path, match=r"3000 x 4000 .*b\.jpg.* --shape x:1,3,224,224")
    PHOTO.resize((2000, 1100)).save(tmp_path / "b.jpg")
    refused(layer(), *INT8, tmp_path, match="--shape")
    convert(layer(), *INT8, tmp_path, "--shape", "x:1,3,32,32")
    convert(layer(height=8), *INT8, tmp_path)
