"""Run all benchmarks, or the named ones: `python -m benchmarks [NAME ...] [--data FOLDER]`."""

import importlib
from pathlib import Path

from benchmarks.harness import argument_parser, print_table

known = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("*.py"))
    if "\ndef rows(" in path.read_text("utf-8")
]
parser = argument_parser()
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(known):
    parser.error(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(known)}")
modules = (importlib.import_module(f"benchmarks.{name}") for name in arguments.names or known)
print_table((module.rows for module in modules), arguments.data)
