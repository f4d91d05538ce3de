"""Rehearsals against real servers on loopback. Only counts, bytes and lower bounds on times are asserted."""

import http.server
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import offramp
from offramp.studies.rehearse import sender, timing, traffic
from offramp.studies.rehearse.result import Rehearsal
from offramp.studies.rehearse.tally import TIME_OUT, Delays, Measured

ROOT = Path(__file__).parents[2]
SERVERS = pl.DataFrame({"server": ["a", "b"], "scheduling": "fifo"})
PLAN = pl.DataFrame(
    {"device": ["cam-1", "cam-2", "arm"], "server": ["a", "b", "b"], "backup": ["b", "a", None]}
)
DEVICES = PLAN.select(
    "device",
    data_mb=pl.Series([0.2, 0.001, 0]),
    link_mbps=1000,
    runtime_s=0.002,
    period_s=pl.Series([0.05, 0.05, 0.1]),
    trigger=pl.Series(["belt", "belt", None]),
    deadline_s=60,
)


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes


class Service(http.server.ThreadingHTTPServer):
    """`reply` gives each request's status and headers."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.reply = [], lambda request: (200, {})
        self.streams_s = 0  # between an answer's headers and its body
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.endpoints = pl.DataFrame({"server": ["a", "b"], "url": [f"{self.url}/a", f"{self.url}/b"]})

    def handle_error(self, *_):
        """Some tests hang up."""

    def counts(self):
        return Counter((one.headers["Offramp-Device"], one.path, len(one.body)) for one in self.requests)

    def rehearse(self, devices=DEVICES, servers=SERVERS, **flags):
        flags = {"plan": PLAN, "endpoints": self.endpoints, "seconds": 0.2, "timeout": 60} | flags
        return offramp.rehearse(devices, servers, **flags)

    def arguments(self):
        for name, table in {"d": DEVICES, "s": SERVERS, "p": PLAN, "e": self.endpoints}.items():
            table.write_csv(f"{name}.csv")
        return "rehearse", "d.csv", "s.csv", "--plan", "p.csv", "--endpoints", "e.csv"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        request = Request(self.path, dict(self.headers), self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        status, headers = self.server.reply(request)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": 1}.items():
            self.send_header(name, value)
        self.end_headers()
        time.sleep(self.server.streams_s)
        self.wfile.write(b".")

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with Service() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_each_device_sends_its_tasks_and_bytes_to_its_server(service, command, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "Bearer s3cret\n")
    service.endpoints = service.endpoints.with_columns(pl.col("url") + "?key=s3cret")
    flags = "--seconds", 0.5, "--header", "Authorization=MY_TOKEN", "--json", "--out", "out"
    printed = command(*service.arguments(), *flags)
    assert service.counts() == {
        ("cam-1", "/a?key=s3cret", 200_000): 10,
        ("cam-2", "/b?key=s3cret", 1_000): 10,
        ("arm", "/b?key=s3cret", 0): 5,
    }
    assert {one.headers["Authorization"] for one in service.requests} == {"Bearer s3cret"}
    assert (printed.status, printed.json["status"], printed.json["holds"]) == (0, "too_short", None)
    assert "299 tasks" in printed.json["answer"]
    assert "takes --seconds 30 or more" in printed.err
    assert "the devices' own links" in printed.json["not_exercised"]
    camera = printed.json["devices"]["cam-1"]
    assert (camera["sent"], camera["failed"], camera["on_time"]) == (10, 0, 1)
    assert camera["predicted"] == pytest.approx(
        {"on_time": 1, "mean_delay_s": 0.002, "p99_delay_s": 0.002}, 0.01
    )
    assert "20 tasks a second, 32 Mbit/s" in printed.err
    saved = b"".join(file.read_bytes() for file in Path("out").rglob("*.*"))
    assert b"s3cret" not in saved + (printed.out + printed.err).encode()
    assert re.search("Measured.*Predicted", Path("out/figures/delays-1.svg").read_text("utf-8"), re.DOTALL)


def test_no_answer_holds_back_a_task(service):
    everyone = threading.Barrier(10)
    service.reply = lambda _: (everyone.wait(30), (200, {}))[1]
    result = service.rehearse(on_time=0.1)
    assert (result.devices["sent"].sum(), result.devices["failed"].sum(), result.status) == (10, 0, "held")


def test_failures_count_by_cause_and_no_redirect_is_followed(service, command):
    service.reply = lambda one: (307, {"Location": "/elsewhere"}) if one.body else (503, {})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        service.endpoints[0, "url"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        printed = command(*service.arguments(), "--seconds", 0.2, "--json")
    assert {name: one["failures"] for name, one in printed.json["devices"].items()} == {
        "cam-1": {"connection refused or unreachable": 4},
        "cam-2": {"status 307": 4},
        "arm": {"status 503": 2},
    }
    assert (printed.status, printed.json["holds"], len(service.requests)) == (3, False, 6)


def test_a_task_with_no_answer_times_out(service):
    over = threading.Event()
    service.reply = lambda _: (over.wait(30), (200, {}))[1]
    result = service.rehearse(server="a", timeout=0.05)
    over.set()
    assert result.failures.rows() == [("cam-1", "a", TIME_OUT, 4)]
    assert "4 failed (time-out)" in result.answer
    assert "--timeout is under the deadline of cam-1" in result.assumptions[1]
    assert result.devices.select("on_time", "mean_delay_s").row(0) == (0, None)


def test_a_failover_a_sample_file_and_a_devices_own_url(service, tmp_path):
    (sample := tmp_path / "frame.jpg").write_bytes(content := os.urandom(150_000))
    own = pl.DataFrame({"server": "b", "url": f"{service.url}/arm", "device": "arm"})
    service.endpoints = pl.concat([service.endpoints, own], how="diagonal")
    service.rehearse(without="a", body=f"cam-1={sample}")
    assert service.counts() == {("cam-1", "/b", 150_000): 4, ("cam-2", "/b", 1_000): 4, ("arm", "/arm", 0): 2}
    assert {one.headers["Content-Type"] for one in service.requests if one.body == content} == {"image/jpeg"}
    assert "did not hold without b: there is no backup for arm" in service.rehearse(without="b").answer


def test_a_plan_that_leaves_a_device_out_holds_only_on_a_chosen_server(service):
    flags = {"plan": PLAN.head(2), "on_time": 0.1}
    assert "did not hold: it gives no server to arm" in service.rehearse(**flags).answer
    assert "held on a at rates 30 % higher:" in service.rehearse(**flags, server="a", growth="30%").answer


def test_a_sample_file_that_is_larger_than_data_mb_needs_longer_on_the_links(service, tmp_path):
    (sample := tmp_path / "frame.jpg").write_bytes(bytes(100_000))
    result = service.rehearse(DEVICES.with_columns(link_mbps=8), body=sample)
    assert result.devices["links_s"].to_list() == pytest.approx([0.2, 0.1, 0.1])
    assert "not of the size data_mb" in result.assumptions[1]


@pytest.mark.parametrize(("report", "gpu_s"), [("", 0), ("cpu;dur=0.1, gpu;dur=1, gpu;dur=2", 0.003)])
def test_work_after_the_headers_or_beyond_a_report_is_not_taken_for_transport(service, report, gpu_s):
    service.reply, service.streams_s = lambda _: (200, {"Server-Timing": report}), 0.2
    result = service.rehearse(alone=True, server="a")
    assert result.runtimes["runtime_s"].min() > 0.1
    assert result.runtimes.get_column("gpu_runtime_s", default=[0])[0] == pytest.approx(gpu_s)
    assert ("more than Server-Timing reported" in " ".join(result.remarks)) == bool(report)


@pytest.mark.skipif(not hasattr(socket, "TCP_QUICKACK"), reason="only Linux acknowledges on request")
def test_a_body_that_waits_for_an_acknowledgement_is_not_taken_for_work(service, monkeypatch):
    monkeypatch.setattr(Handler, "disable_nagle_algorithm", False)
    monkeypatch.setattr(timing, "MOST_OVERHEAD_S", 0.035)
    monkeypatch.setattr(sender, "MOST_SAMPLES", 8)
    service.reply = lambda _: (200, {"Server-Timing": "cpu;dur=1"})
    runtimes = service.rehearse(alone=True, server="b", seconds=60).runtimes
    assert runtimes["runtime_s"].is_between(0.001, 0.035).to_list() == [True] * 16
    assert runtimes["transport_s"].max() > 0.035


def test_a_services_handling_of_a_request_is_work_and_the_networks_jitter_is_not(service):
    sent = service.rehearse(server="a")
    samples = [
        sender.Sample(0, delay_s=head_s + 0.002, head_s=head_s, tail_s=0, reported_s=0.009, gpu_s=0.004)
        for head_s in (0.010, 0.030, 0.010)
    ]
    runtimes = timing.Timing(sent._setting, sent.measured, sent.traffic, samples).runtimes
    assert runtimes["runtime_s"].to_list() == pytest.approx([0.006] * 3)
    assert runtimes["gpu_runtime_s"].to_list() == pytest.approx([0.004] * 3)
    assert runtimes["transport_s"].to_list() == pytest.approx([0.002, 0.022, 0.002])


@pytest.mark.parametrize("column", [{}, {"runtime_s": pl.Series([None, 0.002, None])}])
def test_one_server_is_timed_and_rehearsed_before_the_others_devices_have_run_times(service, column):
    devices = DEVICES.drop("runtime_s").with_columns(**column)
    runtimes = service.rehearse(devices, alone=True, server="a").runtimes
    result = service.rehearse(devices, server="a", runtimes=runtimes)
    assert result.devices["predicted_mean_delay_s"][0] > runtimes["runtime_s"].min() / 2
    assert not result.ignored
    with pytest.raises(offramp.InputError, match=f"no run time for {'' if column else 'cam-2, '}arm"):
        service.rehearse(devices, server="b", runtimes=runtimes)


def test_a_task_must_leave_time_for_the_links_that_were_not_exercised(service):
    slow = DEVICES.with_columns(link_mbps=0.02)  # 80 s for cam-1, and 0.4 s for cam-2
    devices = service.rehearse(slow).devices
    assert devices["links_s"].to_list() == pytest.approx([80, 0.4, 0])
    assert devices["on_time"].to_list() == devices["predicted_on_time"].to_list() == [0, 1, 1]


def test_ctrl_c_keeps_what_was_measured(service, command, usual_ctrl_c):
    def reply(_):
        if len(service.requests) == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return 200, {}

    service.reply = reply
    printed = command(*service.arguments(), "--server", "a", "--seconds", 1e6, "--json")
    assert (printed.status, printed.json["interrupted"]) == (130, True)
    assert 4 <= printed.json["devices"]["cam-1"]["sent"] <= len(service.requests)


def test_alone_sends_one_at_a_time_and_its_samples_replace_a_guess(service, monkeypatch):
    monkeypatch.setattr(sender, "MOST_SAMPLES", 5)
    monkeypatch.setattr(timing, "MOST_OVERHEAD_S", 60)
    busy = threading.Lock()

    def reply(request):
        assert busy.acquire(blocking=False)
        time.sleep(0.004)
        busy.release()
        return 200, {
            "Server-Timing": 'db;dur=9, cpu;desc="x";dur=1, gpu;dur=2'
        } if request.path == "/a" else {}

    service.reply, untimed = reply, DEVICES.drop("runtime_s")
    servers = SERVERS.with_columns(speed=2, gpus=1, gpu_speed=0.5)
    timed = service.rehearse(untimed, servers.drop("gpus", "gpu_speed"), alone=True, seconds=60)
    assert timed.devices.select("sent", "failed", "samples").rows() == [(6, 0, 5)] * 3
    camera = timed.runtimes.filter(device="cam-1")
    [(runtime_s, gpu_runtime_s)] = camera.select("runtime_s", "gpu_runtime_s").unique().rows()
    assert runtime_s >= gpu_runtime_s == 0.002
    assert timed.runtimes.filter(device="arm")["runtime_s"].min() > 0
    assert "Measured 15 run times" in str(timed)
    assert timed.to_json()["devices"]["arm"]["predicted"]["mean_delay_s"] is None
    result = service.rehearse(untimed, servers, runtimes=timed.runtimes, server="a")
    expected_s = runtime_s / 2 + 0.004 + camera["transport_s"].mean()
    assert result.devices["predicted_mean_delay_s"][0] == pytest.approx(expected_s, rel=0.3)
    assert not result.ignored


def test_the_prediction_is_lindleys_recursion_on_the_instants_that_are_sent(service, monkeypatch):
    monkeypatch.setattr(traffic, "BLOCK_TASKS", 20)
    monkeypatch.setattr(traffic, "MOST_REPEATS", 1)
    mixed = DEVICES.with_columns(
        runtime_s=0.015, period_s=pl.Series([0.05, 0.05, None]), rate_hz=pl.Series([None, None, 25])
    )
    planned = service.rehearse(mixed, seconds=0.01).traffic
    tasks = [*planned.schedule(30)]
    instants = [[instant_s for instant_s, device in tasks if device == one] for one in range(3)]
    assert instants[0] == instants[1]  # one trigger, on two servers
    assert np.diff(instants[0]) == pytest.approx([0.05] * 599)
    assert len(instants[2]) == pytest.approx(750, abs=100)
    free_s, total_s = [0, 0], [0, 0, 0]
    for instant_s, device in tasks:
        free_s[device > 0] = max(free_s[device > 0], instant_s) + 0.015
        total_s[device] += free_s[device > 0] - instant_s
    assert planned.predicted(30, len(tasks)).total_s == pytest.approx(total_s, rel=1e-4)


@pytest.mark.parametrize(
    ("late", "lagging", "status"),
    [(0, 0, "held"), (8, 0, "too_short"), (50, 0, "failed"), (50, 20, "sender_behind"), (900, 20, "failed")],
)
def test_a_server_is_blamed_only_for_what_the_sender_cannot_explain(service, late, lagging, status):
    real = service.rehearse(server="a", seconds=0.01)
    measured = Measured(real.traffic.allowed_s)
    for task in range(1000):
        measured.note(0, 1.0 * (task < lagging), 100 if task < late else 0.01, np.nan)
    measured.flush()
    result = Rehearsal(real._setting, measured, real.traffic, real.predicted)
    assert (result.status, result.sender["fell_behind"]) == (status, lagging > 0)
    assert ("cam-1 (on a)" in str(result)) == (status == "failed")


def test_a_sender_that_cannot_keep_up_stops_and_says_so(service, monkeypatch):
    monkeypatch.setattr(sender, "HOPELESS_LAG_S", 0.01)
    result = service.rehearse(DEVICES.with_columns(period_s=1e-7, data_mb=0), seconds=100)
    assert (result.status, result.holds) == ("sender_behind", None)
    assert "The sender was the limit" in result.answer


def test_the_histogram_gives_the_percentile_to_half_a_percent():
    delay_s, delays = np.random.default_rng(0).lognormal(-4, 1, 50_000), Delays(np.array([0.1]))
    delays.add(np.zeros(len(delay_s), int), delay_s)
    exact = (delay_s <= 0.1).mean(), delay_s.mean(), np.quantile(delay_s, 0.99, method="inverted_cdf")
    assert delays.figures(delays.count).row(0) == pytest.approx(exact, rel=0.0051)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"header": "Authorization=Bearer s3cret"}, "an environment variable's"),
        ({"header": "Authorization=s3cret"}, "is not set"),
        ({"endpoints": {"server": "a", "url": "{}"}}, "no URL for b"),
        ({"endpoints": {"server": "c", "url": "{}"}}, "there is no server 'c'"),
        ({"endpoints": {"server": "a", "url": "s3cret"}}, "no URL such as"),
        ({"endpoints": {"server": "a", "url": "http://me:s3cret@{}"}}, "holds a user or password"),
        ({"server": "c"}, "there is no server 'c'"),
        ({"body": "cam-9=x.jpg"}, "no device 'cam-9'"),
        ({"seconds": 0}, "above 0"),
        ({"devices": DEVICES.drop("period_s", "trigger", "deadline_s")}, "give the devices a rate_hz"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(service, flags, message):
    if row := flags.get("endpoints"):
        url = row["url"].format(service.url.removeprefix("http://" * ("@" in row["url"])))
        flags = {"endpoints": pl.DataFrame(row | {"url": url})}
    with pytest.raises(offramp.InputError, match=message) as refusal:
        service.rehearse(**flags)
    assert "s3cret" not in str(refusal.value)
    assert not service.requests


def test_the_tutorial_runs_against_the_example_service(command):
    shutil.copytree(ROOT / "examples/rehearsal", ".", dirs_exist_ok=True)
    lines = re.findall(r"^\$ offramp (.*)", (ROOT / "docs/tutorials/rehearse.md").read_text("utf-8"), re.M)
    start = [sys.executable, ROOT / "examples/inference_service.py", "--port", "0"]
    with subprocess.Popen(start, stdout=subprocess.PIPE, text=True) as process:
        try:
            Path("endpoints.csv").write_text(f"server,url\npc,{process.stdout.readline()}")
            for line in lines:
                seconds = 4 if "--alone" in line else 0.3  # a busy machine too must give five samples of each
                printed = command(*shlex.split(re.sub(r"--seconds \d+", f"--seconds {seconds}", line)))
                assert printed.status in (0, 3), printed.err  # which depends on the machine
        finally:
            process.terminate()
    summary = pl.read_csv("rehearsed/summary.csv").head(3)
    assert summary.select("sent", "failed").rows() == [(2, 0)] * 3
    assert summary["reported_runtime_s"].min() > 0
