"""python -m benchmarks [CASE ...]: print a table of ratios."""

import argparse
import pkgutil
from importlib import import_module

from benchmarks import cases
from rwlm.kernels import target
from rwlm.kernels.threads import thread_count


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(known)}; by default all")
    names = parser.parse_args().cases or known
    if unknown := set(names) - set(known):
        parser.error(f"no such case: {', '.join(unknown)}")
    print(f"{target.CPU}, {target.LANES * 32}-bit vectors, {thread_count()} threads\n")
    print("| Work | Unit | rwlm | Against | Its figure | Ratio |\n|---|---|--:|---|--:|--:|")
    for name in names:
        for row in import_module(f"benchmarks.cases.{name}").rows():
            print(row, flush=True)


main()
