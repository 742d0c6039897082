"""Files whose stored numbers are not the levels that a screen shows."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from hierarchy._common import images
from hierarchy.io import conform, read_image
from tests.hierarchy.io.test_image_files import COLOUR, GREY

ALPHA = np.linspace(0, 1, 80)[None] * np.ones((60, 1))
LINEAR_RGB = imagecodecs.cms_profile(
    "rgb", whitepoint=(0.3127, 0.329, 1), primaries=(0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1), gamma=1.0
)
LINEAR_GREY = imagecodecs.cms_profile("gray", whitepoint=(0.3127, 0.329, 1), gamma=1.0)


def read(content):
    pixels = read_image(io.BytesIO(content), "file")
    return pixels / 255 if pixels.dtype == np.uint8 else pixels


def saved(pixels, kind, **options):
    (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def tiff(values, **options):
    tifffile.imwrite(out := io.BytesIO(), values, **options)
    return out.getvalue()


def levels(shown, dtype, bits=None):
    info = np.iinfo(dtype)
    return np.round(info.min + shown * (2 ** (bits or info.bits) - 1)).astype(dtype)


def encoded_for_a_screen(light):
    """The sRGB curve of IEC 61966-2-1."""
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


@pytest.mark.parametrize("shown", [GREY / 255, COLOUR / 255], ids=["grey", "colour"])
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int16", "uint32", "int32", "float16", "float32", "float64"])
@pytest.mark.parametrize("options", [{}, {"byteorder": ">", "compression": "lzw"}, {"bigtiff": True, "tile": (16, 16)}])
def test_tiff_of_every_sample_type(shown, dtype, options):
    values = shown.astype(dtype) if dtype.startswith("f") else levels(shown, dtype)
    photometric = "rgb" if shown.ndim == 3 else "minisblack"
    assert_allclose(read(tiff(values, photometric=photometric, **options)), shown, atol=3e-4)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16"])
def test_tiff_in_which_white_is_zero(dtype):
    assert_allclose(read(tiff(levels(1 - GREY / 255, dtype), photometric="miniswhite")), GREY / 255, atol=1e-4)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_packed_tiff(bits):
    stream = np.unpackbits(levels(GREY / 255, "uint16", bits).astype(">u2").view("uint8")).reshape(-1, 16)
    strip = np.packbits(stream[:, -bits:]).tobytes()
    tags = {256: 80, 257: 60, 258: bits, 259: 1, 262: 1, 273: 8, 277: 1, 278: 60, 279: len(strip)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    content = b"II*\0" + struct.pack("<I", 8 + len(strip)) + strip + struct.pack("<H", len(tags)) + entries + bytes(4)
    assert_allclose(read(content), GREY / 255, atol=2.0**-bits)


def test_tiff_with_separate_planes_alpha_and_later_pages():
    layers, over_black = levels(np.dstack([COLOUR / 255, ALPHA]), "uint16"), COLOUR / 255 * ALPHA[..., None]
    apart = tiff(np.moveaxis(layers, -1, 0), photometric="rgb", planarconfig="separate", extrasamples=["unassalpha"])
    applied = tiff(levels(np.dstack([over_black, ALPHA]), "uint16"), photometric="rgb", extrasamples=["assocalpha"])
    for content in (apart, applied):
        assert_allclose(read(content), over_black, atol=1e-4)
    assert_allclose(read(tiff(levels(np.stack([GREY, 0 * GREY]) / 255, "uint16"))), GREY / 255, atol=1e-6)


def test_floats_may_stray_a_little():
    values = np.linspace(-0.001, 1.001, 12, dtype="float32").reshape(2, 6)
    assert_array_equal(read(tiff(values)), values.clip(0, 1))
    for bad, message in ((255 * values, "run from -0.255 to 255.255"), (np.nan * values, "nan")):
        with pytest.raises(ValueError, match=message):
            read(tiff(bad))


def png(bits, rows, width, *chunks):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    header = b"IHDR", struct.pack(">IIBBBBB", width, len(rows), bits, 0, 0, 0, 0)
    pixels = b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in (header, *chunks, pixels, (b"IEND", b"")))


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16])
def test_a_transparent_grey_level_is_black(bits):
    white = 2**bits - 1
    values = np.array([white, white // 3, 0, white] * 2)
    row = np.packbits(np.unpackbits(values.astype(">u2").view("uint8")).reshape(-1, 16)[:, -bits:]).tobytes()
    content = png(bits, [row], 8, (b"tRNS", struct.pack(">H", white)))
    assert_allclose(read(content)[0], np.where(values == white, 0, values / white), atol=1e-6)


@pytest.mark.parametrize("layers", [2, 3, 4])
def test_png_keeps_16_bits_in_every_layer(layers):
    values = np.random.default_rng(0).integers(300, 700, (5, 6, layers), "uint16")
    shown = values / 65535 if layers == 3 else (values[..., :-1] / 65535 * values[..., -1:] / 65535).squeeze()
    assert_allclose(read(imagecodecs.png_encode(values)), shown, rtol=1e-5)


@pytest.mark.parametrize(("pixels", "profile"), [(GREY, LINEAR_GREY), (COLOUR, LINEAR_RGB)], ids=["grey", "colour"])
def test_colour_profiles(pixels, profile):
    shown, gamma = encoded_for_a_screen(pixels / 255), PngImagePlugin.PngInfo()
    gamma.add(b"gAMA", struct.pack(">I", 100_000))
    for content in (
        *(saved(pixels, kind, icc_profile=profile) for kind in ("PNG", "TIFF")),
        tiff(levels(pixels / 255, "uint16"), iccprofile=profile),
        saved(pixels, "PNG", pnginfo=gamma),
    ):
        assert_allclose(read(content), shown, atol=0.005)
    assert np.abs(read(saved(pixels, "JPEG", icc_profile=profile, quality=100, subsampling=0)) - shown).mean() < 0.005


@pytest.mark.parametrize("kind", ["srgb", "damaged", "of grey"])
def test_profiles_that_change_nothing(kind):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = {"srgb": srgb, "damaged": srgb[:99], "of grey": LINEAR_GREY}[kind]
    assert_array_equal(read(saved(COLOUR, "PNG", icc_profile=profile)), COLOUR / 255)


@pytest.mark.parametrize("code", range(1, 9))
def test_every_orientation(code):
    exif = Image.Exif()
    exif[0x0112] = code
    shown = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(saved(GREY, "PNG", exif=exif))))) / 255
    deep = tiff(levels(GREY / 255, "uint16"), extratags=[(0x0112, "H", 1, code)])
    for content in (saved(GREY, "PNG", exif=exif), saved(GREY, "TIFF", exif=exif), deep):
        assert_allclose(read(content), shown, atol=1e-6)


@pytest.mark.parametrize("resolution", [b"72\0\0", b"7\0\0\0", b"\0\0\0\0"])
def test_a_resolution_that_is_text(resolution):
    entries = [
        (0x0112, 3, 1, b"\6\0\0\0"),
        (0x011A, 2, resolution.index(0) + 1, resolution),
        (0x0128, 3, 1, b"\2\0\0\0"),
    ]
    exif = b"Exif\0\0II*\0\x08\0\0\0\3\0" + b"".join(struct.pack("<HHI4s", *entry) for entry in entries) + bytes(4)
    assert_allclose(read(saved(np.rot90(GREY), "JPEG", exif=exif, quality=100)), GREY / 255, atol=0.02)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("block", [b"nonsense", b"II*\0\xff\xff\xff\x7f", b"MM\0*\0\0\0\x08\xff\xff\1", b"II"])
def test_an_unreadable_exif_block_is_ignored(kind, block):
    content = saved(COLOUR, kind, exif=b"Exif\0\0" + block, lossless=True)
    assert_array_equal(read(content), read(saved(COLOUR, kind, lossless=True)))


def test_bands_give_what_the_whole_image_does(monkeypatch):
    palette = Image.fromarray(COLOUR).quantize()
    files = [saved(np.dstack([COLOUR, levels(ALPHA, "uint8")]), "PNG"), saved(palette, "PNG", transparency=3)]
    files += [tiff(levels(COLOUR / 255, "uint16"))]

    def results():
        found = [read_image(io.BytesIO(content)) for content in files]
        return found + [conform(x, size, colour) for x in found for size in (None, (9, 7)) for colour in (False, True)]

    whole = results()
    monkeypatch.setattr(images, "_PIXELS_PER_BAND", 7 * 80)
    for ours, right in zip(results(), whole, strict=True):
        assert_array_equal(ours, right)
    assert_allclose(whole[0], COLOUR * ALPHA[..., None], atol=1)
