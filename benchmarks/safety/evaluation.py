"""Size one generated structure with and without its true lengths, and verify the result."""

from dataclasses import dataclass
from time import perf_counter

from threadpoolctl import threadpool_limits

from designfold import InputError, build_structure, size

from .families import generate_case
from .verification import Verification, verify_design


@dataclass(frozen=True)
class Sizing:
    """The outcome of `size`. `status` is "feasible", "infeasible" or "refused", and `message` explains the last two."""

    status: str
    message: str = ""
    design: dict[str, str] | None = None
    mass: float | None = None


@dataclass(frozen=True)
class Evaluation:
    """One case's results. `verified_design` and `verification` are None if there is no feasible design to verify."""

    family: str
    seed: int
    default: Sizing
    stated: Sizing
    verified_design: dict[str, str] | None
    verification: Verification | None
    sizing_seconds: float
    verification_seconds: float

    @property
    def mass_ratio(self) -> float | None:
        return self.default.mass / self.stated.mass if self.default.mass and self.stated.mass else None


def size_model(model: dict) -> Sizing:
    try:
        result = size(build_structure(model)).to_json()
    except InputError as error:
        return Sizing("refused", str(error).splitlines()[0])
    if not result["feasible"]:
        return Sizing("infeasible", f"utilization {result['utilization']}")
    return Sizing("feasible", design=result["design"], mass=result["objectives"]["mass"])


def evaluate_case(family: str, seed: int, verify_stated: bool = False) -> Evaluation:
    """Size both models of a case, and verify the default design or, with `verify_stated`, the other.

    Either design is verified in the default model, which has the restraints that physically exist.
    """
    case = generate_case(family, seed)
    with threadpool_limits(1):
        start_time = perf_counter()
        default = size_model(case.model)
        stated = size_model(case.stated_model)
        sized_time = perf_counter()
        design = (stated if verify_stated else default).design
        verification = verify_design(case.model, design, case.spans) if design else None
    verification_seconds = perf_counter() - sized_time
    return Evaluation(
        family, seed, default, stated, design, verification, sized_time - start_time, verification_seconds
    )
