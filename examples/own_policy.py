"""A policy of your own against the baselines.

Also: offramp compare --policies edge,examples/own_policy.py:patient
"""

import offramp


def patient(tasks):
    """Offload unless the RSU is so backed up that the vehicle would be done sooner."""
    upload_s = tasks["rsu_upload_s"] * (1 + tasks["rsu_uploads"])
    is_faster = upload_s + tasks["rsu_cpu_backlog_s"] < tasks["local_wait_s"] + tasks["local_time_s"]
    return (tasks["in_range"] > 0) & is_faster


patient.files = []  # it loads nothing, so a sweep may reuse its results

if __name__ == "__main__":
    print(offramp.compare("highway", ["edge", "greedy", patient, "marginal"]))
