"""From a file's own colours to those of a screen: sRGB, over black."""

import functools
import io

import imagecodecs
import numpy as np
from PIL import Image, ImageCms

_SCREEN_GAMMA = 1 / 2.2
_SPACES = {"L": "GRAY", "RGB": "RGB", "CMYK": "CMYK"}


@functools.lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if it would change nothing. As in a browser, a profile that is damaged or of another kind does not count."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if source.profile.xcolor_space.strip() != _SPACES[mode]:
            return None
        # For grey, the colour engine's shortcut is off by several levels in the shadows of a linear profile.
        flags = ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    except (OSError, ImageCms.PyCMSError):
        return None
    probe = Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)).convert(mode)
    changes = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(changes).max() > 1 else None


def shown_in_8_bits(picture: Image.Image, profile: bytes | None) -> np.ndarray:
    """(H, W) or (H, W, 3) uint8, of a picture in any of Pillow's 8-bit modes."""
    shown = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    alpha = None
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        alpha = picture.getchannel("A")
    mode = "CMYK" if picture.mode == "CMYK" else shown
    picture = picture if picture.mode == mode else picture.convert(mode)
    if profile and (transform := _to_srgb(profile, mode)):
        picture = transform.apply(picture)
    picture = picture if picture.mode == shown else picture.convert(shown)
    # Over black, the ground of the papers' objects. Whatever colour lies under a clear pixel is gone.
    return np.asarray(picture if alpha is None else Image.composite(picture, Image.new(shown, picture.size), alpha))


def shown_in_floats(layers: np.ndarray, alpha: np.ndarray | None, profile: bytes | None) -> np.ndarray:
    """The same for float32 (H, W, 1) or (H, W, 3) in [0, 1], which Pillow's colour engine cannot take."""
    mode = "L" if layers.shape[2] == 1 else "RGB"
    if profile and _to_srgb(profile, mode):
        source = np.ascontiguousarray(layers[..., 0] if mode == "L" else layers)
        screen, space = imagecodecs.cms_profile("srgb"), _SPACES[mode].lower()
        layers = imagecodecs.cms_transform(source, profile, screen, colorspace=space, outcolorspace="rgb")
        layers = layers[..., : 1 if mode == "L" else 3].clip(0, 1)
    layers = layers if alpha is None else layers * alpha[..., None]
    return layers[..., 0] if mode == "L" else layers


def profile_of(picture: Image.Image) -> bytes | None:
    """The file's own, or one for the gamma that a PNG states in its place."""
    gamma = picture.info.get("gamma")
    if picture.info.get("icc_profile") or "srgb" in picture.info or not gamma or abs(gamma / _SCREEN_GAMMA - 1) < 0.05:
        return picture.info.get("icc_profile")
    return _profile_for(gamma, picture.mode.startswith(("1", "L", "I")))


@functools.lru_cache(16)
def _profile_for(gamma: float, is_grey: bool) -> bytes:
    white, primaries = (0.3127, 0.329, 1), (0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1)  # those of sRGB
    colours = {} if is_grey else {"primaries": primaries}
    return imagecodecs.cms_profile("gray" if is_grey else "rgb", whitepoint=white, gamma=1 / gamma, **colours)
