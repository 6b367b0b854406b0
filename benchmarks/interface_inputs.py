"""The input files of `interfaces.py`, each at `scale` times a typical size. No method was tuned on them."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from buildings import generate_building_model
from PIL import Image

from designfold.files import write_table

MODEL_DIRECTORY = Path(__file__).parent / "models"
SOLVER_SCRIPT = """\
import json, sys
x = list(json.load(open("design.json")).values())
if x[0] + x[1] > 1.6:
    sys.exit("diverged")
f = sum((v - 0.3) ** 2 + 0.1 * v * w for v, w in zip(x, x[1:]))
json.dump({"f": f, "g": 1 - sum(x[:3])}, open("results.json", "w"))
"""


def compute_outputs(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the solver's outputs f and g for `x` of shape (design_count, variable_count)."""
    return ((x[:, :-1] - 0.3) ** 2 + 0.1 * x[:, :-1] * x[:, 1:]).sum(axis=1), 1 - x[:, :3].sum(axis=1)


def write_inputs(directory: Path, scale: int) -> None:
    """Write the models, catalog, studies, labelled table and image to `directory`. `scale` is 1 or 10."""
    rng = np.random.default_rng(scale)
    shutil.copytree(MODEL_DIRECTORY / "catalogs", directory / "catalogs")
    shutil.copy(MODEL_DIRECTORY / ("72-bar.json" if scale == 1 else "942-bar.json"), directory / "truss.json")
    grid_lines = np.arange(4 if scale == 1 else 13) * 260
    storey_count = 6 if scale == 1 else 17
    frame = generate_building_model(
        [grid_lines.tolist()], storey_count, 3, [{"check": "aisc-360"}, {"check": "drift", "ratio": 400}]
    )
    (directory / "frame.json").write_text(json.dumps(frame))

    flow, head = np.exp(rng.uniform(0, 4, (2, 200 * scale)))
    power = flow * head / rng.uniform(200, 300, len(flow))
    _write_columns(
        directory / "pumps.csv", flow=flow, head=head, power=power, mass=20 * power**0.7, price=50 * flow**0.5 + head
    )

    names = [f"x{index}" for index in range(6)]
    study = {"minimize": "f", "limits": ["g <= 0"], "variables": {name: {"low": 0, "high": 1} for name in names}}
    (directory / "solver.py").write_text(SOLVER_SCRIPT)
    (directory / "program.json").write_text(json.dumps(study | {"command": [sys.executable, "-S", "solver.py"]}))
    (directory / "lab.json").write_text(json.dumps(study))
    x = rng.random((100 * scale, 6))
    _write_columns(directory / "earlier.csv", **dict(zip([*names, "f", "g"], [*x.T, *compute_outputs(x)], strict=True)))

    a, b, c, d = rng.uniform(1, 5, (4, 1000 * scale))
    passed = (a * b < 14) & ((c - 3) ** 2 + (d - 2.5) ** 2 > 0.8) & (a + 2 * d > 4.5)
    _write_columns(directory / "tests.csv", a=a, b=b, c=c, d=d, result=np.where(passed, "pass", "fail"))

    u, v = np.meshgrid(*[np.linspace(-1, 1, round(300 * scale**0.5))] * 2)
    Image.fromarray((u**2 + 2 * v**2 > 0.7) | (np.hypot(u - 0.3, v) < 0.2) | (u + v < -0.7)).save(
        directory / "shape.png"
    )


def _write_columns(path: Path, **columns: np.ndarray) -> None:
    write_table(path, list(columns), zip(*(column.tolist() for column in columns.values()), strict=True))
