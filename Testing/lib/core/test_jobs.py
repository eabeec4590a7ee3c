import math
import operator
import os
import socket
from functools import partial

import pytest

from CataractAILib.core import jobs
from CataractAILib.core.jobs import WorkerLostError, iter_completed_jobs, map_jobs
from CataractAILib.errors import InputError

pytestmark = pytest.mark.slow


def create_job_that_exits_once(marker):
    """Return an item for `operator.call`. It uses only the standard library, so any worker can unpickle it."""
    return partial(exec, "import os\nif not marker.exists(): marker.touch(); os._exit(1)", {"marker": marker})


def test_results_keep_their_order_and_the_first_exception_is_raised():
    completed_indices = []
    assert map_jobs(math.sqrt, [9, 4, 1], jobs=2, on_done=completed_indices.append) == [3, 2, 1]
    assert sorted(completed_indices) == [0, 1, 2]
    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        map_jobs(math.sqrt, [9, -1])


def test_killed_process_affects_no_other_item(tmp_path):
    items = [partial(os._exit, 1), partial(abs, -1), create_job_that_exits_once(tmp_path / "died"), partial(abs, -3)]
    results = dict(iter_completed_jobs(operator.call, items, jobs=2))
    assert isinstance(results.pop(0), WorkerLostError)
    assert results == {1: 1, 2: None, 3: 3}


def test_killed_cluster_worker_loses_no_result(cluster, tmp_path):
    items = [partial(abs, -1), create_job_that_exits_once(tmp_path / "died"), partial(abs, -3)]
    assert map_jobs(operator.call, items, scheduler=cluster) == [1, None, 3]
    assert (tmp_path / "died").exists()


def test_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(jobs, "_CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"{address}: no Dask scheduler"):
            map_jobs(abs, [1], scheduler=address)


def test_killed_process_does_not_restart_a_concurrent_item(tmp_path):
    log_path = tmp_path / "starts"
    release_path = tmp_path / "release"
    script = "import time\nwith log.open('a') as file: file.write('x')\nwhile not release.exists(): time.sleep(0.01)"
    blocked_job = partial(exec, script, {"log": log_path, "release": release_path})
    exit_script = "import os, time\nwhile not (log.exists() and log.read_text()): time.sleep(0.01)\nos._exit(1)"
    results = iter_completed_jobs(operator.call, [blocked_job, partial(exec, exit_script, {"log": log_path})], jobs=2)
    index, result = next(results)
    release_path.touch()
    assert (index, type(result)) == (1, WorkerLostError)
    assert list(results) == [(0, None)]
    assert log_path.read_text() == "x"
