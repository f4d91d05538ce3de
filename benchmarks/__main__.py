"""Run all benchmarks, or the named ones: `python -m benchmarks [NAME ...] [--data FOLDER]`."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import argument_parser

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

failed = []
for name in arguments.names or known:
    print(f"\n## {name}\n", flush=True)
    # A process each, so that no benchmark's memory or imports count in another's.
    if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", "--data", arguments.data]):
        failed.append(name)
if failed:
    sys.exit(f"failed: {', '.join(failed)}")
