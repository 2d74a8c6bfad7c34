"""Each command works in a fresh process, where an import that is missing or circular shows."""

from pathlib import Path

import click
import pytest
from conftest import ROOT
from surface import all_commands
from tiny_models import tiny_model

# Lines that run in order. `serve` is not among them: the web tests start it afresh.
SCRIPTS = {
    "text": """
        dedup examples/posts.jsonl -o clean.jsonl --removed removed.csv --report report.html
        pairs examples/customers.csv --text name -o pairs.parquet
        groups examples/posts.jsonl --memory 1GB
        pairs examples/questions.jsonl --model model2vec
        tune examples/posts.jsonl -o curve.svg
        overlap examples/posts.jsonl --against examples/customers.csv --text text --text name
        decontaminate examples/posts.jsonl --against examples/customers.csv --text text --text name
        strip examples/posts.jsonl --min-words 5 --removed cuts.csv
        match examples/customers.csv --text name
        match examples/members.csv --metric fields
        match examples/customers.csv --text name --metric tfidf
        compare INTENTION EXECUTION
    """,
    "matrix": """
        matrix add m.db examples/posts.jsonl
        matrix query m.db cruise
        matrix pairs m.db
        matrix groups m.db
        matrix info m.db
        matrix copy m.db copy.db
        matrix remove m.db 1
        matrix expire m.db --before 7d
        matrix drop copy.db --name default
    """,
    "vectors": """
        vectors pairs examples/embeddings.csv --metric cosine --threshold 0.95
        vectors dedup examples/embeddings.csv --threshold 0.95 -o kept.csv --removed gone.csv
        vectors groups examples/embeddings.csv --threshold 0.95
        vectors add index examples/embeddings.csv
        vectors search index examples/embeddings.csv
        vectors remove index storm
    """,
    "images": """
        images dedup examples/photos --cache hashes --report plan.html
        images pairs examples/photos --cache hashes
        images groups examples/photos --no-cache --model tiny.onnx
        images add index examples/photos --model tiny.onnx
        images search index examples/photos/winter.jpg
        images remove index examples/photos
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_commands_run_in_a_fresh_process(cli, name):
    Path("examples").symlink_to(ROOT / "examples")
    Path("model2vec").symlink_to(ROOT / "tests/fixtures/model2vec/plain")
    tiny_model("tiny.onnx")
    for line in SCRIPTS[name].strip().splitlines():
        cli(*line.split(), fresh=True)


def test_every_command_is_among_them():
    commands = {name for name, each in all_commands() if not isinstance(each, click.Group)}
    scripts = "".join(SCRIPTS.values())
    assert {command for command in commands if f"  {command} " not in scripts} == {"serve"}
