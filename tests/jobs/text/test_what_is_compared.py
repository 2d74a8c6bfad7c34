"""--ignore, --shingle token:K, --exact and --within, against their plain definitions."""

import json
import random
import sys
import unicodedata
from pathlib import Path

import naive
import pyarrow as pa
import pytest
from conftest import index_pairs, span
from hypothesis import given, settings
from hypothesis import strategies as st
from tangles import WORDS, tangle, true_pairs, twins

import openlsh

KINDS = ["urls", "mentions", "digits", "emoji", "punctuation", "accents", "lookalikes"]
CYRILLIC = dict(zip("aceopxyABEHT", "асеорхуАВЕНТ", strict=True))
LOOKALIKES, EMOJI = {like: letter for letter, like in CYRILLIC.items()}, set("😀❤🇫🇷🏽™")
PIECES = [
    *("http://", "HTTPS://", "ftp:/", "www.", "wwW", "@", "@", "a.b", "-", "_", "(", "'", "/", ":"),
    *(
        "x" * 61,
        "Word",
        " ",
        " ",
        "\n",
        "7",
        "12",
        "١",
        "８",
        ",",
        "。",
        "…",
        "+",
        "<",
        "é",
        "e\u0301",
    ),
    *("Ł", "日本", "\u200b", "\ufe0f", "\u00a0", "ﬁ", *LOOKALIKES, *EMOJI),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
MEMORY = pytest.mark.parametrize("running", [{"workers": 1}, {"workers": 3, "memory": 1}])
pytestmark = pytest.mark.filterwarnings("ignore:This run needs at least")


@given(TEXTS, st.sets(st.sampled_from(KINDS), min_size=1), st.sampled_from(["char:200", "token:2"]))
def test_ignoring_follows_the_definition(each_kernel, text, ignore, shingle):
    left = naive.without(text, ignore, LOOKALIKES, EMOJI)
    assert openlsh.shingles(text, shingle=shingle, ignore=[*ignore]) == naive.shingles(
        left, shingle
    )


def test_every_digit_and_mark_of_punctuation_is_known():
    known = [
        chr(code)
        for code in range(sys.maxunicode + 1)
        if unicodedata.category(chr(code))[0] in "PNS"
    ]
    text = " x".join(char for char in known if unicodedata.ucd_3_2_0.category(char) != "Cn")
    for ignore in "digits", "punctuation":
        left = naive.without(text, [ignore], {}, ())
        assert openlsh.shingles(text, shingle="char:3", ignore=ignore) == naive.shingles(
            left, "char:3"
        )


@pytest.mark.parametrize(
    ("ignore", "a", "b", "other"),
    [
        ("urls", "See https://t.co/a1?x=1 now", "See www.example.org/b now", "See example now"),
        (
            "urls",
            "请看http://a.cn/1。然后走",
            "请看https://b.cn/2。然后走",
            "请看http://a.cn/1。不要走",
        ),
        ("mentions", "Hi @ana.bsky.social!", "Hi @bo_1!", "Hi ana@mail.org!"),
        ("digits", "Win 1500 euros", "Win ٣ euros", "Win euros"),
        ("emoji", "Lovely 👩🏽‍🚀 day 🇫🇷", "Lovely day ❤️", "Lovely day +"),
        ("punctuation", "“Don’t go,” he said…", "Dont go he said", "Dont go <he> said"),
        ("accents", "Łódź, Tromsø, Việt", "lodz, tromso, viet", "lodz, tromso, vist"),
        ("lookalikes", "FRЕЕ ІРhоnе fоr уоu", "Free iPhone for you", "Free lPhone for you"),
        ("lookalikes", "ВЕТЕР И ДОЖДЬ", "ветер и дождь", "вечер и дождь"),
    ],
)
def test_what_each_kind_ignores(ignore, a, b, other):
    assert openlsh.jaccard(a, b, ignore=ignore) == 1 > openlsh.jaccard(a, other, ignore=ignore)


def test_a_text_with_nothing_left_is_blank():
    result = openlsh.dedup(["https://a.org @b", "https://a.org @b"], ignore="urls,mentions")
    assert result.keep.all() and result.stats.blank == 2


def test_disguised_campaigns_are_found(cli):
    rng, posts = random.Random(0), []
    for _ in range(100):
        words = " ".join("".join(rng.choices("aceopxytnsrlmd", k=5)) for _ in range(12))
        for _ in range(20):
            a, b, link, number = (rng.randrange(10**6) for _ in range(4))
            post = f"@u{a} @v{b} {words} only {number} left https://t.co/x{link:x}"
            posts.append("".join(CYRILLIC.get(c, c) if rng.random() < 0.25 else c for c in post))
    Path("in.jsonl").write_text("".join(json.dumps({"text": post}) + "\n" for post in posts))
    assert "Found 0 pairs" in cli("pairs", "in.jsonl").err
    run = cli("pairs", "in.jsonl", "--ignore", "urls,mentions,digits,lookalikes")
    assert "Found 19,000 pairs" in run.err and "Ignoring urls, mentions, digits" in run.err


@given(TEXTS | st.text(max_size=30), st.integers(1, 5), st.sampled_from([1, 70, 900]))
def test_tokens_follow_the_definition(each_kernel, text, size, repeats):
    text, shingle = "".join(f"{text}{n}" for n in range(repeats)), f"token:{size}"
    wanted = naive.shingles(text, shingle)
    if unicodedata.unidata_version == "14.0.0":
        assert openlsh.shingles(text, shingle=shingle) == wanted
    other = text[len(text) // 3 :]
    own, others = (openlsh.shingles(each, shingle=shingle) for each in (text, other))
    assert openlsh.jaccard(text, other, shingle=shingle) == naive.similarity(own, others)


def test_tokens_keep_symbols_and_case_but_not_spacing():
    texts = ["if (a < b) x = 1;", "if (a >= b) x = 1;", "if(a<b)\n\tx=1 ;", "if (A < b) x = 1;"]
    assert index_pairs(openlsh.pairs(texts, shingle="token:5")) == [(0, 2, 1)]
    assert index_pairs(openlsh.pairs(["a < b", "a >= b", "a<b"], shingle="token:5")) == [(0, 2, 1)]


@settings(max_examples=25)
@given(
    st.lists(
        st.sampled_from(
            [
                "a b",
                "A b",
                "a  b",
                "b a",
                "a b\0",
                "é",
                "e\u0301",
                " ",
                "\u200b",
                "",
                "x" * 64,
                "x" * 65,
            ]
        ),
        max_size=30,
    )
)
def test_exact_matches_only_the_same_characters(each_kernel, texts):
    result = openlsh.dedup(texts, exact=True)
    firsts = {row: texts.index(text) for row, text in enumerate(texts) if naive.normalize(text)}
    assert twins(result) == {row: (first, 1) for row, first in firsts.items() if first != row}
    assert result.stats.shingle == "exact"
    across = openlsh.pairs(texts, against=["a b", "é"], exact=True)
    assert across["index_a"].to_pylist() == [n for n, t in enumerate(texts) if t in ("a b", "é")]


@MEMORY
def test_only_records_that_agree_within_the_fields_match(running, tmp_path):
    texts, rng = tangle(3, 300), random.Random(0)
    keys = [(rng.choice(["en", "fr", None]), rng.choice([1, 2])) for _ in texts]
    found = [pair for pair in true_pairs(texts, threshold=0.8) if keys[pair[0]] == keys[pair[1]]]
    records = [
        {"text": t, "lang": lang, "site": n} for t, (lang, n) in zip(texts, keys, strict=True)
    ]
    path = tmp_path / "in.jsonl"
    path.write_text("".join(json.dumps({k: v for k, v in r.items() if v}) + "\n" for r in records))
    for documents in pa.Table.from_pylist(records), openlsh.read(path):
        options = {"within": "lang,site", **WORDS, **running}
        assert index_pairs(openlsh.pairs(documents, **options)) == found
        assert twins(openlsh.dedup(documents, **options)) == naive.dedup(range(300), found)


@MEMORY
@pytest.mark.parametrize("seed", range(3))
def test_common_lines_follow_the_definition(running, seed):
    rng = random.Random(seed)
    lines = [span(10 * n, 10 * n + 5) for n in range(40)]
    chosen = (rng.choices(lines, range(40, 0, -1), k=rng.randint(1, 6)) for _ in range(250))
    texts = ["\n".join(rng.choice(["", " ", "\n"]) + line for line in own) for own in chosen]
    texts += ["a copied line\nand another"] * 30 + ["a copied line\nand another one"]
    left = naive.without_common_lines(texts)
    options = {"threshold": 0.6, "shingle": "word:2"}
    found = openlsh.pairs(texts, ignore="common-lines", **options, **running)
    assert found == openlsh.pairs(left, **options) != openlsh.pairs(texts, **options)
    across = openlsh.pairs(texts[:99], against=texts[99:], ignore="common-lines", **options)
    assert across == openlsh.pairs(left[:99], against=left[99:], **options)


@MEMORY
def test_common_lines_are_counted_exactly_among_many(running):
    """Texts 2n and 2n + 1 are the same but for a line that 20 hold, or for odd n, 21."""
    texts = []
    for n in range(40):
        own = "".join(f"{n} {line}\n" for line in range(5000))
        texts += [own, f"{own}shared {n}\n"]
    texts += [
        f"holder {holder}\n"
        + "".join(f"shared {n}\n" * 2 for n in range(40) if holder < 19 + n % 2)
        for holder in range(20)
    ]
    found = openlsh.pairs(texts, ignore="common-lines", threshold=1, **running)
    assert index_pairs(found) == [(2 * n, 2 * n + 1, 1.0) for n in range(1, 40, 2)]


def test_files_that_share_only_a_licence_do_not_match(cli):
    licence = "".join(f" * {span(20 * n, 20 * n + 12)}\n" for n in range(20))
    Path("src").mkdir()
    for number in range(25):
        Path(f"src/{number}.txt").write_text(f"/*\n{licence} */\nint f{number % 24}(void);\n")
    assert "Removed 24" in cli("dedup", "src").err
    run = cli("dedup", "src", "--ignore", "common-lines", "-o", "out/", "--work-dir", "work")
    assert "Removed 1 " in run.err and licence in Path("out/1.txt").read_text()


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--ignore links", 2, "--ignore takes any of urls, mentions"),
        ("--ignore urls --shingle set", 2, "--ignore is for texts"),
        ("--exact --threshold 0.5", 2, "Leave out --threshold"),
        ("--exact --threshold 0.8", 2, "Leave out --threshold"),
        ("--within lang", 1, "no field 'lang'. Set --within to one that it has"),
        ("--within meta", 1, "as in meta.NAME"),
    ],
)
def test_mistakes_are_refused_before_any_output(cli, options, code, message):
    Path("in.jsonl").write_text('{"text": "a", "meta": {"lang": "en"}}\n')
    assert message in cli("dedup", "in.jsonl", "-o", "out.jsonl", *options.split(), code=code).err
    assert not Path("out.jsonl").exists()
