"""Files that are one document each: PDF, Word, mail and HTML; and moving their duplicates."""

import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest
from papers import FERRY, FROST, TRAIN, mail, pdf, word

import openlsh
from openlsh import OpenLSHError, OpenLSHWarning


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def folder(files, name="in"):
    for file, content in files.items():
        (path := Path(name, file)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else bytes(content))
    return name


def files_in(name):
    return sorted(str(path.relative_to(name)) for path in Path(name).rglob("*") if path.is_file())


def text_of(name, content):
    [(_, text)] = openlsh.read(f"{folder({name: content})}/{name}")
    return " ".join(text.split())


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_the_sample_letters(shared):
    assert openlsh.pairs(openlsh.read(shared / "inputs/letters"))["index_b"].to_pylist() == [3]


def test_one_letter_in_every_format(cli):
    letters = {"a.docx": word(FERRY), "b.PDF": pdf(FERRY), "c.eml": mail(FERRY), "e.txt": FERRY}
    letters |= {"d.html": f"<p>{FERRY}<script>x()</script>", "f.pdf.gz": gzip.compress(pdf(FROST))}
    run = cli("dedup", folder(letters), "-o", "out.jsonl")
    kept = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert kept == [{"id": "in/a.docx", "text": FERRY}, {"id": "in/f.pdf.gz", "text": FROST}]
    assert "Removed 4" in run.err
    assert cli("pairs", "in/a.docx", "in/b.PDF").rows == [["in/a.docx", "in/b.PDF", "1.000000"]]


def test_word_gives_what_a_reader_sees():
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls

    def fill(document):
        document.add_table(1, 2).rows[0].cells[1].text = "cell"
        document.sections[0].header.paragraphs[0].text = "top"
        document.sections[0].footer.paragraphs[0].text = "bottom"
        box = "<w:txbxContent><w:p><w:r><w:t>box</w:t></w:r></w:p></w:txbxContent>"
        changes = f"""<w:p {nsdecls("w")} xmlns:mc="mc"><w:r><w:t>wh</w:t></w:r>
            <w:ins><w:r><w:t>ole</w:t><w:tab/></w:r></w:ins>
            <w:del><w:r><w:delText>gone</w:delText></w:r></w:del>
            <mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:p>"""
        document.element.body.insert(1, parse_xml(changes))

    assert text_of("a.docx", word("Première", fill)) == "Première whole box cell top bottom"


def test_a_pdf_gives_all_pages_and_what_was_typed_into_its_form():
    assert text_of("a.pdf", pdf("one", "caf\xe9")) == "one café"
    assert sorted(text_of("b.pdf", pdf("Name:", annotation="Ada")).split()) == ["Ada", "Name:"]


def test_scans_are_named_and_kept_even_with_one_stamp(cli):
    stamp = "Scanned with the free edition of a scanning app"
    scans = {"a.pdf": pdf(("", 1)), "b.pdf": pdf((stamp, 2)), "c.pdf": pdf((stamp, 3))}
    assert "no text to compare" in cli("dedup", folder(scans), code=1).err
    folder({"d.pdf": pdf(FERRY, ("", 4)), "e.pdf": pdf(FERRY, ("", 5))})
    folder({"f.pdf": pdf(FERRY, ("", 4)) + b"\n"})
    run = cli("dedup", "in", "-o", "out/")
    assert files_in("out") == ["a.pdf", "b.pdf", "c.pdf", "d.pdf", "e.pdf"]
    assert "no text in 3 files: in/a.pdf, in/b.pdf, in/c.pdf" in run.err


def test_graphics_tell_files_with_few_words_apart():
    def drawing(left):
        shapes = (b"%d %d 1 1 re f " % (left, top) for top in range(300))
        return b"".join(shapes) + b"BT /F 8 Tf (Page 1 of 1) Tj ET"

    def photo(grey):  # It covers little of the page.
        return pdf((b"BT /F 8 Tf (Site visit) Tj ET", grey), scale=10)

    files = {"a.pdf": pdf(drawing(1)), "b.pdf": pdf(drawing(2))}
    files |= {"c.pdf": photo(1), "d.pdf": photo(2), "e.pdf": photo(1)}
    with pytest.warns(OpenLSHWarning, match="no text in 2 files"):
        assert openlsh.dedup(openlsh.read(folder(files))).removed["id"].to_pylist() == ["in/e.pdf"]


def test_compare_takes_the_text_of_documents(cli):
    folder({"a.pdf": pdf(FERRY), "b.eml": b"\xef\xbb\xbf" + bytes(mail(FERRY, ""))})
    assert cli("compare", "in/a.pdf", "in/b.eml").out == cli("compare", FERRY, FERRY).out


def test_a_page_is_converted_with_its_markup(cli):
    cli("dedup", folder({"a.html": "<p>Hello"}), "-o", "out.jsonl")
    assert json.loads(Path("out.jsonl").read_text())["text"] == "<p>Hello"


@pytest.mark.parametrize(("name", "format"), [("{}.eml", None), ("cur/{}.host:2,S", "document")])
def test_mails_among_mails_need_one_subject(name, format):
    sent = (b"Received: here\n" + bytes(mail(FERRY, f"Order {n % 2}")) for n in range(3))
    source = folder({name.format(n): data for n, data in enumerate(sent)})
    assert openlsh.dedup(openlsh.read(source, format=format)).keep.tolist() == [True, True, False]


def with_password(data):
    keys = b"/O<%s>/U<%s>" % (b"ab" * 32, b"cd" * 32)
    return data.replace(
        b"trailer<<", b"trailer<</Encrypt<</Filter/Standard/V 1/R 2/P -4%s>>" % keys
    )


BAD = {
    "cut.pdf": (lambda: pdf(FERRY)[:200], "cut short, damaged or no PDF"),
    "page.pdf": (lambda: b"<html>Not found", "damaged or no PDF"),
    "locked.pdf": (lambda: with_password(pdf(FERRY)), "has a password"),
    "long.pdf": (lambda: pdf(*[""] * 10_001), "limit of 10,000 pages"),
    "cut.pdf.gz": (lambda: gzip.compress(pdf(FERRY))[:99], "cut short"),
    "cut.docx": (lambda: zipped({"word/document.xml": "<a/>"})[:60], "damaged or no Word file"),
    "locked.docx": (lambda: b"\xd0\xcf\x11\xe0" + bytes(999), "has a password"),
    "bomb.docx": (lambda: zipped({"word/document.xml": bytes(129 << 20)}), "limit of 128 MB"),
    "laughs.docx": (lambda: zipped({"word/document.xml": "<!DOCTYPE a []><a/>"}), "DOCTYPE"),
    "prose.eml": (lambda: FERRY, "is no mail"),
}


def test_bad_files_are_refused_or_else_named_and_counted():
    for name, (content, cause) in BAD.items():
        with pytest.raises(OpenLSHError, match=f"in/{name}: .*{cause}.*`skip_bad`"):
            text_of(name, content())
    folder({"x.pdf": pdf(FERRY), "y.pdf": pdf(FERRY)})
    with pytest.warns(OpenLSHWarning, match="Skipped in/"):
        stats = openlsh.dedup(openlsh.read("in", skip_bad=True)).stats
    assert (stats.read, stats.skipped, stats.removed) == (2, len(BAD), 1)


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.doc", b"\xd0\xcf\x11\xe0" + bytes(999), "convert-to docx"),
        ("a.rtf", b"{\\rtf1 Hello}", "convert-to docx"),
        ("a.odt", zipped({"mimetype": "text"}), "convert-to docx"),
        ("a.pptx", zipped({"[Content_Types].xml": ""}), "convert-to pdf"),
        ("a.msg", b"\xd0\xcf\x11\xe0" + bytes(999), "as .eml"),
    ],
    ids=["doc", "rtf", "odt", "pptx", "msg"],
)
def test_other_kinds_get_advice(name, content, advice):
    path = f"{folder({name: content})}/{name}"
    for source, format in (path, None), (path, "document"), ("in", None):
        with pytest.raises(OpenLSHError, match=advice):
            list(openlsh.read(source, format=format))


def test_a_piped_pdf_is_read_by_following_the_advice(cli):
    assert "--format to document" in cli("dedup", stdin=pdf(FERRY), code=1).err
    cli("dedup", "--format", "document", "-o", "out.jsonl", stdin=pdf(FERRY))
    assert json.loads(Path("out.jsonl").read_text())["text"] == FERRY


def test_documents_are_written_as_a_tar_file_with_their_headers(cli):
    folder({"a.txt": FERRY, "b/c.md": FROST, "d.txt": FERRY})
    Path("in/a.txt").chmod(0o600)
    with tarfile.open("in.tar", "w") as archive:
        archive.add("in")
    cli("dedup", "in.tar", "-o", "out.tgz")
    with tarfile.open("out.tgz", "r:gz") as archive:
        assert archive.getnames() == ["in/a.txt", "in/b/c.md"]
        assert archive.getmember("in/a.txt").mode == 0o600
        assert archive.extractfile("in/b/c.md").read() == FROST.encode()


LETTERS = {"a.txt": FERRY, "b/copy.txt": FERRY, "c.txt": TRAIN}


def test_moving_keeps_the_tree_and_overwrites_nothing(cli):
    run = cli("dedup", folder(LETTERS), "--move-to", "in/aside", "--removed", "moved.csv")
    assert "Moved 1 to in/aside" in run.err
    assert files_in("in") == ["a.txt", "aside/b/copy.txt", "c.txt"]
    folder(LETTERS)
    again = cli("dedup", "in", "--move-to", "in/aside", "--removed", "moved.csv", code=2)
    assert "record of an earlier move" in again.err
    assert "Read 3 documents" in cli("dedup", "in", "--move-to", "in/aside").err
    assert files_in("in") == ["a.txt", "aside/b/copy-2.txt", "aside/b/copy.txt", "c.txt"]


def test_moving_in_python_leaves_the_reference():
    reference = openlsh.read(folder({"old.txt": TRAIN}, "old"))
    openlsh.dedup(openlsh.read(folder(LETTERS)), against=reference, move_to="aside")
    assert [*map(files_in, ["in", "old", "aside"])] == [
        ["a.txt"],
        ["old.txt"],
        ["b/copy.txt", "c.txt"],
    ]
    with pytest.warns(match="itself"), pytest.raises(OpenLSHError, match="also in `against`"):
        openlsh.dedup(openlsh.read("in"), against=openlsh.read("in"), move_to="aside")
    with pytest.raises(OpenLSHError, match="`move_to` moves files"):
        openlsh.dedup([FERRY, FERRY], move_to="aside")


def test_a_file_stays_if_a_link_leads_to_it_or_its_twin_has_changed(cli):
    Path(folder(LETTERS), "z.txt").symlink_to("b/copy.txt")
    assert "leads to it" in cli("dedup", "in", "--move-to", "aside").err
    Path("in/z.txt").unlink()

    def change(stage, done, total):
        if stage == "verifying":
            Path("in/a.txt").write_text("new")

    with pytest.warns(OpenLSHWarning, match="twin in/a.txt has changed"):
        openlsh.dedup(openlsh.read("in"), move_to="aside", progress=change)
    assert files_in("in") == sorted(LETTERS)


def test_what_cannot_be_moved_is_refused_by_name(cli):
    folder({"a.jsonl": '{"text": "a"}', "b.zip": zipped(LETTERS)})
    for arguments, cause in [
        (["in/a.jsonl"], "in/a.jsonl is read as many records"),
        (["in/b.zip"], "is in an archive"),
        (["-"], "stdin is a stream"),
        (["in/a.jsonl", "--engine", "spark"], "does not work with the --engine spark"),
    ]:
        assert cause in cli("dedup", *arguments, "--move-to", "aside", code=2).err
    assert "is a URL" in cli("dedup", "in/a.jsonl", "--move-to", "s3://a/b", code=2).err


def test_huge_documents_earn_a_warning_and_a_small_report(cli):
    text = " ".join(f"{n:x}{'-' * 40}" for n in range(120_000))
    folder({"a.txt": text, "b.txt": f"{text} more"})
    run = cli("pairs", "in", "--memory", "200MB", "--report", "report.html")
    assert "more than --memory" in run.err
    report = Path("report.html").read_text()
    assert "the middle is not shown" in report and "<mark>more</mark>" in report
