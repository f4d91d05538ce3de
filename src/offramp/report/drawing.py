"""Charts as SVG and PDF.

Vega runs in QuickJS and not in vl-convert's V8, which takes longer to start than a small report takes to
draw, and aborts the process where `ulimit -v` denies it 64 GB of address space.
"""

import contextlib
import functools
import gzip
import json
import math
import os
import re
import threading
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import quickjs
import vl_convert

from offramp.report.content import Chart
from offramp.storage import cache_folder, write_atomically

CHARTS_PER_THREAD = 4  # each thread loads Vega, which takes as long as two or three charts
MOST_THREADS = 4
_EXPORT = "window.vegaEmbed = vegaEmbed;"  # with a snippet of our own, bundling starts no V8


@functools.cache
def vega_script() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script. Bundling takes a second, so the result is kept."""
    path = cache_folder("report") / f"vega-{vl_convert.__version__}.js.gz"  # type: ignore[attr-defined]
    with contextlib.suppress(OSError, EOFError, zlib.error):  # gzip has a checksum
        if script := gzip.decompress(path.read_bytes()).decode():
            return script
    script = vl_convert.javascript_bundle(_EXPORT)
    with contextlib.suppress(OSError):
        write_atomically(path, gzip.compress(script.encode(), compresslevel=1))
    return script


def drawn(charts: Sequence[Chart]) -> list[dict[str, bytes]]:
    """Each chart in each format, by suffix. QuickJS releases the GIL, so threads share the work."""
    if not charts:
        return []
    script, here = vega_script(), threading.local()  # a context must stay in its own thread

    def as_svg(chart: Chart) -> str:
        if not hasattr(here, "vega"):
            here.vega = quickjs.Context()
            here.vega.eval(files("offramp.report").joinpath("templates/headless.js").read_text("utf-8"))
            here.vega.eval(script)
        here.vega.get("draw")(json.dumps(chart))
        while here.vega.execute_pending_job():
            pass
        if (svg := here.vega.get("svg")) is None:
            raise RuntimeError(f"Vega could not draw a chart: {here.vega.get('fault')}")
        return _renumbered(svg)

    threads = min(math.ceil(len(charts) / CHARTS_PER_THREAD), os.cpu_count() or 1, MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    try:
        return [{"pdf": vl_convert.svg_to_pdf(svg), "svg": svg.encode()} for svg in pool.map(as_svg, charts)]
    finally:
        pool.shutdown(cancel_futures=True)


def _renumbered(svg: str) -> str:
    """Vega's ids count on from the thread's earlier charts, which differ from run to run."""
    ids: dict[str, str] = {}
    id_in_tag = r"(clip|gradient_)\d+(?=\)?\"[^<>]*>)"
    return re.sub(id_in_tag, lambda found: ids.setdefault(found[0], f"{found[1]}{len(ids)}"), svg)
