"""Verify one design with the eigenvalue solver and with OpenSees."""

from dataclasses import dataclass

from .buckling import BucklingAnalysis
from .load_path import find_stable_load_factor
from .loads import combine_loads, select_combinations
from .mesh import build_mesh
from .serviceability import Span, find_worst_service_ratio

MIN_LOAD_FACTOR = 1.0
MAX_SERVICE_RATIO = 1.03


@dataclass(frozen=True)
class Verification:
    """The worst results over the combinations, and where they occur. `path_factor` is at most 1."""

    buckling_factor: float
    buckling_location: str
    path_factor: float
    path_combination: str
    service_ratio: float
    service_location: str

    @property
    def load_factor(self) -> float:
        """The lowest load factor at which either analysis finds an instability."""
        return min(self.buckling_factor, self.path_factor) if self.path_factor < 1 else self.buckling_factor

    @property
    def is_unstable(self) -> bool:
        return self.load_factor < MIN_LOAD_FACTOR

    @property
    def exceeds_service_limit(self) -> bool:
        return self.service_ratio > MAX_SERVICE_RATIO

    @property
    def is_safe(self) -> bool:
        return not (self.is_unstable or self.exceeds_service_limit)


def find_buckling_factor(model: dict, design: dict[str, str]) -> tuple[float, str]:
    """Return the lowest eigenvalue over the strength combinations, and its member and combination."""
    mesh = build_mesh(model, design, element_count=4 if model["structure"] == "truss" else 6)
    analysis = BucklingAnalysis(mesh)
    results = []
    for combination in select_combinations(model, "strength"):
        mode = analysis.find_lowest_mode(combine_loads(mesh, combination["factors"]))
        results.append((float(mode.load_factor), f"{mode.member_id} under {combination['name']}"))
    return min(results)


def find_path_factor(model: dict, design: dict[str, str]) -> tuple[float, str]:
    """Return the lowest stable load factor, up to 1, over the strength combinations, and its combination."""
    mesh = build_mesh(model, design, element_count=4)
    return min(
        (find_stable_load_factor(mesh, combine_loads(mesh, combination["factors"])), combination["name"])
        for combination in select_combinations(model, "strength")
    )


def verify_design(model: dict, design: dict[str, str], spans: tuple[Span, ...]) -> Verification:
    """Analyse `model` with the section that `design` names for each group."""
    return Verification(
        *find_buckling_factor(model, design),
        *find_path_factor(model, design),
        *find_worst_service_ratio(build_mesh(model, design, element_count=8), spans),
    )
