"""Properties of every report type, tested with names that need escaping or truncation."""

import csv
import re
import zipfile
from html.parser import HTMLParser
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from support.study_results import build_result
from support.trusses import STRESS_LIMIT, build_triangle_model

import designfold
from designfold import Catalog, Choice, Crash, Real
from designfold.files import read_table
from designfold.regions.conditions import Input
from designfold.regions.findings import Findings
from designfold.regions.fitting import Recipe
from designfold.regions.samples import Sample, build_input
from designfold.reports import Answer, Summary, TextTable
from designfold.reports.output_directory import check_output_directory
from designfold.reports.page import render_page
from designfold.reports.plot_style import measure_text_width, truncate_label
from designfold.reports.region.scene import build_scene

MARKUP = "=<b>&amp;</svg>"
MATHTEXT = r"_$\frac{$ {{7*7}}"
CONTROL = "@a\x01\x1b[1m\u202eb"
WIDE = "+鋼管の外径と肉厚の組合せ一覧表"
LONG = "long" * 60 + " end"
NAMES = [MARKUP, MATHTEXT, CONTROL, WIDE, LONG]


def build_model(**changes):
    areas = np.array([2e-4, 4e-4, 6e-4, 1e-3, 2e-3])
    inertias = areas**2 * [9, 5, 30, 8, 20]
    columns = {"A": areas, "Iy": inertias, "Iz": inertias, "J": inertias, "Wy": areas / 30, "Wz": areas / 30}
    model = build_triangle_model(
        title=MARKUP + LONG, loads=[{"case": MATHTEXT, "node": "top", "fx": 2e4, "fy": -1e5}], **changes
    )
    model["catalogs"] = {"bars": Catalog(columns, names=NAMES[::-1])}
    model["groups"] = [{"name": name, "catalog": "bars", "material": "steel"} for name in (MATHTEXT, WIDE, LONG)]
    model["members"] = [
        member | {"id": name, "group": group["name"]}
        for member, name, group in zip(model["members"], NAMES, model["groups"], strict=False)
    ]
    return model


def build_sizing_writer(**changes):
    return lambda directory: designfold.write_results(
        directory, designfold.size(designfold.build_structure(build_model(**changes)))
    )


def write_failing_3d_check(directory):
    model = build_model(structure="frame", limits=[STRESS_LIMIT | {"name": MARKUP, "tension": 1e6}])
    model["materials"]["steel"]["G"] = 80e9
    model["nodes"] = [node | {"y": node["y"] / 3, "z": node["y"]} for node in model["nodes"]]
    model["supports"] = [{"node": node, "fix": ["x", "y", "z", "rx", "ry", "rz"]} for node in "ab"]
    sections = dict.fromkeys((MATHTEXT, WIDE, LONG), MARKUP)
    return designfold.write_results(directory, designfold.check(designfold.build_structure(model), sections))


def build_study_writer(variables, objectives):
    def function(design):
        if (x := design.codes.mean() % 1) > 0.85:
            raise Crash(MARKUP + LONG)
        return [*(x, 1 - x, x * x)[: len(objectives)], x - 0.6]

    return lambda directory: designfold.write_study(
        directory, build_result(function, variables, 12, objectives, (CONTROL,)), title=MARKUP
    )


def write_catalog_map(directory):
    values = np.random.default_rng(0).random((len(NAMES), 30))
    catalog = Catalog(dict(zip(NAMES, values, strict=True)), names=[*NAMES, *map(str, range(25))])
    return designfold.write_map(directory, designfold.map_catalog(catalog), near=MARKUP, count=12)


def build_region_writer(numeric_input_count, *, category=False):
    def write(directory):
        rng = np.random.default_rng(0)
        points = np.column_stack([rng.random((150, numeric_input_count)), rng.integers(0, 3, 150)])[
            :, : numeric_input_count + category
        ]
        inputs = [
            build_input(name, "m", points[:, index])
            for index, name in enumerate([MARKUP, WIDE, LONG, MATHTEXT][:numeric_input_count])
        ]
        inputs += [Input(MATHTEXT, "", levels=(CONTROL, WIDE, LONG))] * category
        passed = points[:, :numeric_input_count].mean(axis=1) + 0.15 * category * points[:, -1] < 0.55
        sample = Sample(MATHTEXT, tuple(inputs), points, passed, MARKUP, tuple(variable.name for variable in inputs))
        return designfold.write_region(directory, designfold.find_region(sample, Recipe(["linear"])))

    return write


REPORT_WRITERS = {
    "truss": build_sizing_writer(),
    "frame": build_sizing_writer(structure="frame"),
    "front": build_sizing_writer(minimize=["mass", "strain_energy", "utilization"]),
    "check": write_failing_3d_check,
    "study": build_study_writer(
        {MARKUP: Real(0, 1), LONG: Real(0, 1), WIDE: Choice(NAMES)}, [MATHTEXT, LONG + "2", WIDE + "2"]
    ),
    "response": build_study_writer({MARKUP: Choice(NAMES)}, [WIDE]),
    "map": write_catalog_map,
    "line": build_region_writer(1, category=True),
    "planes": build_region_writer(2, category=True),
    "solid": build_region_writer(3),
}


class PageParser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.attributes = []
        self.texts = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module", params=REPORT_WRITERS)
def report(request, tmp_path_factory):
    """Write one report, and return its files, its HTML, and each figure's unlabeled axes and text bounding boxes."""
    figures = []
    save = Figure.savefig

    def save_and_measure(figure, *arguments, **options):
        boxes = {}
        draw = Text.draw

        def draw_and_record(text, renderer):
            draw(text, renderer)
            if text.get_visible() and text.get_text():
                boxes[text] = text.get_window_extent(renderer).transformed(figure.transFigure.inverted())

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Text, "draw", draw_and_record)
            save(figure, *arguments, **options)
        visible_axes = [
            axes for axes in figure.axes if axes.axison and axes.get_ylabel() + axes.get_xlabel() != "Utilization"
        ]
        axis_list = [getattr(axes, f"{name}axis", None) for axes in visible_axes for name in "xyz"]
        figures.append(
            ([axis for axis in axis_list if axis and axis.get_visible() and not axis.get_label_text()], boxes)
        )

    user_settings = {
        "text.usetex": True,
        "svg.image_inline": False,
        "axes.formatter.use_mathtext": True,
        "font.size": 30,
    }
    with pytest.MonkeyPatch.context() as patch, matplotlib.rc_context(user_settings):
        patch.setattr(Figure, "savefig", save_and_measure)
        files = REPORT_WRITERS[request.param](tmp_path_factory.mktemp("report"))
        assert matplotlib.rcParams["font.size"] == 30
    return files, next(file for file in files if file.suffix == ".html").read_text("utf-8"), figures


@pytest.mark.slow
def test_page_is_self_contained_with_answer_first(report):
    _, html, figures = report
    page = PageParser(html)
    ids = [value for key, value in page.attributes if key == "id"]
    links = [value for key, value in page.attributes if key.endswith(("href", "src"))] + re.findall(
        r"url\((.*?)\)", html
    )
    assert all(link.startswith("data:") or link.removeprefix("#") in ids for link in links)
    assert len(ids) == len(set(ids))
    assert not {"script", "link", "iframe"} & set(page.tags)
    assert "@import" not in html
    assert html.index('class="headline"') < html.index("<h2")
    assert page.tags.count("svg") == len(figures) > 0


def test_figure_labels_present_and_unobstructed(report):
    for unlabelled, boxes in report[2]:
        assert not unlabelled
        assert not [text for text, box in boxes.items() if min(box.min) < -0.005 or max(box.max) > 1.005]
        upright = [(text, box.shrunk(0.9, 0.8)) for text, box in boxes.items() if text.get_rotation() % 90 == 0]
        assert not [(a, b) for (a, one), (b, other) in combinations(upright, 2) if one.overlaps(other)]


def test_report_escapes_user_text(report):
    files, html, _ = report
    page = PageParser(html)
    assert "b" not in page.tags
    assert any(MARKUP in text for text in page.texts)
    assert not re.search(r"[\x00-\x09\x0b-\x1f\u202e]|mathdefault", html)
    figure_texts = [
        text for svg in re.findall("<svg.*?</svg>", html, re.DOTALL) for text in ElementTree.fromstring(svg).itertext()
    ]
    assert (
        any(MARKUP in text or MATHTEXT[:5] in text for text in figure_texts) or "breaks:" in html
    )  # no names in space
    for file in files:
        if file.suffix == ".csv":
            with file.open(encoding="utf-8", newline="") as table:
                assert not [cell for row in csv.reader(table) for cell in row if cell.startswith(("=", "@", "+"))]
        if file.name == "results.xlsx":
            with zipfile.ZipFile(file) as book:
                assert not any(b"<f>" in book.read(name) for name in book.namelist())
            assert read_table(file, sheet="forces").get_column("group").texts[0] == MATHTEXT


def test_manifest_lists_every_written_file(report):
    files = report[0]
    result_types = {"forces.csv": "structure", "trials.csv": "study", "coordinates.csv": "map", "region.json": "region"}
    (result_type,) = (result_types[file.name] for file in files if file.name in result_types)
    assert check_output_directory(files[0].parent, result_type, [file.name for file in files]) == files[0].parent


def test_truncate_label_keeps_both_ends():
    assert truncate_label("thickness of the plate at rib 12") == "thickness o… at rib 12"
    assert measure_text_width("鋼管a") == 5
    assert truncate_label(WIDE, 10) == "+鋼管…覧表"


def test_render_page_splits_wide_table():
    header = ["name", *(f"column {index}" for index in range(30))]
    table = TextTable("Wide", header, [["row", *(f"{index}.5" for index in range(30))]], header[1:], failing_rows=[0])
    page = PageParser(render_page(Summary("t", Answer("a"), []), {"Section": [table], "Empty": [None]}, "\ud800"))
    parts = page.tags.count("table")
    assert parts == page.texts.count("row") == page.attributes.count(("class", "fails")) > 1
    assert all(page.texts.count(cell) == 1 for cell in table.rows[0][1:])
    assert "Empty" not in page.texts


def test_trace_boundary_accuracy_and_closure():
    points = np.random.default_rng(0).random((200, 2))
    inputs = (Input("x", "", 0, 1), Input("y", "", 0, 1))

    def passes(rows):
        return np.linalg.norm(rows - [0.4, 0.5], axis=1) > 0.3

    scene = build_scene(Findings("", inputs, passes, None), Sample("", inputs, points, passes(points), ""))
    hole, box = sorted(scene.trace_boundary([0, 1], scene.anchor, 50), key=np.ptp)
    assert np.linalg.norm(hole - [0.4, 0.5], axis=1) == pytest.approx(0.3, abs=5e-4)
    assert np.isin(box, [0, 1]).any(axis=1).all()
    assert (hole[0] == hole[-1]).all()


def test_report_warning_precedes_headline(tmp_path):
    model = build_triangle_model(limits=[], loads=[{"case": "P", "node": "top", "fy": -1e7}], skip=["buckling"])
    designfold.write_report(
        tmp_path / "r.html", designfold.check(designfold.build_structure(model), {"rafters": "S", "tie": "S"})
    )
    html = (tmp_path / "r.html").read_text("utf-8")
    assert html.index("not reliable") < html.index("no limits to check")
    assert "answer holds" not in html
