"""The files of an image job: those of its input, and those of the reference, which never move."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from openlsh._base.errors import UsageError
from openlsh._base.paths import absolute
from openlsh._io.images.data_sets import without_caches
from openlsh._io.images.paths import ImageFile, find_images, shown
from openlsh._io.inputs import Input
from openlsh._io.walk import Exclusions


class Sides(NamedTuple):
    """What the paths led to. An archive or a table is still one file."""

    inputs: list[ImageFile]
    references: list[ImageFile]
    input_folders: list[Path]  # Those that the user named, as absolute paths.
    reference_folders: list[Path]
    excluded: Exclusions
    excluded_from_reference: Exclusions
    side_files: list[Input]  # Those that describe the input's Hugging Face data sets.

    @property
    def files(self) -> list[ImageFile]:
        return [*self.inputs, *self.references]

    def root(self, *, of_loose: bool) -> Path:
        """The deepest folder that holds the input, or its loose files. Another can mirror it."""
        files = (file for file in self.inputs if file.is_loose or not of_loose)
        folders = {*self.input_folders, *(absolute(file.path).parent for file in files)}
        return Path(os.path.commonpath(folders or ["/"]))


def find_sides(
    paths: list[str], against: list[str], excluded: Exclusions, outside: Path | None
) -> Sides:
    """Find the files, but none in the folder `outside`. What both sides name is the reference's."""
    from_reference = excluded.for_reference(against)
    inputs, side_files = _find(paths, excluded, outside)
    references = _find(against, from_reference, outside)[0] if against else []
    if against:
        inputs, references = _divide(inputs, references, _folders(against))
        if not inputs:
            raise UsageError(
                f"All of {shown(paths)} is in `against`, so nothing is left to compare with it. "
                "Name as the reference only the folders that are to stay as they are."
            )
    references = [replace(file, is_reference=True) for file in references]
    folders = _folders(paths), _folders(against)
    return Sides(inputs, references, *folders, excluded, from_reference, side_files)


def _find(
    paths: list[str], excluded: Exclusions, outside: Path | None
) -> tuple[list[ImageFile], list[Input]]:
    files = find_images(paths, excluded, outside=outside, with_videos_and_raw=True)
    return without_caches(files, paths, excluded)


def _folders(paths: list[str]) -> list[Path]:
    return [absolute(path) for path in paths if os.path.isdir(path)]  # noqa: PTH112


def _divide(
    inputs: Sequence[ImageFile], references: Sequence[ImageFile], folders: Sequence[Path]
) -> tuple[list[ImageFile], list[ImageFile]]:
    """The input without the files that lie in the reference; and the reference with all of those.

    A link elsewhere to a file of the reference stays in the input: in a training set, it is a leak.
    """
    real_folder = cache(Path.resolve)
    protected = {real_folder(folder) for folder in folders}

    def entry(file: ImageFile) -> object:
        """What is equal for two spellings of a name, but not for two links to a file."""
        return file.identity if file.remote else (real_folder(file.path.parent), file.path.name)

    @cache
    def is_protected(folder: Path) -> bool:
        return not protected.isdisjoint([real_folder(folder), *real_folder(folder).parents])

    entries = set(map(entry, references))
    identities = {file.identity for file in references}
    own, others = [], list(references)
    for file in inputs:
        if entry(file) in entries:
            continue
        if file.remote or not is_protected(file.path.parent):
            own.append(file)
        elif file.identity not in identities:  # The reference's own walk passed over it.
            others.append(file)
    return own, others
