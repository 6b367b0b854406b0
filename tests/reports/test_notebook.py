"""Results as tables in a notebook."""

from xml.etree import ElementTree

import numpy as np
import pytest
from support.trusses import build_triangle_model

import designfold as df
from designfold.reports import Answer, Summary, TextTable, render_notebook_html

MARKUP_NAME = "<b>$x$ & co"


def parse_html(value):
    """Parse `value`, an HTML string or an object that renders one, into its texts and its tables' rows by caption."""
    root = ElementTree.fromstring(value if isinstance(value, str) else value._repr_html_())
    assert root.find(".//b") is None
    assert "mathjax_ignore" in root.get("class")
    tables = {
        table.findtext("caption"): [[cell.text for cell in row] for row in table.iter("tr")]
        for table in root.iter("table")
    }
    return list(root.itertext()), tables


def test_notebook_result_and_status(tmp_path):
    variables = {MARKUP_NAME: df.Integer(1, 3)}
    result = df.minimize(
        lambda design: df.Outcome(design[MARKUP_NAME], [5 - design[MARKUP_NAME]]), variables, journal=tmp_path
    )
    texts, tables = parse_html(result)
    assert texts[0].startswith("✗ No design was found that meets the limits")
    assert tables["The least bad design"][1][:2] == [MARKUP_NAME, "3"]
    assert tables["Limits"][1][:3] == ["✗ constraint 1", "–", "2"]
    assert parse_html(df.read_status(tmp_path)) == (texts, tables)


@pytest.mark.slow
def test_notebook_structure_lists_skipped_checks():
    texts, tables = parse_html(df.size(df.build_structure(build_triangle_model())))
    assert texts[1] == "Not checked: buckling, displacement."
    assert texts[0].startswith("✓")
    assert [row[:2] for row in tables["Groups"][1:]] == [["rafters", "M"], ["tie", "S"]]


def test_notebook_catalog_and_map():
    catalog = df.Catalog(
        {"A [cm2]": np.arange(1, 101) / 4, MARKUP_NAME: ["a", "b"] * 50}, names=[f"P{n}" for n in range(100)]
    )
    rows = parse_html(catalog)[1]["Parts: 30 of 100"]
    assert (rows[0], rows[1], rows[-1]) == (["Name", "A [cm2]", MARKUP_NAME], ["P0", "0.25", "a"], ["P99", "25", "b"])
    assert "intrinsic dimension 1" in parse_html(df.map_catalog(catalog))[0][0]


def test_notebook_region_after_fit():
    region = df.FeasibleRegion()
    assert region._repr_mimebundle_(include=None, exclude=None) == {"text/plain": "FeasibleRegion()"}
    x = np.arange(100)[:, None] / 10
    texts, tables = parse_html(region.fit(x, x[:, 0] < 4.95)._repr_mimebundle_()["text/html"])
    assert texts[:2] == ["A point passes where:", str(region)]
    assert [*tables.values()] == [[["Input", "Range"], ["x0", "0 to 9.9"]]]


@pytest.mark.parametrize("failing", [[], [170, 199]])
def test_notebook_truncated_table_keeps_failing_rows(failing):
    table = TextTable("T", ["n"], [[str(n)] for n in range(200)], failing_rows=failing)
    rows = parse_html(render_notebook_html(Summary("", Answer("a"), [table])))[1]["T (60 of 200 rows)"]
    assert [row[0] for row in rows if row[0].startswith("✗")] == [f"✗ {n}" for n in failing]
