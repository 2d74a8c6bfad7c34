"""From the paths that a user names to files of vectors, which a Corpus can read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from openlsh._io import hugging_face, kinds
from openlsh._io.archives import Archives
from openlsh._io.documents import Documents
from openlsh._io.paths import Finder, Input
from openlsh._io.readers.reader import Reader
from openlsh._io.readers.shard import ReadOptions
from openlsh._io.readers.vectors.arrays import NpyShard
from openlsh._io.readers.vectors.columns import Wanted
from openlsh._io.readers.vectors.files import open_shard
from openlsh._io.streams.stream import Stream
from openlsh._io.walk import Exclusions


class VectorFiles(Documents):
    """Files whose records are read for their vectors."""

    def __init__(self, inputs: Sequence[Input], request: ReadOptions, wanted: Wanted) -> None:
        super().__init__(inputs, request)
        self._wanted = wanted

    def _reader(self, **request: Any) -> Reader:
        opener = partial(open_shard, wanted=self._wanted)
        return Reader(self._inputs, replace(self._request, **request), opener)

    def lone_npy(self) -> NpyShard | None:
        """The only input, if that is a plain, local .npy file."""
        if len(self._inputs) != 1:
            return None
        source = self._inputs[0]
        is_local = source.regular and not source.url
        if not (source.name.endswith(".npy") and is_local):
            return None
        with source.open() as (raw, file):
            stream = Stream(source.name, raw, file)
            if not file or stream.compression or not stream.raw_head.startswith(b"\x93NUMPY"):
                return None
            return NpyShard(stream, self._request, self._wanted)

    def _refuse_empty_folder(self) -> None:
        """A folder of shards that have lost all their rows is an empty input."""


class _VectorFinder(Finder):
    def _choose(self, origin: str, files: list[Input]) -> list[Input]:
        files, side_files = hugging_face.set_apart(files, self._excluded)
        chosen = kinds.choose_vectors(origin, files)
        for file in chosen:
            file.found_in, file.side_files = origin, side_files
        return hugging_face.held_out_first(chosen)


def find_vector_files(
    paths: Sequence[str], exclude: object = None, *, skip_bad: bool = False
) -> list[Input]:
    """The files behind some paths, folders, globs, archives and URLs."""
    files = _VectorFinder(None, Exclusions(exclude), Archives(skip_bad=skip_bad)).find_all(paths)
    for file in files:
        file.is_document, file.holds_vectors = False, True
    return files
