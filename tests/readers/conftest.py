import subprocess
from pathlib import Path

import pytest

ROUTES = """<routes>
  <vType id="walker" vClass="pedestrian"/>
  <route id="r" edges="ab bc"/>
  <person id="f.0" depart="0" type="walker"><walk edges="ab"/></person>
  <container id="box" depart="1"><stop lane="ab_0" duration="20"/></container>
  <flow id="f" route="r" begin="3" end="40" period="10"/>
</routes>"""


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes as a file."""

    def save(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture(scope="session")
def sumo_home():
    return Path(pytest.importorskip("sumo").SUMO_HOME)


@pytest.fixture(scope="session")
def town(tmp_path_factory, sumo_home):
    """Two streets from 44.5° N, 11.3° E, with four cars, a container, and a person who shares a car's id."""
    folder = tmp_path_factory.mktemp("town")
    places = {"a": (11.3, 44.5), "b": (11.305, 44.501), "c": (11.306, 44.505)}
    nodes = "".join(f'<node id="{name}" x="{x}" y="{y}"/>' for name, (x, y) in places.items())
    edges = "".join(f'<edge id="{a}{b}" from="{a}" to="{b}" speed="15"/>' for a, b in ("ab", "bc"))
    (folder / "town.nod.xml").write_text(f"<nodes>{nodes}</nodes>")
    (folder / "town.edg.xml").write_text(f"<edges>{edges}</edges>")
    (folder / "town.rou.xml").write_text(ROUTES)
    command = ["-n", "town.nod.xml", "-e", "town.edg.xml", "--proj.utm", "-o", "town.net.xml"]
    subprocess.run([sumo_home / "bin/netconvert", *command], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def run_sumo(town, sumo_home, tmp_path_factory):
    """Have SUMO write the town's trace."""

    def run(name, options=""):
        path = tmp_path_factory.mktemp("run") / name
        command = ["-n", "town.net.xml", "-r", "town.rou.xml", "--fcd-output", path, *options.split()]
        subprocess.run([sumo_home / "bin/sumo", *command], cwd=town, check=True, capture_output=True)
        return path

    return run
