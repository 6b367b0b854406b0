"""Build a model, its twin with the true lengths stated, and its true deflection spans, all at once."""

from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .members import UNITS
from .serviceability import Span

Point = tuple[float, ...]
PINNED = ("start", "end")
SLAB = {"Lz": 0, "Lb_top": 0}
_MATERIALS = {
    "en-1993": {"E": 210e6, "density": 7850, "fy": 355e3},
    "aisc-360": {"E": 200e6, "density": 7850, "fy": 345e3},
}
# Each role's catalog and filter. The filters keep sizes that are usual in that role.
_CATALOGS = {
    "en-1993": {
        "beam": ("ipe", "depth >= 0.12"),
        "heavy": ("hea", ""),
        "column": ("heb", ""),
        "tube": ("chs", "0.042 <= depth <= 0.33"),
    },
    "aisc-360": {
        "beam": ("aisc-w", "0.2 <= depth <= 0.7 and A <= 0.02"),
        "heavy": ("aisc-w", "0.2 <= depth <= 0.95 and A <= 0.045"),
        "column": ("aisc-w", "depth <= 0.42 and A <= 0.04"),
        "tube": ("aisc-pipe", "0.042 <= depth <= 0.33"),
    },
}
# The factors on dead load, on the leading variable load, on wind, and on accompanying live load and wind.
_LOAD_FACTORS = {"en-1993": (1.35, 1.5, 1.5, 1.05), "aisc-360": (1.2, 1.6, 1.6, 1.0)}


@dataclass(frozen=True)
class Case:
    """`model` states only the restraints that its geometry cannot show, and `stated_model` states every length."""

    model: dict
    stated_model: dict
    spans: tuple[Span, ...]


def state_lengths(Ly: float, Lz: float | None = None, Lb: float | None = None) -> dict[str, float]:
    """Return a frame member's four lengths. `Lz` defaults to `Ly`, and `Lb`, for both flanges, to `Lz`."""
    Lz = Ly if Lz is None else Lz
    Lb = Lz if Lb is None else Lb
    return {"Ly": Ly, "Lz": Lz, "Lb_top": Lb, "Lb_bottom": Lb}


class CaseBuilder:
    """A model in m and kN whose load cases are dead (D), live or snow (L), wind (W) and wind uplift (U).

    Nodes are identified by their coordinates. The design code is drawn from `rng`, and one model in five has a stress
    limit instead.
    """

    def __init__(self, rng: np.random.Generator, structure: str = "frame") -> None:
        self._code = "en-1993" if rng.random() < 0.6 else "aisc-360"
        strength_limit = {"check": self._code}
        if rng.random() < 0.2:
            strength_limit = {"check": "stress", "tension": 300e3, "compression": 300e3}
        self.model = {
            "structure": structure,
            "units": dict(UNITS),
            "materials": {"steel": dict(_MATERIALS[self._code])},
            "catalogs": {},
            "nodes": [],
            "supports": [],
            "groups": [],
            "members": [],
            "loads": [{"case": "D", "self_weight": True}],
            "limits": [strength_limit],
        }
        self._node_ids: dict[Point, str] = {}
        self._true_lengths: dict[str, dict[str, float]] = {}
        self._spans: list[Span] = []

    def add_node(self, point: Point) -> str:
        """Return the id of the node at `point`, which is added unless it exists."""
        key = tuple(round(float(value), 6) + 0.0 for value in point)
        if key not in self._node_ids:
            self._node_ids[key] = f"N{len(self._node_ids) + 1}"
            self.model["nodes"].append({"id": self._node_ids[key], **dict(zip("xyz", key, strict=False))})
        return self._node_ids[key]

    def add_support(self, point: Point, fixed_dofs: str) -> None:
        self.model["supports"].append({"node": self.add_node(point), "fix": fixed_dofs.split()})

    def add_group(self, name: str, role: str, restraints: dict[str, float] | None = None) -> None:
        """Add a group. `restraints` are the lengths that both models state, for a slab or for purlins."""
        catalog, condition = _CATALOGS[self._code][role]
        self.model["catalogs"][catalog] = catalog
        group = {"name": name, "catalog": catalog, "material": "steel", **(restraints or {})}
        self.model["groups"].append(group | ({"filter": condition} if condition else {}))

    def add_members(
        self,
        group: str,
        points: list[Point],
        lengths: dict[str, float] | None = None,
        *,
        releases: tuple[str, ...] = (),
        loads: dict[str, dict[str, float]] | None = None,
    ) -> list[str]:
        """Add members through `points`, with `releases` at the two outer ends, and return their ids.

        `lengths` are the true lengths, by default each member's own. `loads` maps a case to uniform load components.
        """
        member_ids = []
        for index, (start, end) in enumerate(pairwise(points)):
            member_id = f"{group}-{len(self.model['members']) + 1}"
            member = {"id": member_id, "start": self.add_node(start), "end": self.add_node(end), "group": group}
            is_outer = {"start": index == 0, "end": index == len(points) - 2}
            if member_releases := [side for side in releases if is_outer[side]]:
                member["releases"] = member_releases
            self.model["members"].append(member)
            own_length = float(np.linalg.norm(np.subtract(end, start)))
            self._true_lengths[member_id] = lengths or state_lengths(own_length)
            for case, components in (loads or {}).items():
                self._add_load(case, {"member": member_id}, components)
            member_ids.append(member_id)
        return member_ids

    def add_nodal_load(self, case: str, point: Point, **components: float) -> None:
        self._add_load(case, {"node": self.add_node(point)}, components)

    def add_span(self, member_ids: list[str], *, is_cantilever: bool = False) -> None:
        self._spans.append(Span(tuple(member_ids), is_cantilever))

    def add_limit(self, check: str, **keys: object) -> None:
        self.model["limits"].append({"check": check, **keys})

    def build_case(self) -> Case:
        used_groups = {member["group"] for member in self.model["members"]}
        self.model["groups"] = [group for group in self.model["groups"] if group["name"] in used_groups]
        self.model["combinations"] = self._list_combinations()
        stated_model = deepcopy(self.model)
        groups = {group["name"]: group for group in stated_model["groups"]}
        keys = ("Ly", "Lz") if self.model["structure"] == "truss" else ("Ly", "Lz", "Lb_top", "Lb_bottom")
        for member in stated_model["members"]:
            lengths = self._true_lengths[member["id"]]
            member |= {key: round(float(lengths[key]), 6) for key in keys if key not in groups[member["group"]]}
        return Case(self.model, stated_model, tuple(self._spans))

    def _add_load(self, case: str, target: dict[str, str], components: dict[str, float]) -> None:
        self.model["loads"].append({"case": case, **target, **{k: round(float(v), 3) for k, v in components.items()}})

    def _list_combinations(self) -> list[dict]:
        cases = {load["case"] for load in self.model["loads"]}
        dead, live, wind, accompanying = _LOAD_FACTORS[self._code]
        combinations = [
            ("ULS gravity", "strength", {"D": dead, "L": live}),
            ("SLS gravity", "service", {"D": 1, "L": 1}),
        ]
        if "W" in cases:
            combinations.append(("ULS wind", "strength", {"D": dead, "L": accompanying, "W": wind}))
            combinations.append(("SLS wind", "service", {"D": 1, "L": 0.5, "W": 1}))
        if "U" in cases:
            combinations.append(("ULS uplift", "strength", {"D": 0.9, "U": wind}))
        return [{"name": name, "use": use, "factors": factors} for name, use, factors in combinations]


def draw_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Return a uniform sample rounded to one decimal, as a dimension or a load is on a drawing."""
    return round(float(rng.uniform(low, high)), 1)


def make_gravity_loads(dead: float, live: float, component: str) -> dict[str, dict[str, float]]:
    """Return downward loads in the cases D and L, along `component`, such as "wz"."""
    return {"D": {component: -dead}, "L": {component: -live}}
