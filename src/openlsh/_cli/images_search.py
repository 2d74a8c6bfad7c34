"""The commands ``images add|search|remove``. Their work is in ``images_search_run``."""

import os
import warnings
from types import ModuleType
from typing import Any

from click import argument, command, option

from openlsh._cli import options as shared

_index = argument("index", metavar="INDEX")
moved_model = option(
    "--model",
    metavar="PATH",
    help="Where the image index's model is now, if it has moved or cannot be downloaded.",
)


@command()
@_index
@argument("paths", nargs=-1, required=True, metavar="DIR...")
@option(
    "--tiles",
    is_flag=True,
    default=None,
    help="Also index 13 parts of each image. That finds more of the small patches, and is slower.",
)
@option(
    "--bits",
    type=int,
    metavar="N",
    help="The length of a code: a multiple of 64, up to 4096.  [default: 1024]",
)
@option(
    "--model",
    metavar="PATH",
    help="Your own ONNX file, or a folder with DINOv2-small's model.safetensors. By default "
    "facebook/dinov2-small is downloaded, once (88 MB).",
)
@option("--seed", type=int, metavar="N", help="Chooses the projection to bits.  [default: 0]")
@shared.running
def add(**options: Any) -> None:
    """Put new and changed images in an index, for searching.

    INDEX is a folder, which is made if need be and remembers its settings. A DIR is a folder, with
    all below it; or a file or a glob.

    \b
    Example:  openlsh images add photos.index ~/Pictures --tiles
    """
    _work().add(**options)


@command()
@_index
@argument("image")
@option(
    "-k", type=int, metavar="K", help="The most results. By default 10, or all within --radius."
)
@option("--radius", type=int, metavar="R", help="The most bits that may differ.")
@shared.full_recall
@moved_model
@shared.table_output
@shared.quiet
def search(**options: Any) -> None:
    """List the images most like a picture or a patch: id,distance.

    IMAGE is a file, or - for standard input.

    \b
    Example:  openlsh images search photos.index patch.jpg -k 5
    """
    _work().search(**options)


@command()
@_index
@argument("paths", nargs=-1, required=True, metavar="PATH...")
@option("--missing", is_flag=True, help="Only those of them whose files are gone.")
@shared.quiet
def remove(**options: Any) -> None:
    """Take images out of an index. No file is touched.

    A PATH is an image, or a folder with all below it. It need not exist any more.

    \b
    Example:  openlsh images remove photos.index ~/Pictures --missing
    """
    _work().remove(**options)


def prepare() -> None:
    """For every command on images, before it loads NumPy."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle ones would spin for a while.
    warnings.filterwarnings("ignore", module=r"PIL\.")  # Remarks on metadata, which name no file.


def _work() -> ModuleType:
    prepare()
    from openlsh._cli import images_search_run

    return images_search_run
