"""Reads images and folders of them, as the commands do. `import hierarchy` does not load this."""

from hierarchy._common.streams import map_images
from hierarchy.io._conform import conform, stack_images
from hierarchy.io._folders import (
    DRAWN_SUFFIX,
    LabelledFiles,
    LabelledImages,
    find_classes,
    find_images,
    is_image_name,
    read_classes,
    read_images,
)
from hierarchy.io._images import read_image

__all__ = [
    "DRAWN_SUFFIX",
    "LabelledFiles",
    "LabelledImages",
    "conform",
    "find_classes",
    "find_images",
    "is_image_name",
    "map_images",
    "read_classes",
    "read_image",
    "read_images",
    "stack_images",
]
