import doctest
import importlib
import pkgutil
import re
import shlex
import tomllib
from pathlib import Path

import pytest
from support.trusses import build_triangle_model
from typer.main import get_command
from typer.testing import CliRunner

import designfold
from designfold.cli import app
from designfold.files import validate_document
from designfold.simulators.schema import StudySchema
from designfold.structures.schema import ModelDefinition

ROOT = Path(__file__).parents[1]
PATTERNS = ("*.md", "docs/**/*.md", "benchmarks/results/*.md")
TEXTS = {page: page.read_text("utf-8") for pattern in PATTERNS for page in sorted(ROOT.glob(pattern))}
CODE_BLOCK = re.compile(r'^```(\w*)(?: title="(\S*)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
PAGES = [page for page, text in TEXTS.items() if re.search("```(console|pycon)", text)]


@pytest.mark.slow
def test_docstring_examples_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [module.name for module in pkgutil.walk_packages(designfold.__path__, "designfold.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names if "__main__" not in name]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_api_reference_lists_every_public_name():
    reference = TEXTS[ROOT / "docs/reference/api.md"]
    assert all(getattr(designfold, name).__name__ == name for name in designfold.__all__)
    assert [name for name in designfold.__all__ if f"::: designfold.{name}\n" not in reference] == []


@pytest.mark.parametrize("verb", get_command(app).commands.values(), ids=lambda verb: verb.name)
def test_command_reference_lists_every_option(verb):
    guide = {"map": "guides/maps.md", "region": "guides/regions.md"}.get(verb.name, "reference/command.md")
    reference = TEXTS[ROOT / "docs/reference/command.md"] + TEXTS[ROOT / "docs" / guide]
    options = [name for parameter in verb.params for name in parameter.opts if name.startswith("-")]
    assert [name for name in options if not re.search(rf"[` ]{name}[` ]", reference)] == []


def test_links_resolve_and_readme_lists_every_page():
    linked_pages = set()
    for page, text in TEXTS.items():
        for link, heading in re.findall(r"\]\((?!http)([\w./-]*)#?([^)\s]*)\)", text):
            target = (page.parent / link).resolve() if link else page
            assert target.exists(), f"{page.name} links to {link}"
            titles = re.findall(r"^#+ (.*)", TEXTS.get(target, ""), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert not heading or heading in anchors, f"{page.name} links to {link}#{heading}"
            linked_pages |= {target} if page.name == "README.md" else set()
    assert set(TEXTS) <= linked_pages


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_manual_examples_pass(page, tmp_path, monkeypatch):
    """In order: a block with a file name is saved, `console` lines are run, and `pycon` blocks are doctests."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {}
    for language, name, block in re.findall(CODE_BLOCK, TEXTS[page]):
        if name:
            Path(name).write_text(block, encoding="utf-8")
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(block, names, page.name, None, 0)
            assert not doctest.DocTestRunner().run(test, clear_globs=False).failed
            names = test.globs
        elif language == "console":
            for command, expected_output in re.findall(r"^\$ designfold (.*)\n((?:[^$].*\n|\n)*)", block, re.MULTILINE):
                result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
                assert result.exit_code == 0, result.output
                assert all(line.rstrip() in result.stdout for line in expected_output.splitlines() if line != "...")


def test_toml_fragments_have_valid_keys():
    """Merge each fragment into a complete model or study, and validate its keys without reading its tables."""
    fragments = [tomllib.loads(part) for text in TEXTS.values() for part in re.findall(r"(?s)```toml\n(.*?)```", text)]
    for fragment in fragments:
        if "outputs" in fragment:
            validate_document(StudySchema, {"variables": {"x": {"low": 0, "high": 1}}} | fragment)
        else:
            validate_document(ModelDefinition, build_triangle_model(**fragment))
    assert fragments


def test_referenced_benchmarks_exist():
    script_paths = {name for text in TEXTS.values() for name in re.findall(r"benchmarks/\w+\.py", text)}
    assert script_paths
    assert [name for name in script_paths if not (ROOT / name).exists()] == []
