"""A program that was written against one release works with every later one."""

import inspect
from importlib import import_module
from importlib.metadata import version
from pkgutil import walk_packages

import pytest
import surface

import openlsh


@pytest.fixture(scope="module")
def facts():
    return surface.facts()


def test_nothing_that_was_released_is_gone_or_changed(facts):
    assert [fact for fact in surface.recorded() if fact not in facts] == []


def test_nothing_becomes_public_by_accident(facts):
    assert sorted(set(facts) - set(surface.recorded())) == [], "Run: python tests/surface.py"


def test_every_other_module_is_private():
    names = {module.name for module in walk_packages(openlsh.__path__, "openlsh.")}
    public = {name for name in names if "._" not in name}
    assert public == {f"openlsh{name}" for name in surface.MODULES if name}


@pytest.mark.parametrize("module", surface.MODULES)
def test_every_public_name_has_help(module):
    module = import_module(f"openlsh{module}")
    assert [name for name in module.__all__ if not inspect.getdoc(getattr(module, name))] == []


def test_the_package_and_its_metadata_have_one_version():
    assert openlsh.__version__ == version("openlsh")
