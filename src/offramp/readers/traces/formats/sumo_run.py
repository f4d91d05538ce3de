"""A SUMO configuration as a trace: run it, and write nothing among the user's files."""

import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

from offramp.errors import InputError, import_extra, tell
from offramp.readers import limits
from offramp.readers.source import BLOCK_BYTES, Stream, existing_file
from offramp.readers.trace import Trace
from offramp.readers.xml import elements, feed, new_parser, root_of, tree_of
from offramp.storage import digest

# What these sections set is where results go and who may connect, not how traffic moves.
DROPPED_SECTIONS = {"configuration", "output", "report", "traci_server", "gui_only"}
OUTPUT_OPTION = r"(output|dump|log|\.file)$|^save-|^(summary|tripinfo|vehroutes?|netstate)$"
# The attributes that name files to read. Any other file in an element is an output.
INPUTS = {("include", "href"), ("edgeData", "edgesFile"), ("laneData", "edgesFile")}
INPUTS |= {(element, "file") for element in ("rerouter", "variableSpeedSign", "calibrator")}
NO_SCHEMAS = [f"--xml-validation{kind}=never" for kind in ("", ".net", ".routes")]
ROOTS = ("configuration", "sumoConfiguration", "launch")


def is_configuration(path: Path) -> bool:
    """Whether it is SUMO's configuration, under any name, or the launch file of Veins."""
    return path.suffix.lower() == ".sumocfg" or root_of(path) in ROOTS


def _launched(path: Path, launch: ElementTree.Element) -> tuple[Path, list[str]]:
    """The configuration that a launch file names, and SUMO's options for any seed that it sets."""
    base = next((path.parent / each.get("path", "") for each in launch.findall("basedir")), path.parent)
    folder = base if os.path.isdir(base) else path.parent  # noqa: PTH112  (it may be another machine's)
    copies = launch.findall("copy")
    if renamed := [copy.get("name") for copy in copies if copy.get("name") not in (None, copy.get("file"))]:
        raise InputError(
            f"{path}: it renames a file to {renamed[0]!r}; give a configuration that runs in place"
        )
    setups = [copy.get("file", "") for copy in copies if copy.get("type") == "config"]
    if not setups:
        raise InputError(f'{path}: this launch file has no <copy> with type="config"')
    seeds = [f"--seed={seed.get('value')}" for seed in launch.findall("seed")]
    return existing_file(folder / setups[-1]), [*seeds[:1], "--random=false"]


class SumoConfiguration:
    def __init__(self, path: Path) -> None:
        self._given = path
        self._seed: list[str] = []
        if (root := tree_of(path, limits.SETTINGS_BYTES)).tag == "launch":
            path, self._seed = _launched(path, root)
            root = tree_of(path, limits.SETTINGS_BYTES)
        self.path = path
        self._files = {
            option.tag: self._files_in(option.get("value") or option.get("v") or option.text or "", path)
            for option in root.iter()
            if not re.search(OUTPUT_OPTION, option.tag)
        }
        networks = [file for name in ("net-file", "net", "n") for file in self._files.get(name, [])]
        if not networks:
            raise InputError(f"{path}: it names no net-file that exists")
        self.network = networks[0]

    def inputs(self) -> list[Path]:
        """Every file that the run reads, included ones too."""
        named = (file for files in self._files.values() for file in files)
        return self._with_included([self._given, self.path, *named], (self._given, self.path, self.network))

    def additional_files(self) -> list[Path]:
        """The files that may hold polygons, included ones too."""
        named = [
            file for name in ("additional-files", "additional", "a") for file in self._files.get(name, [])
        ]
        return [path for path in self._with_included(named) if root_of(path) is not None]

    def _with_included(self, files: list[Path], unread: tuple[Path, ...] = ()) -> list[Path]:
        found = list(dict.fromkeys(files))
        for path in found:  # grows as it goes
            if path not in unread:
                found += [file for file in dict.fromkeys(self._included_by(path)) if file not in found]
        return found

    def run(self, read: Callable[[Path], Trace]) -> Trace:
        """Run SUMO in a temporary folder and read its floating-car data."""
        with tempfile.TemporaryDirectory(prefix="offramp-") as temporary:
            folder = Path(temporary).resolve()
            setup = folder / "run.sumocfg"
            # SUMO itself sorts the options into sections, whatever short names the user chose.
            self._sumo(folder, "-c", self.path.resolve(), "--save-configuration", setup)
            tell(f"Running SUMO on {self.path.name!r}; its trace is kept for next time.")
            tree = ElementTree.parse(setup)
            for section in tree.getroot():
                for option in list(section):
                    unwanted = section.tag in DROPPED_SECTIONS or re.search(OUTPUT_OPTION, option.tag)
                    if unwanted and not option.tag.startswith("fcd-output.filter"):
                        section.remove(option)
                    elif files := self._files_in(option.get("value", ""), setup):
                        names = option.get("value", "").split(",")
                        if len(files) == len(names):  # or else SUMO will say which is missing
                            option.set("value", ",".join(self._silenced(file, folder) for file in files))
            tree.write(setup)
            trace = folder / "offramp.fcd.xml"
            output = ["--fcd-output", trace.name, "--fcd-output.attributes", "x,y,speed"]
            output += ["--no-step-log", "--no-warnings"]
            self._sumo(folder, "-c", setup, *output, *self._seed)
            try:
                return read(trace)
            except InputError as error:
                raise type(error)(str(error).replace(str(trace), str(self.path))) from None

    def _silenced(self, path: Path, folder: Path) -> str:
        """A file that SUMO can read in place of `path`, without writing the outputs that it names.

        SUMO's --output-prefix cannot move those: it goes after a file's own folder, and so its drive.
        """
        if root_of(path) is None or not _names_files(path):
            return str(path)
        copy = folder / f"{digest([os.fsencode(path)])}.xml"
        if copy.exists():
            return str(copy)
        with copy.open("w", encoding="utf-8") as file:
            writer, parser = XMLGenerator(file), new_parser(path)

            def start(name: str, attributes: dict[str, str]) -> None:
                for key in _file_keys(name, attributes):
                    if (name, key) not in INPUTS:
                        attributes[key] = "NUL"  # on every system, SUMO's name for no output
                    else:
                        files = self._files_in(attributes[key], path)
                        found = ",".join(self._silenced(each, folder) for each in files)
                        attributes[key] = found or str(path.parent / attributes[key])
                writer.startElement(name, AttributesImpl(attributes))

            parser.StartElementHandler, parser.EndElementHandler = start, writer.endElement
            list(feed(parser, path))
        return str(copy)

    def _sumo(self, folder: Path, *arguments: str | Path) -> None:
        done = subprocess.run(
            [_find_sumo(), *NO_SCHEMAS, *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise InputError(f"{self.path}: SUMO failed: {' '.join(done.stderr.split())[-500:]}")

    @staticmethod
    def _files_in(value: str, holder: Path) -> list[Path]:
        names = os.path.expandvars(value).replace("%20", " ").split(",")
        paths = (holder.parent / os.path.expanduser(name.strip()) for name in names)  # noqa: PTH111
        return [path.resolve() for path in paths if os.path.isfile(path)]  # noqa: PTH113  (never raises)

    def _included_by(self, path: Path) -> list[Path]:
        if root_of(path) is None or not _names_files(path):
            return []
        files = []
        for name, attributes in elements(path):
            for key in _file_keys(name, attributes):
                if re.search(r"^[^/\\]{2,}:\d+$", attributes[key]):
                    raise InputError(f"{path}: <{name}> would have SUMO send output to {attributes[key]!r}")
                if (name, key) in INPUTS:
                    files += self._files_in(attributes[key], path)
        return files


def _file_keys(element: str, attributes: dict[str, str]) -> list[str]:
    """The attributes that name files."""
    if element == "param":
        return ["value"] if attributes.get("key", "").endswith("file") and "value" in attributes else []
    return [key for key in ("file", "output", "dest", "href", "edgesFile") if attributes.get(key)]


def _names_files(path: Path) -> bool:
    """Whether it may name other files, by a quick look that spares parsing large route files on every run."""
    with io.BufferedReader(Stream(path)) as file:
        while chunk := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
            text = chunk.replace(b"\0", b"")
            if any(
                re.search(word + rb"(\s*=|[\"'])", text) for word in (b"href", b"file", b"output", b"dest")
            ):
                return True
    return False


def _find_sumo() -> str:
    """The user's own SUMO, or else the extra's."""
    home = os.environ.get("SUMO_HOME")
    own = (home and shutil.which("sumo", path=Path(home) / "bin")) or shutil.which("sumo")
    return own or str(Path(import_extra("sumo", "sumo").SUMO_HOME) / "bin" / "sumo")
