"""An open index: its snapshots, and the change that leads from one to the next."""

import threading
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
import pyarrow as pa

from openlsh._base.arrays import Array, Int64s
from openlsh._base.blas import single_threaded
from openlsh._base.errors import DataError, UsageError
from openlsh._base.spans import to_arrow
from openlsh._base.threads import Pool
from openlsh._io.readers.vectors import values
from openlsh._jobs.vectors.index.basis import Basis
from openlsh._jobs.vectors.index.folder import Folder, Json, MappedFile
from openlsh._jobs.vectors.index.segments import Segment, joined_ids, require, save_segments

SCHEME = "substrings-1"


class Snapshot:
    """An index as one manifest describes it.

    It shares the files that it has in common with an `earlier` one, and what is verified of them.
    """

    def __init__(
        self, folder: Folder, manifest: Json, file: MappedFile, earlier: "Snapshot | None"
    ) -> None:
        if manifest["scheme"] != SCHEME:
            raise ValueError("its settings are not known")
        self.manifest, self.manifest_file = manifest, file
        self.metric: str | None = manifest["metric"]
        self.dimensions: int | None = manifest["dimensions"]
        self._check_settings()
        self.basis: Basis | None = None
        if earlier and earlier.basis and earlier.basis.entry == manifest["basis"]:
            self.basis = earlier.basis
        elif manifest["basis"]:
            self.basis = Basis.load(
                folder, manifest["basis"], manifest["metric"], manifest["dimensions"]
            )
        known = {old.entry["file"]: old for old in earlier.segments} if earlier else {}
        self.segments: list[Segment] = []
        for entry in manifest["segments"]:
            old = known.get(entry["file"])
            segment = (old and old.reloaded(folder, entry)) or Segment.load(folder, entry)
            assert self.basis is not None
            segment.check(self.basis.bits, self.dimensions if self.metric == "cosine" else None)
            self.segments.append(segment)
        # A position counts through the rows of all the segments. Each segment starts at its offset.
        self.offsets = np.cumsum([0, *(len(segment.ids) for segment in self.segments)])[:-1]

    def _check_settings(self) -> None:
        """Require what the search takes for granted. Format 1 has no checksum to vouch for it."""
        manifest, dimensions = self.manifest, self.dimensions
        require(self.metric in (None, *values.METRICS) and type(manifest["text_ids"]) is bool)
        require(isinstance(manifest["owner"], dict | None))
        require(type(manifest["next_id"]) is int and manifest["next_id"] >= 0)
        if manifest["basis"]:
            require(type(dimensions) is int and dimensions > 0 and self.metric is not None)
        else:
            require(dimensions is None and not manifest["segments"])

    def __len__(self) -> int:
        return sum(segment.count for segment in self.segments)

    def ids(self) -> Any:
        """The ids of all the live rows, in order, as an Arrow array."""
        return self._typed(joined_ids([segment.live_ids() for segment in self.segments]))

    def ids_at(self, positions: Int64s) -> Any:
        """The ids of the rows at these positions, as an Arrow array."""
        if len(self.segments) == 1:
            return self._typed(self.segments[0].ids_at(positions))
        numbers = self.offsets.searchsorted(positions, "right") - 1
        parts = [
            segment.ids_at(positions[numbers == number] - self.offsets[number])
            for number, segment in enumerate(self.segments)
        ]
        ids = joined_ids(parts)
        if len(parts) > 1:  # They are grouped by segment. Put them in the order of `positions`.
            ids = ids.take(to_arrow(np.argsort(np.argsort(numbers, kind="stable"))))
        return self._typed(ids)

    def _typed(self, ids: Any) -> Any:
        """Once any id has been a string, all come back as strings."""
        return ids.cast(pa.large_string()) if self.manifest["text_ids"] else ids


class SavedIndex:
    """The base of the indexes of vectors and of images: a folder that is open to read and change.

    `metric` is the one that the caller asks for, if any. An index of images is an index of codes
    that keeps further settings as its `owner`.
    """

    def __init__(
        self, folder: Folder, metric: str | None, *, create: bool, owner: Json | None = None
    ) -> None:
        self._folder, self._wanted_metric, self._lock = folder, metric, threading.Lock()
        name = folder.name
        if not folder.exists():
            if not create:
                raise DataError(f"There is no index at {name}. Check the path, or add to it first.")
            settings = {"scheme": SCHEME, "metric": metric, "dimensions": None, "owner": owner}
            contents: Json = {"next_id": 0, "text_ids": False, "basis": None, "segments": []}
            folder.create(settings | contents)
        snapshot = _load(folder, None)
        kind = "vectors" if snapshot.manifest["owner"] is None else "images"
        if kind != ("vectors" if owner is None else "images"):
            raise UsageError(f"{name} is an index of {kind}. Open it with openlsh {kind}.")
        self._metric(snapshot)
        self._snapshot: Snapshot | None = snapshot

    def close(self) -> None:
        """Release the index's files. Nothing is lost without it."""
        with self._lock:
            self._snapshot = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise UsageError("An Index cannot be pickled. Open it by its path in each process.")

    def _latest(self) -> Snapshot:
        """The newest snapshot, also if another process has written it."""
        with self._lock:
            if self._snapshot is None:
                raise UsageError("This Index has been closed. Open it again.")
            if not self._folder.is_current(self._snapshot.manifest_file):
                self._snapshot = _load(self._folder, self._snapshot)
            return self._snapshot

    def _has_row(self, id: object) -> bool:
        try:
            ids = values.as_ids([id])
        except DataError:
            return False
        return any(segment.has(ids).any() for segment in self._latest().segments)

    def _metric(self, snapshot: Snapshot) -> str | None:
        """The stored metric, or else the one asked for. It is an error if they differ."""
        if snapshot.metric and self._wanted_metric not in (None, snapshot.metric):
            raise UsageError(
                f"The index {self._folder.name} has the `metric` {snapshot.metric}, but you passed "
                f"{self._wanted_metric}. Leave it out, or use another index."
            )
        return snapshot.metric or self._wanted_metric

    def _checked_rows(self, snapshot: Snapshot, given: Any) -> tuple[str, Array]:
        """The metric, and a user's rows as uint8 [rows, bytes] or float32 [rows, dimensions]."""
        array = values.as_array(given)
        metric = self._metric(snapshot) or values.guess_metric(array)
        if metric == "hamming":
            # A flat list of small numbers is one code, unless the codes are single words.
            if array.ndim == 1 and len(array) and (snapshot.dimensions or 64) != 64:
                array = array[None]
            rows = values.as_codes(array, single=True)
            size, unit = 8 * rows.shape[1], "bits"
        else:
            rows = values.as_vectors(array, single=True).astype(np.float32, copy=False)
            size, unit = rows.shape[1], "dimensions"
        if len(rows) and snapshot.dimensions not in (None, size):
            raise DataError(
                f"The index {self._folder.name} holds rows of {snapshot.dimensions:,} {unit}, but "
                f"these have {size:,}. Make them as the stored ones were made, or use another "
                "index."
            )
        return metric, rows

    def _change(
        self, *, add: Any = None, ids: Any = None, remove: Any = (), workers: int | None = None
    ) -> tuple[Any, int]:
        """Remove ids and add rows in one commit. Gives the added ids, and how many were removed.

        The stages are: check, remove, give ids, sketch, write the segments, and commit.
        """
        rows = values.as_array(() if add is None else add)
        ids, remove = None if ids is None else values.as_ids(ids), values.as_ids(remove)
        self._latest()  # A closed index takes no lock.
        folder = self._folder
        with folder.locked(), Pool(workers) as pool:
            old = self._latest()
            manifest, basis = dict(old.manifest), old.basis
            if len(rows):
                metric, rows = self._checked_rows(old, rows)
            if ids is not None:
                values.check_ids(ids, len(rows))

            segments = [segment.without(remove) for segment in old.segments]
            removed = len(old) - sum(segment.count for segment in segments)
            if len(rows):
                if ids is not None:  # A row replaces any with its id.
                    segments = [segment.without(ids) for segment in segments]
                ids = _give_ids(manifest, ids, len(rows))
                if basis is None:
                    basis = Basis.write(folder, metric, rows.shape[1])
                    dimensions = basis.array.shape[-1]
                    manifest.update(metric=metric, dimensions=dimensions, basis=basis.entry)
                with single_threaded() if metric == "cosine" else nullcontext():
                    codes = basis.sketch(rows, pool, again=True)
                segments.append(Segment.unwritten(ids, codes, rows if metric == "cosine" else None))
            if basis and (len(rows) or removed):
                manifest["segments"] = save_segments(folder, segments, basis.bits, pool)
                folder.commit(manifest)
        return ids if len(rows) else values.as_ids(()), removed


def _load(folder: Folder, earlier: Snapshot | None) -> Snapshot:
    """The snapshot that the folder holds now. Any fault in its files is reported as damage."""
    while True:
        manifest, file = folder.read()
        try:
            return Snapshot(folder, manifest, file, earlier)
        except FileNotFoundError as error:
            if folder.is_current(file):  # Or a writer has just merged the file away: try again.
                raise folder.damaged(f"{error.filename} is missing") from error
        except OSError as error:
            raise DataError(f"Cannot open the index {folder.name}: {error}.") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise folder.damaged(str(error)) from error


def _give_ids(manifest: Json, ids: Any, count: int) -> Any:
    """The user's ids, or else the next `count` numbers. The manifest's counter moves past them."""
    first = manifest["next_id"]
    if ids is None:
        if first + count >= 2**63:
            raise DataError("The index's counter is at the end of its range. Give ids.")
        manifest["next_id"] = first + count
        return to_arrow(np.arange(first, first + count))
    manifest["next_id"] = max(first, _largest_number(ids) + 1)
    manifest["text_ids"] |= ids.type != pa.int64()
    return ids


def _largest_number(ids: Any) -> int:
    """The largest of these ids that the counter could make, also as a string; or else -1."""
    import pyarrow.compute as pc

    if ids.type != pa.int64():
        ids = ids.filter(pc.match_substring_regex(ids, r"^(0|[1-9][0-9]{0,18})$")).cast(pa.uint64())
        ids = ids.filter(pc.less(ids, pa.scalar(2**63, pa.uint64())))
    return int(pc.max(ids).as_py()) if len(ids) else -1
