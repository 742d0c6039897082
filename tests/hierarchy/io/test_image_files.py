import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose
from PIL import Image

import hierarchy
from hierarchy.io import _images as images
from hierarchy.io import conform, find_images, read_image

GREY = skimage.data.camera()[100:160, 200:280]
COLOUR = skimage.data.astronaut()[100:160, 200:280]


def grey_of(path):
    return conform(read_image(path))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_images_are_scaled(suffix, tmp_path):
    Image.fromarray(GREY.astype("uint16") * 257).save(tmp_path / f"deep.{suffix}")
    assert_allclose(grey_of(tmp_path / f"deep.{suffix}"), GREY / 255, atol=1e-6)


def test_pgm_with_12_bits(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 80 60 4095\n" + np.round(GREY / 255 * 4095).astype(">u2").tobytes())
    assert_allclose(grey_of(tmp_path / "a.pgm"), GREY / 255, atol=2e-4)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_orientation(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(
        tmp_path / f"a.{suffix}", exif=exif, **({} if suffix == "tif" else {"quality": 100})
    )
    assert_allclose(grey_of(tmp_path / f"a.{suffix}"), GREY / 255, atol=0.03)


@pytest.mark.parametrize("pixels", [GREY[..., None], COLOUR])
def test_colour_under_transparent_pixels_does_not_show(pixels, tmp_path):
    alpha = np.where(np.arange(80) < 40, 255, 0).astype("uint8") * np.ones((60, 1), "uint8")
    Image.fromarray(np.dstack([pixels, alpha])).save(tmp_path / "a.png")
    assert_allclose(grey_of(tmp_path / "a.png"), conform(pixels.squeeze()) * (alpha > 0), atol=1e-6)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("P", "png"), ("P", "gif"), ("CMYK", "jpg"), ("RGB", "bmp"), ("RGB", "webp")]
)
def test_colour_modes_are_read_as_displayed(mode, suffix, tmp_path):
    picture = Image.fromarray(COLOUR)
    (picture.quantize() if mode == "P" else picture.convert(mode)).save(
        tmp_path / f"a.{suffix}", quality=100, lossless=True
    )
    assert np.abs(conform(read_image(tmp_path / f"a.{suffix}"), colour=True) - COLOUR / 255).mean() < 0.012


@pytest.mark.parametrize("size", [(19, 19), (64, 64), (100, 31)])
def test_files_are_resized_as_arrays_are(size):
    assert_allclose(conform(COLOUR, size, colour=True), hierarchy.resize(COLOUR, size, colour=True), atol=1e-5)
    assert_allclose(conform(COLOUR, size), hierarchy.resize(hierarchy.to_grey(COLOUR), size), atol=1e-5)


def test_only_images_are_found(tmp_path):
    names = [
        "IMG.JPG",
        "a b/é.webp",
        "c.bmp",
        ".DS_Store",
        "._x.png",
        "__MACOSX/x.png",
        "Thumbs.db",
        "README",
        ".git/a.png",
    ]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a b" / "loop").symlink_to(tmp_path)
    assert sorted(path.relative_to(tmp_path).as_posix() for path in find_images([tmp_path])) == names[:3]


@pytest.mark.parametrize("suffix", ["png", "jpg", "pgm", "bmp", "gif", "webp", "tif"])
def test_a_truncated_image_is_named(suffix, tmp_path):
    path = tmp_path / f"half.{suffix}"
    Image.fromarray(GREY).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"half.{suffix}"):
        read_image(path)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    (tmp_path / "vast.pgm").write_bytes(b"P5 12000 12000 255\n")
    with pytest.raises(ValueError, match=f"vast.pgm has more than {images.MAX_PIXELS:,} pixels"):
        read_image(tmp_path / "vast.pgm")


def test_a_folder_of_classes_is_ready_for_fit(tmp_path):
    for name, size, colour in [
        ("b/1.png", (200, 90), "red"),
        ("a/deep/1.jpg", (20, 30), "white"),
        ("x.png", (9, 9), 0),
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, colour).save(tmp_path / name)
    found = hierarchy.io.read_classes(str(tmp_path))
    assert found.labels == ["a", "b"] and found.loose == [tmp_path / "x.png"] and found.images.shape == (2, 90, 96, 3)
    assert hierarchy.io.read_classes(tmp_path, side=64).images.shape == (2, 64, 64, 3)
    assert_allclose(found.images.mean((1, 2)), [[1, 1, 1], [1, 0, 0]], atol=1e-4)
    assert_allclose(hierarchy.io.read_classes(tmp_path, colour=False).images.mean((1, 2)), [1, 0.299], atol=1e-4)


@pytest.mark.parametrize("side", [4, 300, 1100])
@pytest.mark.parametrize("count", [0, 1, 33, 300])
def test_streams_run_in_batches_of_one_shape(count, side):
    shapes = set()

    def first_pixels(batch):
        shapes.add(batch.shape)
        return batch[:, 0, 0]

    stream = (np.broadcast_to(np.uint16(index), (side, side)) for index in range(count))
    assert list(hierarchy.io.map_images(first_pixels, stream, count)) == list(range(count))
    assert len(shapes) == min(count, 1) and all(np.prod(shape) <= max(2**20, side**2) for shape in shapes)
