"""The experiments of Gao (2019), chapters 3 to 6, in one run on one thread. Prints Markdown tables.

python benchmarks/thesis.py [--quick]
"""

import argparse

import fronts
import manifolds
import two_stage
from threadpoolctl import threadpool_limits

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer seeds and shorter runs")
    quick = parser.parse_args().quick
    with threadpool_limits(1):
        for benchmark in (manifolds, fronts, two_stage):
            benchmark.main(quick)
