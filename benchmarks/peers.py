"""The peers: pymoo's genetic algorithms on designfold's solver, and OpenSeesPy's re-analysis."""

import numpy as np
import pymoo.core.problem
import pymoo.optimize
from opensees_loader import import_opensees
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM
from pymoo.operators.repair.rounding import RoundingRepair
from pymoo.operators.sampling.rnd import IntegerRandomSampling

from designfold import Design, Problem, Structure
from designfold._numerics import Floats

ops = import_opensees()


def run_genetic_algorithm(problem: Problem, budget: int, seed: int) -> float:
    """Return the best feasible objective of pymoo's GA, with its default settings and integer rounding."""
    operator_options = {"vtype": float, "repair": RoundingRepair()}
    algorithm = GA(sampling=IntegerRandomSampling(), crossover=SBX(**operator_options), mutation=PM(**operator_options))
    result = pymoo.optimize.minimize(_PymooAdapter(problem, 1), algorithm, ("n_eval", budget), seed=seed)
    return np.inf if result.F is None else float(result.F[0])


def run_nsga2(
    problem: Problem, budget: int, seed: int, *, sort_by_area: bool, distribution_index: float = 15
) -> Floats:
    """Return both objectives of each design that pymoo's NSGA-II evaluates, in order; infinite if infeasible.

    It uses the default population of 100, integer rounding and duplicate elimination. A gene indexes the catalog in
    file order, or by ascending area if `sort_by_area`. `distribution_index` applies to crossover and mutation.
    """
    operator_options = {"eta": distribution_index, "vtype": float, "repair": RoundingRepair()}
    algorithm = NSGA2(
        sampling=IntegerRandomSampling(),
        crossover=SBX(**operator_options),
        mutation=PM(**operator_options),
        eliminate_duplicates=True,
    )
    adapter = _PymooAdapter(problem, 2, sort_by_area)
    pymoo.optimize.minimize(adapter, algorithm, ("n_eval", budget), seed=seed)
    return np.vstack(adapter.archive)[:budget]


class _PymooAdapter(pymoo.core.problem.Problem):
    """A catalog problem as a pymoo problem. `archive` records the objectives of each evaluated population."""

    def __init__(self, problem: Problem, objective_count: int, sort_by_area: bool = False) -> None:
        catalog_sizes = np.array([len(catalog) for catalog in problem.catalogs])
        super().__init__(
            n_var=len(catalog_sizes),
            n_obj=objective_count,
            n_ieq_constr=1,
            xl=0 * catalog_sizes,
            xu=catalog_sizes - 1,
            vtype=int,
        )
        orders = [
            np.argsort(catalog["A"], kind="stable") if sort_by_area else range(len(catalog))
            for catalog in problem.catalogs
        ]
        self.problem = problem
        self.section_indices = np.concatenate(orders)
        self.offsets = np.cumsum(catalog_sizes) - catalog_sizes
        self.archive: list[Floats] = []

    def _evaluate(self, genes: Floats, out: dict[str, Floats]) -> None:
        designs = self.section_indices[self.offsets + genes.astype(int)]
        outcomes = [self.problem.function(Design(self.problem, section_indices)) for section_indices in designs]
        out["F"] = np.array([outcome.objective for outcome in outcomes])
        out["G"] = np.maximum(np.array([outcome.constraints for outcome in outcomes]) - 1e-9, 0).sum(axis=1)
        self.archive.append(np.where(out["G"][:, None] > 0, np.inf, out["F"].reshape(len(genes), -1)))


def begin_combination(step: int) -> None:
    """Start an OpenSees load pattern that acts only in load step `step`."""
    ops.timeSeries("Rectangular", step, step - 0.5, step + 0.5)
    ops.pattern("Plain", step, step)


def prepare_analysis(system: str) -> None:
    """Define a linear static OpenSees analysis with the equation solver `system`."""
    ops.constraints("Plain")
    ops.numberer("RCM")
    ops.system(system)
    ops.integrator("LoadControl", 1.0)
    ops.algorithm("Linear")
    ops.analysis("Static")


class OpenSeesTruss:
    """A truss of one material, built once. Each group's area is a parameter that is updated in place."""

    SYSTEMS = ("BandSPD", "ProfileSPD", "SparseSYM", "UmfPack")

    def __init__(self, structure: Structure, system: str) -> None:
        geometry = structure.geometry
        loading = structure.loading
        self.member_count = len(geometry.members)
        self.combination_count = len(loading.combinations)
        ops.wipe()
        ops.model("basic", "-ndm", len(geometry.axes), "-ndf", len(geometry.axes))
        for node, (point, fixed) in enumerate(zip(geometry.coordinates.tolist(), geometry.fixed, strict=True), 1):
            ops.node(node, *point)
            if fixed.any():
                ops.fix(node, *fixed.astype(int).tolist())
        ops.uniaxialMaterial("Elastic", 1, float(structure.groups[0].candidates.attributes["E"][0]))
        for group in range(len(structure.groups)):
            ops.parameter(group + 1)
        for member, (ends, group) in enumerate(
            zip((geometry.ends + 1).tolist(), geometry.group.tolist(), strict=True), 1
        ):
            ops.element("Truss", member, *ends, 1.0, 1)
            ops.addToParameter(group + 1, "element", member, "A")
        # Self-weight is omitted, which can only shorten the peer's time.
        for step, forces in enumerate(np.moveaxis(loading.forces @ loading.factors, 2, 0), 1):
            begin_combination(step)
            for node in np.flatnonzero(forces.any(axis=1)).tolist():
                ops.load(node + 1, *forces[node].tolist())
        prepare_analysis(system)

    def compute_forces(self, areas: Floats) -> list[list[float]]:
        """Re-analyse with the group `areas` and one factorization, and return each combination's member forces."""
        ops.reset()
        for group, area in enumerate(areas.tolist(), 1):
            ops.updateParameter(group, area)
        ops.algorithm("Linear", "-factorOnce")
        forces = []
        for _ in range(self.combination_count):
            ops.analyze(1)
            forces.append([ops.basicForce(member)[0] for member in range(1, self.member_count + 1)])
        return forces
