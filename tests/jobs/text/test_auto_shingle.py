"""--shingle auto goes by all of several files, and by the start of a single one."""

import gzip
import statistics
import zipfile
from pathlib import Path

import pytest
from conftest import jsonl, span

import openlsh

pytestmark = pytest.mark.filterwarnings("ignore:This run needs at least")


def texts(count, length):
    """Texts of exactly that length, each of which comes twice."""
    words = (span(1000 + n // 2 * 100, 1099 + n // 2 * 100) for n in range(count))
    return [text.replace(" ", "-")[:length] for text in words]


def write(name, documents):
    Path(name).write_bytes(jsonl(*({"text": t, "n": n % 3 == 0} for n, t in enumerate(documents))))


@pytest.mark.parametrize(
    "files",
    [
        [(1100, 40), (5000, 310)],
        [(1100, 310), (2500, 40), (3000, 0)],
        [(1200, 40), (1201, 300)],
        [(1200, 40), (1200, 559)],
        [(1200, 40), (1200, 560)],
        [(3, 40), (4, 310)],
    ],
)
def test_several_files_choose_by_the_median_of_all(tmp_path, files):
    paths = [tmp_path / f"{n}.jsonl" for n in range(len(files))]
    for path, file in zip(paths, files, strict=True):
        write(path, texts(*file))
    median = statistics.median(length for count, length in files if length for _ in range(count))
    shingle = "word:5" if median >= 300 else "char:4"
    options = {"within": "n", "keep": "longest", "threshold": 0.95}
    for order, running in (paths, {"workers": 3}), (paths[::-1], {"workers": 1, "memory": 1}):
        chosen = openlsh.dedup(openlsh.read(order), **options, **running)
        assert chosen.stats.shingle == shingle
        named = openlsh.dedup(openlsh.read(order), shingle=shingle, **options)
        assert chosen.removed == named.removed


def test_a_misleading_start_is_noticed_early(tmp_path):
    write(tmp_path / "a.jsonl", texts(1000, 40))
    for n in range(40):
        write(tmp_path / f"b{n}.jsonl", texts(400, 310))
    reports = []
    result = openlsh.dedup(openlsh.read(tmp_path), progress=lambda *report: reports.append(report))
    assert result.stats.shingle == "word:5"
    assert 0 < sum(stage == "sketching" for stage, _, _ in reports) < 20  # Of the 41 batches.


def test_pipes_archives_and_a_matrix_choose_alike(cli):
    write("short.jsonl", texts(1000, 40))
    write("long.jsonl", texts(1100, 310))
    short, long = Path("short.jsonl").read_bytes(), Path("long.jsonl").read_bytes()
    with zipfile.ZipFile("both.zip", "w") as archive:
        archive.writestr("a.jsonl.gz", gzip.compress(short))
        archive.writestr("b.jsonl", long)
    for arguments in (
        ["groups", "-", "long.jsonl"],
        ["groups", "both.zip", "--ignore", "common-lines"],
        ["matrix", "add", "memory:", "short.jsonl", "long.jsonl", "--no-matches"],
    ):
        said = cli(*arguments, stdin=short).err
        assert "on word:5" in said and "Warning" not in said
    said = cli("groups", stdin=short + long).err
    assert "on char:4" in said and "as a whole suits word:5" in said


@pytest.mark.parametrize("files", [["a.jsonl"], ["a.jsonl", "b.jsonl"]])
def test_a_matrix_measures_only_what_it_compares(cli, files):
    for name in files:
        write(name, [f"{text} https://example.org/{'x' * 400}" for text in texts(10, 40)])
    for command in ["groups"], ["matrix", "add", "memory:"]:
        assert "on char:4" in cli(*command, *files, "--ignore", "urls").err
