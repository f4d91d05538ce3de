"""Flags and printing that the commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from offramp.studies.result import Result

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document and nothing else.")]
Out = Annotated[Path | None, Parameter(help="Folder for the report, tables and figures.")]
Overwrite = Annotated[bool, Parameter(help="Replace results that are already at --out.")]
Jobs = Annotated[int | None, Parameter(help="Local cores to use. Default: all, for work that is long enough.")]
Cluster = Annotated[str | None, Parameter(help="Address of a Dask scheduler to send the runs to.")]


def present(
    study: Callable[[], "Result"], *, as_json: bool, out: Path | None = None, overwrite: bool = False
) -> "Result":
    """Run a study, print its result and save it. An `out` that is taken is refused before the work starts."""
    from offramp.studies.result import check_out_folder

    if out is not None:
        check_out_folder(out, overwrite=overwrite)
    result = study()
    print(json.dumps(result.to_json(), allow_nan=False) if as_json else result)
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result
