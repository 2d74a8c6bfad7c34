"""Output files, which appear whole or not at all and never replace an input."""

import io
import os
import re
import select
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from openlsh._base.errors import OpenLSHError, UsageError, os_errors
from openlsh._base.threads import Pool
from openlsh._base.urls import is_http, is_url
from openlsh._io.remote import file_system, location_of, remote_errors
from openlsh._io.streams import compression
from openlsh._io.writers.write_behind import WriteBehind

if TYPE_CHECKING:
    from openlsh._io.streams.compressors import Compressor

STDOUT = "-"
_DESCRIPTORS = Path("/proc/self/fd")
_SMALL_BUFFER = 4096  # Bytes. Without a size, open() asks whether the file is a terminal.


class Output:
    """A file being written under a temporary name, or a stream. Compresses by the name's suffix."""

    closed = False  # With write() and flush(), what libraries ask of a file.

    def __init__(
        self, path: str, pool: Pool, memory: int, *, compress: bool = True, as_if: str | None = None
    ) -> None:
        """With `as_if`, the format and the compression go by that name instead.

        It compresses on the threads of `pool`, within about `memory` bytes.
        """
        self.on_write: Callable[[int], None] = lambda written: None  # Told the bytes so far.
        self.name = "stdout" if path == STDOUT else path
        self.suffix = compression.plain_suffix(as_if or path)
        self._temporary: str | None = None
        self._written, self._is_unnamed = 0, False
        self._behind: WriteBehind | None = None
        self._file: Any = sys.stdout.buffer if path == STDOUT else self._create(path)
        self.is_stream = not (self._temporary or is_url(path))  # It cannot be written anew.
        self._codec = compression.by_suffix(as_if or path) if compress else None
        self._pool, self._memory, self._has_ended = pool, memory, False
        self._compressor = self._new_compressor(whole_members=False)

    def _new_compressor(self, *, whole_members: bool) -> "Compressor | None":
        if not self._codec:
            return None
        from openlsh._io.streams.compressors import open_compressor

        return open_compressor(
            self._codec, self._write_to_file, self._pool, self._memory, whole_members=whole_members
        )

    def _create(self, name: str) -> Any:
        path = Path(name)
        with os_errors(f"write {path}", "Choose another path."):
            if re.match(r"/dev/(stdout|stderr|fd/)|/proc/self/fd/", str(path)):
                return path.open("ab")  # The shell has opened it, perhaps with >>.
            if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
                return path.open("wb")
            target = path.resolve()
            self._target, self._temporary = str(target), _hidden_beside(str(target))
            unnamed = _open_unnamed(target.parent)
            self._is_unnamed = unnamed is not None
            file = unnamed if self._is_unnamed else Path(self._temporary).open("xb")  # noqa: SIM115
            with suppress(OSError):  # A file that is replaced keeps its permissions.
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            self._behind = WriteBehind(file.fileno())
            return file

    def _errors(self) -> Any:
        return os_errors(f"write {self.name}", "Make room, or write somewhere else.")

    def write(self, data: Any) -> int:
        view = memoryview(data)
        if not view.nbytes:
            return 0
        if self._compressor:
            self._compressor.write(view.cast("B"))
        else:
            self._write_to_file(view)
        self._written += view.nbytes
        self.on_write(self._written)
        return view.nbytes

    def _write_to_file(self, data: bytes | memoryview) -> None:
        with self._errors():
            view = memoryview(data)
            # With PYTHONUNBUFFERED, stdout may take only a part, or for now nothing.
            while view.nbytes and (taken := self._file.write(view)) != view.nbytes:
                view = view.cast("B")[taken or 0 :]
                select.select([], [self._file], [])
            if self._behind:
                self._behind.follow(self._file.tell())

    def start_member(self) -> None:
        """Compress what follows as one gzip member, zstd frame or the like, until the next call.

        Call it before the first write too. Otherwise the members may end anywhere.
        """
        if not self._written:
            self._compressor = self._new_compressor(whole_members=True)
        elif self._compressor:
            self._compressor.end_member()

    def tell(self) -> int:
        return self._written

    def flush(self) -> None:
        pass

    def send(self) -> None:
        """Let the reader of a stream have what has been written."""
        if not self._temporary:
            if self._compressor:
                self._compressor.flush()
            with self._errors():
                self._file.flush()

    def end(self) -> None:
        """Have the last bytes compressed while the caller goes on. Nothing more may be written."""
        if self._compressor and not self._has_ended:
            self._has_ended = True
            self._compressor.end()

    @property
    def backlog(self) -> float:
        """What is still being compressed, as a share of the most that one output may have."""
        return self._compressor.backlog if self._compressor else 0.0

    def finish(self) -> None:
        """Write out everything, without making the file visible yet."""
        self.end()
        if self._compressor:
            self._compressor.flush()
            self._compressor = None
        if self._file is sys.stdout.buffer or not self._file.closed:
            with self._errors():
                self._close()

    def _close(self) -> None:
        if self._file is sys.stdout.buffer:
            self._file.flush()
            return
        if self._is_unnamed and self._temporary:
            self._file.flush()
            _link(self._file, Path(self._temporary))
        self._file.close()

    def publish(self) -> None:
        """Give the finished file its real name."""
        if self._temporary:
            with self._errors():
                os.replace(self._temporary, self._target)  # noqa: PTH105
            self._temporary = None

    def discard(self) -> None:
        """Remove the file, unless it has been published."""
        if self._temporary:
            Path(self._temporary).unlink(missing_ok=True)
            with suppress(OSError, ValueError):
                self._file.close()


class _SmallOutput(Output):
    """A small local file that replaces none. It is gathered in memory, to save system calls.

    Nothing is on disk before finish(), so an interrupt cannot leave a file that nobody knows of.
    """

    def __init__(
        self, path: str, real_path: str, pool: Pool, memory: int, *, compress: bool
    ) -> None:
        self._target = real_path
        super().__init__(path, pool, memory, compress=compress)

    def _create(self, name: str) -> Any:
        self._temporary = _hidden_beside(self._target)
        return io.BytesIO()

    def _write_to_file(self, data: bytes | memoryview) -> None:
        self._file.write(data)

    def _close(self) -> None:
        assert self._temporary
        with open(self._temporary, "xb", buffering=_SMALL_BUFFER) as file:  # noqa: PTH123
            file.write(self._file.getvalue())
        self._file.close()


class _RemoteOutput(Output):
    """An output at a URL."""

    def _create(self, name: str) -> Any:
        from openlsh._io.writers.uploads import start_upload

        self._is_published = False
        return start_upload(name)

    def send(self) -> None:
        pass

    def publish(self) -> None:
        self._file.publish()
        self._is_published = True

    def discard(self) -> None:
        if not self._is_published:
            self._file.discard()


def _hidden_beside(target: str) -> str:
    """A temporary name in the folder of an absolute path."""
    folder, _, name = target.rpartition("/")
    return f"{folder}/.{name[:50]}.{os.urandom(4).hex()}.part"


def _open_unnamed(folder: Path) -> Any:
    """A file that vanishes if the process is killed; or None, if the system has no such files."""
    with suppress(AttributeError, OSError):
        if _DESCRIPTORS.is_dir():
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    return None


def _link(file: Any, path: Path) -> None:
    """Give an unnamed file a name."""
    descriptors = os.open(_DESCRIPTORS, os.O_RDONLY)
    try:
        os.link(str(file.fileno()), path, src_dir_fd=descriptors)
    except OSError:  # A file system without links.
        file.seek(0)
        with path.open("xb") as copy:
            os.fchmod(copy.fileno(), stat.S_IMODE(os.fstat(file.fileno()).st_mode))
            copy.writelines(iter(lambda: file.read(1 << 20), b""))
    finally:
        os.close(descriptors)


class Outputs:
    """A command's outputs. They appear together, and only if the block ends without an error."""

    def __init__(self, inputs: Iterable[Any], pool: Pool | None = None, memory: int = 0) -> None:
        """Each of `inputs` has its ``os.stat_result`` in ``status``, or else a ``url``.

        With a `pool`, each output is compressed on its threads, within about `memory` bytes.
        """
        self._pool, self.memory = pool or Pool(1), memory
        self._inputs = {
            location_of(url) if (url := getattr(source, "url", None)) else _identity(source.status)
            for source in inputs
        } - {None}
        self._buckets: set[str] = set()  # Those that have been checked.
        self._outputs: dict[str, Output] = {}
        self._new_folders: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        try:
            if error is None:
                for output in self._outputs.values():
                    output.finish()
                for output in self._outputs.values():
                    output.publish()
        finally:
            for output in self._outputs.values():
                output.discard()
            for folder in reversed(self._new_folders if error else []):
                with suppress(OSError):
                    folder.rmdir()

    def open(self, path: str, *, compress: bool = True, as_if: str | None = None) -> Output:
        self.check(path)
        if path.endswith(os.sep):
            raise UsageError(f"{path} is a folder, but this output is one file. Name the file.")
        key = path if path == STDOUT or is_url(path) else os.path.realpath(path)
        self._refuse_twice(key)
        kind = _RemoteOutput if is_url(path) else Output
        self._outputs[key] = kind(path, self._pool, self.memory, compress=compress, as_if=as_if)
        return self._outputs[key]

    def open_small(self, path: str, real_path: str, *, compress: bool) -> Output:
        """As open(), for a small local file where there is none yet."""
        self._refuse_twice(real_path)
        output = _SmallOutput(path, real_path, self._pool, self.memory, compress=compress)
        self._outputs[real_path] = output
        return output

    def _refuse_twice(self, key: str) -> None:
        if key in self._outputs:
            name = self._outputs[key].name
            raise UsageError(f"Two outputs would both go to {name}. Give each its own file.")

    def check(self, path: str) -> None:
        """Refuse a path that is one of the inputs, under any name."""
        identity: object
        if is_url(path):
            self._check_bucket(path)
            identity = location_of(path)
        else:
            try:
                status = os.fstat(sys.stdout.fileno()) if path == STDOUT else os.stat(path)  # noqa: PTH116
            except (OSError, ValueError):
                return
            identity = _identity(status)
        if identity in self._inputs:
            name = "stdout" if path == STDOUT else path
            raise UsageError(f"{name} is an input, and would be lost. Write to another file.")

    def _check_bucket(self, url: str) -> None:
        from openlsh._io.writers.uploads import check_writable

        if (bucket := "/".join(url.split("/")[:3])) not in self._buckets:
            check_writable(url)
            self._buckets.add(bucket)

    def __contains__(self, path: str | Path) -> bool:
        return path in self._outputs or os.path.realpath(path) in self._outputs

    def make_folder(self, folder: Path) -> None:
        """Make a folder and its parents, which are removed again if the command fails."""
        if not folder.is_dir():
            self.make_folder(folder.parent)
            with os_errors(f"make the folder {folder}", "Choose another path."):
                folder.mkdir()
            self._new_folders.append(folder)


def _identity(status: os.stat_result) -> tuple[int, int] | None:
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


class OutputFolder:
    """A folder of outputs, on this machine or at a URL. It is made if need be."""

    def __init__(self, path: str, outputs: Outputs) -> None:
        self.name, self._outputs = path.rstrip("/") or "/", outputs
        self._is_remote = is_url(path)
        # A folder that does not exist yet can hold no input, and no file of an earlier run.
        self._is_new = not (self._is_remote or os.path.isdir(os.path.realpath(path)))  # noqa: PTH112
        self._subfolders: dict[str, tuple[str, str]] = {}  # Each one's absolute and real path.
        if not self._is_remote:
            outputs.make_folder(Path(path))

    @staticmethod
    def is_named_by(path: str) -> bool:
        """Whether an output's path means a folder: it ends with a slash, or is a folder already."""
        if path.endswith(os.sep):
            return True
        if is_url(path):
            with remote_errors("write", path):
                return not is_http(path) and bool(file_system(path).isdir(path))
        return path != STDOUT and Path(path).is_dir()

    def check(self, relative: str | Path) -> None:
        """Refuse a file that would replace an input."""
        if not self._is_new:
            self._outputs.check(f"{self.name}/{relative}")

    def open(
        self, relative: str | Path, *, compress: bool = True, is_small: bool = False
    ) -> Output:
        """Start a file in it. One that `is_small` may be held in memory until it is finished."""
        if self._is_remote:
            return self._outputs.open(f"{self.name}/{relative}", compress=compress)
        below, _, name = str(relative).rpartition("/")
        if below not in self._subfolders:
            self._outputs.make_folder(folder := Path(self.name, below))
            self._subfolders[below] = str(folder.absolute()), str(folder.resolve())
        path, real_path = (f"{each.rstrip('/')}/{name}" for each in self._subfolders[below])
        if is_small and (self._is_new or not os.path.lexists(path)):
            return self._outputs.open_small(path, real_path, compress=compress)
        return self._outputs.open(path, compress=compress)

    def other_files(self) -> list[str]:
        """The files in it that are not among the outputs."""
        if self._is_new:
            return []
        if self._is_remote:
            files = []
            with suppress(OpenLSHError), remote_errors("list", self.name):  # Only for a warning.
                scheme = self.name.partition(":")[0]
                files = [f"{scheme}://{key}" for key in file_system(self.name).find(self.name)]
        else:
            files = [str(file) for file in Path(self.name).rglob("*") if file.is_file()]
        return sorted(file for file in files if file not in self._outputs)
