"""Everything that users' programs may rely on, one fact a line.

After adding to it, record that with: python tests/surface.py
"""

import dataclasses
import inspect
import json
import re
import tempfile
import tomllib
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from typing import get_args

import click
import pytest

import openlsh
from openlsh import _cli, images, strings, vectors
from openlsh._io.readers import line_formats as format_registry
from openlsh._io.sources.x import XSettings
from openlsh._web.app import create_app
from openlsh._web.config import Config
from openlsh.stores import MemoryStore, Store, open_store
from openlsh.stores import _registry as store_registry
from openlsh.stores.contract import StoreContract

ROOT = Path(__file__).parent.parent
RECORD = ROOT / "tests" / "surface.txt"
MODULES = ["", *(f".{name}" for name in openlsh._MODULES), ".stores.contract"]
PROTOCOLS = "__contains__", "__enter__", "__getitem__", "__iter__", "__len__"
# Users get these from a call, and never make one.
RESULTS = ".*Result|Alignment|Documents|EditTable|Matches|MatrixRow|Stats"
# Each command, with every option that gives its --stats further keys.
STATS_RUNS = [
    ("dedup", "--against b.jsonl --store store.db"),
    ("dedup", "--model model"),
    ("pairs", "--against b.jsonl"),
    ("pairs", "--model model"),
    ("groups", ""),
    ("groups", "--model model"),
    ("overlap", "--against b.jsonl --min-words 1"),
    ("decontaminate", "--against b.jsonl --min-words 1"),
    ("strip", ""),
    ("vectors dedup", "--against b.jsonl --column vector --threshold 0.9"),
    ("vectors dedup", "--column code --radius 1"),
    ("vectors pairs", "--against b.jsonl --column vector --threshold 0.9"),
    ("vectors pairs", "--column code --radius 1"),
    ("vectors groups", "--column vector --threshold 0.9"),
    ("vectors groups", "--column code --radius 1"),
]


def facts(modules=MODULES):
    kinds = python(modules), tables(), stats_files(), commands(), routes(), names()
    return list(dict.fromkeys(fact for kind in kinds for fact in kind))


def recorded():
    return RECORD.read_text().splitlines()


def python(modules):
    for module in (import_module(f"openlsh{name}") for name in modules):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            yield from (_class if inspect.isclass(thing) else _parameters)(path, thing)


def _parameters(path, function):
    parameters = (p for p in inspect.signature(function).parameters.values() if p.name != "self")
    for place, each in enumerate(parameters, 1):
        position = "" if each.kind is each.KEYWORD_ONLY else f"{place}: "
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{path}({position}{each.name}{default})"


def _class(path, kind):
    for base in list, tuple, Exception, Warning, Store, openlsh.OpenLSHError:
        if base in kind.__mro__[1:]:
            yield f"{path} extends {base.__name__}"
    if kind is StoreContract:  # Its tests may change.
        return
    if "__init__" in vars(kind) and not re.fullmatch(f"{RESULTS}|LineFormat|.*Line", kind.__name__):
        yield from _parameters(path, kind)
    if dataclasses.is_dataclass(kind):
        yield from _fields(path, kind)
    if fields := getattr(kind, "_fields", None):  # Unpacking makes one more field a break.
        yield f"{path} unpacks as {', '.join(fields)}"
        yield from (f"{path}.{name}" for name in fields)
    if inspect.isabstract(kind):  # And so is one more method that a subclass must have.
        yield f"{path} requires {', '.join(sorted(kind.__abstractmethods__))}"
    inherited = set(dir(Store)) if Store in kind.__mro__[1:] else set()
    own = dir(kind) if kind in (vectors.Index, images.Index) else vars(kind)  # They share a base.
    for name in sorted(set(own) - inherited):
        if not name.startswith("_") or name in PROTOCOLS:
            yield f"{path}.{name}"
            if inspect.isfunction(member := getattr(kind, name)) and name not in PROTOCOLS:
                yield from _parameters(f"{path}.{name}", member)


def _fields(path, kind):
    """A result's fields, and those of its parts, whose classes are not exported."""
    for field in dataclasses.fields(kind):
        yield f"{path}.{field.name}"
        for part in filter(dataclasses.is_dataclass, (field.type, *get_args(field.type))):
            if part not in (openlsh.Stats, images.Stats):
                yield from _fields(f"{path}.{field.name}", part)


def tables():
    texts, codes, points = ["some words"] * 2, [b"12345678"] * 2, [[1.0, 2.0]] * 2
    photos = ROOT / "examples" / "photos"
    with (
        tempfile.TemporaryDirectory() as folder,
        vectors.Index(f"{folder}/codes") as code_index,
        vectors.Index(f"{folder}/points") as point_index,
        openlsh.Matrix() as matrix,
    ):
        code_index.add(codes), point_index.add(points), matrix.add_many(texts)
        made = {
            "dedup": openlsh.dedup(texts).removed,
            "dedup against": openlsh.dedup(texts, against=texts).removed,
            "pairs": openlsh.pairs(texts),
            "groups": openlsh.groups(texts),
            "overlap": openlsh.overlap(texts, against=texts, min_words=1),
            "strip": openlsh.strip(texts, min_words=1).removed,
            "dedup locate": openlsh.dedup(texts, locate=True).removed,
            "pairs locate": openlsh.pairs(texts, locate=True),
            "groups locate": openlsh.groups(texts, locate=True),
            "overlap locate": openlsh.overlap(texts, against=texts, min_words=1, locate=True),
            "strip locate": openlsh.strip(texts, min_words=1, locate=True).removed,
            "Matrix.groups since": matrix.groups(since="1h"),
            "Matrix.pairs": matrix.pairs(),
            "Matrix.groups": matrix.groups(),
            "match": strings.match(texts),
            "match edit": strings.match(texts, max_distance=1),
            "clean": strings.clean(texts).removed,
            "vectors.dedup": vectors.dedup(points, threshold=0.9).removed,
            "vectors.groups": vectors.groups(points, threshold=0.9),
            "hamming_pairs": vectors.hamming_pairs(codes, radius=1),
            "cosine_pairs": vectors.cosine_pairs(points, threshold=0.9),
            "Index.search hamming": code_index.search(codes),
            "Index.search cosine": point_index.search(points),
            "images.dedup": images.dedup(photos, cache=False).removed,
            "images.pairs": images.pairs(photos, cache=False),
            "images.groups": images.groups(photos, cache=False),
        }
        yield from (f"Matrix.settings has {name}" for name in matrix.settings)
    for name, table in made.items():
        yield f"table of {name}: {', '.join(f'{f.name} {f.type}' for f in table.schema)}"


def stats_files():
    """The keys of what --stats writes, but the stages under `seconds`, which may change."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("model").symlink_to(ROOT / "tests" / "fixtures" / "model2vec" / "plain")
        same = {"text": "the night ferry", "vector": [1.0, 2.0], "code": "0123456789abcdef"}
        records = [{"id": id, **same} for id in (1, 2)]
        for name in "a.jsonl", "b.jsonl":
            Path(name).write_text("\n".join(map(json.dumps, records)))
        for name, options in STATS_RUNS:
            words = f"{name} a.jsonl {options} -q -o out.jsonl --stats stats.json".split()
            _cli.app(words, standalone_mode=False)
            for key, value in json.loads(Path("stats.json").read_text()).items():
                yield f"stats of {name}: {key}"
                entries = value if isinstance(value, list) else [value]
                if key not in ("version", "command", "seconds"):
                    yield from (f"stats of {name}: {key}.{k}" for entry in entries for k in entry)


def all_commands(group=_cli.app, parent=""):
    """Each command and group of commands, after its name, such as ``matrix add``."""
    for name, command in sorted(getattr(group, "commands", {}).items()):
        yield f"{parent}{name}", command
        yield from all_commands(command, f"{parent}{name} ")


def commands():
    yield from _command("$ openlsh", _cli.app)
    for name, command in all_commands():
        yield from _command(f"$ openlsh {name}", command)


def _command(path, command):
    yield path
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    if arguments:
        yield f"{path} {' '.join(each.make_metavar(click.Context(command)) for each in arguments)}"
    for option in (each for each in command.params if isinstance(each, click.Option)):
        info = option.to_info_dict()
        traits = [name for name in ("required", "multiple") if info[name]]
        if not option.is_flag:
            traits.append(option.type.name)
            if info["default"] is not None:
                traits.append(f"default {info['default']}")
        yield from (f"{path} {flag} {' '.join(traits)}".rstrip() for flag in option.opts)
        yield from (f"{path} {option.opts[0]} {c}" for c in getattr(option.type, "choices", ()))


def routes():
    app = create_app(Config.from_environment("127.0.0.1"), MemoryStore())._app
    described = app.openapi()
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            bodies = {"takes": operation.get("requestBody"), **operation["responses"]}
            for role, body in bodies.items():
                if body and not role.startswith(("4", "5")):
                    schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                    shape = schema.get("$ref", "").rpartition("/")[2]
                    yield f"{method.upper()} {path} {role} {shape}".rstrip()
            for each in operation.get("parameters", ()):
                if each["in"] == "query":
                    value = _value(each["schema"], required=each["required"])
                    yield f"{method.upper()} {path}?{each['name']} {value}".rstrip()
    for name, shape in described["components"]["schemas"].items():
        for field, schema in shape["properties"].items():
            value = _value(schema, required=field in shape.get("required", ()))
            yield f"JSON {name}.{field} {value}"
    # Links to these are kept in browsers, and at Google and X.
    pages = app.openapi_url, *map(app.url_path_for, ["logged_in", "connected"])
    yield from (f"GET {path}" for path in pages)


def _value(schema, *, required):
    kinds = (each.get("type", "") for each in schema.get("anyOf", [schema]))
    default = f" default {schema['default']}" if "default" in schema else ""
    return f"{'|'.join(kinds)}{default}{' required' if required else ''}"


def names():
    sources = "".join(file.read_text() for file in (ROOT / "src").rglob("*.py"))
    variables = set(re.findall(r"\bOPENLSH_[A-Z_]*[A-Z]\b", sources))
    variables |= {f"OPENLSH_X_{field.name.upper()}" for field in dataclasses.fields(XSettings)}
    yield from (f"variable {name}" for name in sorted(variables))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    yield from (f"extra {name}" for name in sorted(project["optional-dependencies"]))
    yield from (f"format {name}" for name in format_registry.BUILT_IN)
    servers = ["cassandra://127.0.0.1:1/a", "datastore://a/a"]
    servers += ["postgresql://127.0.0.1:1/a", "postgres://127.0.0.1:1/a"]
    servers += ["redis://127.0.0.1:1", "rediss://127.0.0.1:1"]
    for url in "memory:", "sqlite:a", *servers:
        with pytest.raises(openlsh.OpenLSHError) as refusal:  # It lists the options that exist.
            open_store(f"{url}?unknown=1", create=False)
        scheme, listed = url.partition(":")[0], str(refusal.value).split("It takes ")[1]
        yield f"store {scheme}:"
        yield from (f"store {scheme}:?{o}" for o in re.findall(r"\w+", listed) if o != "none")
    yield from (f"entry points {each.ENTRY_POINTS}" for each in (format_registry, store_registry))


if __name__ == "__main__":
    now = facts()
    if lost := [fact for fact in recorded() if fact not in now]:
        raise SystemExit("\n".join(["Users rely on these. Put them back:", *lost]))
    RECORD.write_text("\n".join([*now, ""]))
