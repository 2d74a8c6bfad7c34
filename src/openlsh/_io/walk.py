"""The one walker of folders, for documents, images and Spark. Each adds its own rules."""

import glob
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from openlsh._base.errors import UsageError, warn


class Entry(NamedTuple):
    """A file or a folder that a walk has come to."""

    folder: str
    name: str
    path: str  # It starts with the walk's folder, spelt as it was given.
    is_folder: bool
    info: dict[str, Any]  # All that the file system says of it.


class Exclusions:
    """The globs of the option `exclude`: None, one, or several.

    A glob is compared with the end of a path, so ``*.md`` and ``old/*.csv`` match at any depth.
    ``*`` stays within one name, and ``**`` stands for any number of folders.
    """

    def __init__(self, globs: object = None) -> None:
        given = [] if globs is None else globs
        many = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        self.globs: list[str] = []
        for each in many:
            if not isinstance(each, str | os.PathLike) or not os.fsdecode(each).strip("/"):
                raise UsageError(f"`exclude` takes globs such as '*.md', not {each!r:.60}.")
            self.globs.append(os.fsdecode(each))
        self._patterns = [["**", *_names_in(each)] for each in self.globs]

    def matches(self, path: str) -> bool:
        """Whether a glob matches this very file or folder. For a walk's `skip`."""
        if not self._patterns:
            return False
        spellings = [_names_in(path)]
        if any(each.startswith("/") for each in self.globs):
            spellings.append(_names_in(os.path.abspath(path)))  # noqa: PTH100
        return any(matches_glob(names, each) for names in spellings for each in self._patterns)

    def covers(self, path: str, top: str = "") -> bool:
        """Whether a glob matches `path`, or a folder between `top` and it.

        This is for paths that no walk has led to: a glob's matches and an archive's members.
        """
        while self._patterns and len(path) > len(top):
            if self.matches(path):
                return True
            path = path.rpartition("/")[0]
        return False

    def for_reference(self, paths: Sequence[str]) -> "Exclusions":
        """Those of the globs that apply to the reference at `paths`: all but any that cover one.

        So a part of the input's folder can be left out, and be the reference.
        """
        applying = []
        for each in self.globs:
            others = [path for path in paths if not Exclusions(each).covers(path)]
            if len(others) == len(paths):
                applying.append(each)
            elif not all(map(os.path.isfile, others)):
                warn(
                    f"`exclude` {each} matches a reference, so it leaves nothing out of the other "
                    "references either. If it should, give globs that tell them apart."
                )
        return Exclusions(applying)


def _names_in(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def matches_glob(names: list[str], pattern: list[str]) -> bool:
    """Whether a whole path matches a whole glob, both split at their slashes."""
    matched = {0}  # How many of the names the pattern so far can stand for.
    for part in pattern:
        if part == "**":
            matched = set(range(min(matched), len(names) + 1))
        else:
            left = (count for count in matched if count < len(names))
            matched = {n + 1 for n in left if names[n] == part or fnmatchcase(names[n], part)}
        if not matched:
            return False
    return len(names) in matched


def glob_top(pattern: str) -> str:
    """The folder that a glob starts with, before its first wildcard; or "" if there is none."""
    while glob.escape(pattern) != pattern:
        pattern = pattern.rpartition("/")[0]
    return pattern


def expand_glob(path: str) -> list[str] | None:
    """The sorted local paths that a glob matches; None if `path` has no wildcard, or exists."""
    if glob.escape(path) == path or os.path.lexists(path):
        return None
    return sorted(set(_glob(path)))


def _glob(pattern: str) -> Iterator[str]:
    """As glob.glob, whose own ``**`` would go round and round in a loop of links."""
    names = pattern.split("/")
    if "**" not in names:
        yield from glob.glob(pattern)  # noqa: PTH207  Others take hidden names.
        return
    place = names.index("**")
    start, rest = "/".join([*names[:place], ""]), "/".join(names[place + 1 :] or ["*"])
    for top in glob.glob(start) if start else ["./"]:  # noqa: PTH207
        below = _entries(top, lambda entry: False, lambda error: None, _ls_local, True)
        for folder in [top, *(f"{entry.path}/" for entry in below if entry.is_folder)]:
            yield from _glob(glob.escape(folder if start else folder.removeprefix("./")) + rest)


def _ls_local(folder: str, detail: bool) -> Iterator[dict[str, Any]]:
    """A local folder as fsspec would list it. Loading fsspec would add 0.09 s to a run."""
    with os.scandir(folder) as entries:
        for entry in entries:
            kind = "directory" if entry.is_dir(follow_symlinks=False) else "file"
            yield {"name": entry.name, "type": kind, "islink": entry.is_symlink()}


def walk(
    folder: str,
    skip: Callable[[Entry], bool],
    on_error: Callable[[OSError], None] | None = None,
    ls: Callable[..., Iterable[dict[str, Any]]] = _ls_local,
    *,
    follow_links: bool = False,
) -> Iterator[Entry]:
    """All below `folder` that is no folder, depth first by name. `ls` is an fsspec file system's.

    Hidden names and what `skip` is true of are left out, with all below them. So are links to
    folders, unless `follow_links` is set: each real folder is then listed once, under a name
    without a link if it has one. The error of a folder that cannot be listed goes to `on_error`,
    or else is raised.
    """
    files = [e for e in _entries(folder, skip, on_error, ls, follow_links) if not e.is_folder]
    return iter(sorted(files, key=lambda entry: entry.path.split("/")))


def _entries(
    top: str,
    skip: Callable[[Entry], bool],
    on_error: Callable[[OSError], None] | None,
    ls: Callable[..., Iterable[dict[str, Any]]],
    follow_links: bool,
) -> Iterator[Entry]:
    """The files below `top`, and the folders that were listed to find them."""
    waiting = deque([Entry("", "", top, True, {})])  # Links wait at the end.
    listed: set[str] = set()  # By real path.
    while waiting:
        folder = waiting.popleft()
        if follow_links:
            real = os.path.realpath(folder.path)
            if real in listed or (folder.info.get("islink") and _leads_above(folder, real, top)):
                continue
            listed.add(real)
        if folder.name:
            yield folder
        for entry in _list(folder.path, ls, on_error):
            if skip(entry) or entry.name.startswith("."):
                continue
            if not entry.is_folder:
                yield entry
            elif not entry.info.get("islink"):
                waiting.appendleft(entry)
            elif follow_links:
                waiting.append(entry)


def _leads_above(link: Entry, target: str, top: str) -> bool:
    """Whether a link leads to a folder that holds `top`, and so to files that nobody named."""
    is_above = Path(top).resolve().is_relative_to(target)
    if is_above:
        warn(f"Passed over {link.path}: it is a link to a folder above {top}. To read it, name it.")
    return is_above


def _list(
    folder: str,
    ls: Callable[..., Iterable[dict[str, Any]]],
    on_error: Callable[[OSError], None] | None,
) -> Iterator[Entry]:
    try:
        listing = sorted(ls(folder, detail=True), key=lambda info: info["name"])
    except OSError as error:  # fsspec's own walk would hide those below the top.
        error.filename = folder
        if on_error is None:
            raise
        on_error(error)
        return
    for info in listing:
        name, is_link = info["name"].rpartition("/")[2], info.get("islink")
        path = f"{folder.rstrip('/')}/{name}"
        is_folder = os.path.isdir(path) if is_link else info["type"] == "directory"  # noqa: PTH112
        yield Entry(folder, name, path, is_folder, info)
