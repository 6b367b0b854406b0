"""Draw demo.png, the result of `designfold demo`: its table of groups beside the first figure of its report."""

import io
from pathlib import Path

from PIL import Image

from designfold import read_structure, size
from designfold.examples import DEMO_NAME, get_example_path
from designfold.reports.plot_style import BLUE, GRAY, TEXT_COLOR, use_report_style
from designfold.reports.structure.figures import plot_utilizations

sized = size(read_structure(get_example_path(DEMO_NAME)))
with use_report_style():
    figure = plot_utilizations(sized).figure
    # The text goes to the left of the figure, and the tight bounding box includes both.
    left = -0.44
    right = 0.08
    row_height = 0.066
    headline = f"{sized.quantities['mass']:,.0f} {sized.unit_of('mass')} of steel, found at analysis"
    figure.text(left, 0.94, sized.structure.title, size=10.8, color=TEXT_COLOR)
    figure.text(left, 0.86, f"{headline} {sized.search.evaluations_to_best}", size=14, weight="bold", color=BLUE)
    rows = [(group.group, group.section, f"{group.utilization:.3f}", group.limit) for group in sized.groups]
    for row_index, row in enumerate([("Group", "Section", "Utilization", "Limit"), *rows]):
        y = 0.73 - row_index * row_height
        for cell, x in zip(row, (0, 0.185, 0.295, 0.425), strict=True):
            figure.text(left + x, y, cell, size=11, color=TEXT_COLOR, weight="normal" if row_index else "bold")
        rule_style = {
            "color": GRAY if row_index else TEXT_COLOR,
            "linewidth": 0.6,
            "clip_on": False,
            "transform": figure.transFigure,
        }
        figure.axes[0].plot([left, right], [y - 0.02] * 2, **rule_style)
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=116, bbox_inches="tight", pad_inches=0.15)
Image.open(buffer).convert("RGB").save(Path(__file__).with_name("demo.png"), optimize=True)
