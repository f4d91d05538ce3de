import signal

import pytest

from offramp.studies.runner import Job, run_jobs


@pytest.mark.parametrize("instead", [None, SystemError])
def test_ctrl_c_stops_the_runs_even_if_a_job_swallows_it(instead):
    def job():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if instead:
                raise instead from None
        return b""

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_jobs([Job("job", job)], workers=1)
    finally:
        signal.signal(signal.SIGINT, before)
