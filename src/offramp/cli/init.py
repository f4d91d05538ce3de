from pathlib import Path

from offramp.cli.options import Json, present


def init(folder: Path, /, *, as_json: Json = False) -> None:
    """Write a commented scenario and example tables that run as they are. No file is overwritten.

    Parameters
    ----------
    folder
        Where to write them; it is made if need be.
    """
    from offramp.studies.init import init as study

    present(lambda: study(folder), as_json=as_json)
