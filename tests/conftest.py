import contextlib
import io
import json
import os
import signal
from pathlib import Path
from typing import NamedTuple

import pytest

from offramp.cli import main
from offramp.storage import cache_folder

# Each test has a store of its own, but all share compiled code.
os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder("compiled")))


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("OFFRAMP_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


@pytest.fixture
def quick_bound(monkeypatch):
    """For tests that never read the lower bound, whose prices take longer than a small study's runs."""
    monkeypatch.setattr("offramp.vehicular.episodes.bound.TASK_STEPS", 0)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


class Printed(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `offramp` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with (
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.redirect_stderr(io.StringIO()) as err,
        ):
            status = main(list(map(str, arguments)))
        return Printed(status, out.getvalue(), err.getvalue())

    return run


@pytest.fixture
def usual_ctrl_c():
    """A test runner may have been started with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
