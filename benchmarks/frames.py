"""Frame sizing beside enumeration, annealing, the usual practice and OpenSeesPy. Prints Markdown tables.

python benchmarks/frames.py [--quick | --references]
"""

import argparse
import json
import resource
from functools import partial
from pathlib import Path

import numpy as np
from buildings import build_small_frame, build_space_frame, build_tall_frame
from frame_peers import OpenSeesFrame, size_by_iterative_resizing
from markdown_tables import print_header, print_row
from sizing import measure_median_seconds, time_sizing
from threadpoolctl import threadpool_limits

from designfold import Structure, check, size

REFERENCES_PATH = Path(__file__).parent / "frame-references.json"
AXIAL_FORCE_INDICES = [0, 6]  # at the start and the end, among the 12 local end forces of OpenSees
SMALL_FRAMES = {f"small {seed}": partial(build_small_frame, seed, is_idealized=True) for seed in range(10)}
TALL_FRAMES = {
    f"{storey_count} storeys, {'aisc-360' if has_code_check else 'stress'}": partial(
        build_tall_frame, storey_count, has_code_check=has_code_check, is_idealized=True
    )
    for has_code_check in (False, True)
    for storey_count in (12, 18, 24)
}


def store_references() -> None:
    """Store the proven optimum of each small frame, and the best of three annealing runs on each tall frame."""
    references = {}
    for name, build_frame in (SMALL_FRAMES | TALL_FRAMES).items():
        method, seed_count, budget = ("exhaustive", 1, None) if name in SMALL_FRAMES else ("annealing", 3, 15_000)
        runs = [size(build_frame(), method=method, seed=seed, budget=budget) for seed in range(seed_count)]
        best = min(runs, key=lambda sized: sized.search.best.sort_key)
        assert best.feasible
        assert (best.search.stopped == "proven") == (name in SMALL_FRAMES)
        references[name] = {
            "method": method,
            "analyses": best.search.evaluations,
            "mass": best.search.objective,
            "design": best.design,
        }
        print_row(name, best.search.objective)
    REFERENCES_PATH.write_text(json.dumps(references, indent=1) + "\n", encoding="utf-8")


def print_search_quality(seed_count: int) -> None:
    """Print the default search beside the stored references and iterative resizing."""
    print_header(
        "Frame",
        "Reference",
        "Its analyses",
        "Ours",
        "Seeds as light",
        "Analyses to be as light",
        "Analyses in all",
        "Time",
        "Usual practice",
        "Saving",
    )
    references = json.loads(REFERENCES_PATH.read_text(encoding="utf-8"))
    for name, build_frame in (SMALL_FRAMES | TALL_FRAMES).items():
        structure = build_frame()
        reference = references[name]
        stored = check(structure, reference["design"])
        message = f"the reference design of {name!r} is out of date: run with --references"
        assert stored.feasible, message
        assert np.isclose(stored.objectives["mass"], reference["mass"]), message
        size(structure, budget=10)  # warm-up
        runs = [time_sizing(structure, reference["mass"] * (1 + 1e-9), seed) for seed in range(seed_count)]
        mass, analysis_count = np.median(
            [(run.sized.search.objective, run.sized.search.evaluations) for run in runs], axis=0
        )
        analyses_to_goal = np.median([run.analyses_to_goal for run in runs])
        seconds = np.median([run.seconds for run in runs])
        resizing_mass = size_by_iterative_resizing(structure)
        print_row(
            name,
            f"{reference['mass']:,.0f} lb",
            f"{reference['analyses']:,}",
            f"{mass:,.0f} lb",
            f"{sum(np.isfinite(run.analyses_to_goal) for run in runs)} of {seed_count}",
            f"{analyses_to_goal:g}",
            f"{analysis_count:g}",
            f"{seconds:.1f} s",
            f"{resizing_mass:,.0f} lb",
            f"{1 - mass / resizing_mass:z.1%}",
        )


def time_opensees_analysis(structure: Structure, section_indices: np.ndarray) -> float:
    """Return the seconds of one first-order OpenSees analysis with its fastest solver."""
    return min(
        measure_median_seconds(
            OpenSeesFrame.compute_end_forces, [OpenSeesFrame(structure, section_indices, system)] * 5
        )
        for system in OpenSeesFrame.SYSTEMS
    )


def print_speed(seed_count: int, code_check_flags: tuple[bool, ...]) -> None:
    """Print the time to size the space frame, in seconds and in OpenSees analyses."""
    print_header(
        "Space frame", "Mass", "Analyses in all", "Time", "One OpenSeesPy analysis", "In such analyses", "Peak memory"
    )
    for has_code_check in code_check_flags:
        structure = build_space_frame(has_code_check=has_code_check)
        runs = [time_sizing(structure, 0, seed) for seed in range(seed_count)]
        assert all(run.sized.feasible for run in runs)
        sized = runs[0].sized
        if not has_code_check:  # in first order, the two programs must agree
            forces = check(build_space_frame(has_code_check=False, is_idealized=True), sized.design).forces
            peer = OpenSeesFrame(structure, sized.search.design.rows, "BandSPD")
            axial_forces = np.abs(np.array(peer.compute_end_forces())[:, :, AXIAL_FORCE_INDICES])
            np.testing.assert_allclose(axial_forces.max(axis=2).T, np.abs(forces), atol=1e-8 * axial_forces.max())
        opensees_seconds = time_opensees_analysis(structure, sized.search.design.rows)
        mass, analysis_count, seconds = np.median(
            [(run.sized.search.objective, run.sized.search.evaluations, run.seconds) for run in runs], axis=0
        )
        peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB
        print_row(
            "aisc-360" if has_code_check else "stress",
            f"{mass:,.0f} lb",
            f"{analysis_count:g}",
            f"{seconds:.0f} s",
            f"{opensees_seconds:.3f} s",
            f"{seconds / opensees_seconds:,.0f}",
            f"{peak_megabytes:.0f} MB",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one run of one space frame: under five minutes")
    parser.add_argument("--references", action="store_true", help="run the reference methods and store what they find")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        if arguments.references:
            store_references()
        else:
            print_search_quality(seed_count=5)
            print_speed(
                seed_count=1 if arguments.quick else 5, code_check_flags=(True,) if arguments.quick else (False, True)
            )
