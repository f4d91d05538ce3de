"""The scenarios that need no data: a TOML file each, whose first line says what it is."""

from pathlib import Path

from offramp.errors import InputError, tell

BUILT_IN = "highway"
NAMES = (
    *(BUILT_IN, "rush-hour", "milliseconds", "heavy", "classes", "sparse"),
    *("urban", "v2v", "devices", "low-power", "all-freedoms"),
    *("streets", "navigation", "inference", "batteries"),
)

# Scores compare only within an edition, so raise it with any change to these, their files or the bound.
EDITION = 2
BENCHMARK = NAMES
EDITION_KEYS = {"offload.drop": True}  # so that no policy gains by losing tasks that another must keep


def is_named(source: object) -> bool:
    """Whether it is a built-in scenario's name. A `Path` always means a file."""
    return isinstance(source, str) and source in NAMES


def file_of(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.toml")


def description_of(name: str) -> str:
    return file_of(name).read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def check_namesakes(name: str) -> None:
    """Refuse or name a file or folder of the user's that a built-in name would hide."""
    if name != BUILT_IN and Path(name).is_file():  # the default has to work in any folder
        raise InputError(
            f"{name} is both a built-in scenario and a file here: write ./{name} for the file, or rename it"
        )
    for path in (Path(name), Path(f"{name}.toml")):
        if path.exists() and not (path / "run.json").exists():  # results, as from `--out urban`
            tell(f"{name} is the built-in scenario; write ./{path} for your own")
