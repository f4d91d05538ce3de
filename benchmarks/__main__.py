"""Measure the tables of docs/results/, and write each into its page as soon as it is done."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import QUICK_VARIABLE, empty_cache, machine
from benchmarks.tables import publish

# Each is a function of this package. A module's name stands for all its tables.
TABLES = """
    simulation.rates simulation.against_release simulation.scaling simulation.overload simulation.memory
    buildings.speed buildings.preparing
    environments.steps environments.parallel
    commands.by_size commands.first_use commands.reports commands.many_runs features.by_size
    learning.updates learning.acting learning.whole_command
    random_scenarios.leads random_scenarios.radios
    policies.against_sq_ddto policies.learners policies.freedoms bounds.gaps
    graph_policies.under_load graph_policies.alone graphs.parts
    reading.traces reading.tasks reading.large_traces swarms.runs planning.bologna planning.buildings
    assignment.facility_location assignment.generalized assignment.three_limits assignment.scale
    rehearsal.sender rehearsal.predictions assignment_ablation.parts
""".split()  # noqa: SIM905

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"a module, or one of {', '.join(TABLES)}")
parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of the public data sets")
parser.add_argument("--quick", action="store_true", help="only check that they run: tiny inputs, no page")
arguments = parser.parse_args()
names = {name: {name, name.split(".")[0]} for name in TABLES}
if unknown := set(arguments.names).difference(*names.values()):
    parser.error(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(TABLES)}")
chosen = [name for name in TABLES if not arguments.names or names[name] & set(arguments.names)]

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # users have the bytecode cache
os.environ[QUICK_VARIABLE] = "1" if arguments.quick else ""
failed, start = [], time.perf_counter()
for name in chosen:
    print(f"\n## {name}, from minute {(time.perf_counter() - start) / 60:.1f}\n", flush=True)
    # A process each, so that no table's memory, stored runs or failure count in another's.
    with empty_cache():
        if subprocess.call([sys.executable, "-m", "benchmarks.tables", name, arguments.data.resolve()]):
            failed.append(name)
minutes = (time.perf_counter() - start) / 60
print(f"\nThat took {minutes:.1f} minutes.")
if not arguments.names and not arguments.quick:
    publish("machine", [machine(minutes)])
if failed:
    again = f"{sys.executable} -m benchmarks {' '.join(failed)} --data {arguments.data}"
    sys.exit(f"Some tables failed, and keep their old figures. To try them again:\n  {again}")
