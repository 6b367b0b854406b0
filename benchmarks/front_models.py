"""The structures of chapter 4 of Gao (2019), each with two objectives."""

import json
from pathlib import Path
from typing import Any

from designfold import Structure, build_structure

MODEL_DIRECTORY = Path(__file__).parent / "models"


def build_front_structures() -> dict[str, Structure]:
    """Build the dome with one variable and with seven, the dam and the frame (sections 4.5.1 to 4.5.4).

    The trusses minimize the mass and the largest ratio of compression to buckling load, which is at most 1. For the
    dam, equation 4.18 uses the difference of those forces; the ratio replaces it here.
    """
    buckling = {
        "catalogs": {"sections": "catalogs/gao-bars-54.csv"},
        "minimize": ["mass", "utilization"],
        "limits": [{"check": "buckling"}],
    }
    dome = _read_model("gao-dome") | buckling
    dome["loads"].append({"case": "1", "self_weight": True})
    single_group = {"groups": dome["groups"][:1], "members": [member | {"group": "A1"} for member in dome["members"]]}
    models = {
        "dome-1": dome | single_group | {"title": "Gao's dome with one variable (section 4.5.1)"},
        "dome-7": dome | {"title": "Gao's dome with seven variables (section 4.5.2)"},
        "dam": _read_model("gao-dam") | buckling,
        "frame": _read_model("gao-frame"),
    }
    return {name: build_structure(model, folder=MODEL_DIRECTORY, source=name) for name, model in models.items()}


def build_dome_variants() -> dict[str, Structure]:
    """Build the dome of section 5.5.2, with its 87 sections and its limits, for two pairs of objectives."""
    return {
        f"dome-87, {objective}": build_structure(
            _read_model("gao-dome") | {"minimize": ["mass", objective]}, folder=MODEL_DIRECTORY
        )
        for objective in ("utilization", "strain_energy")
    }


def _read_model(name: str) -> dict[str, Any]:
    return json.loads((MODEL_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))
