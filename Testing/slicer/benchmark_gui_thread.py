"""Print the GUI thread's CPU time for each 720p frame of the demo, with every layer on, excluding rendering.

All of that thread's CPU time in polling the engine and refreshing the panel is counted, idle polls included.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from CataractAITraining.benchmark.report import MeasurementRow, format_report

sys.path.insert(0, str(Path(__file__).parent / "fakes"))


def measure_gui_thread(home_directory):
    os.environ |= {"CATARACTAI_HOME": home_directory, "CATARACTAI_PYTHON": sys.executable}
    from slicer_application import Application

    application = Application()
    import CataractAI
    from CataractAILib.core.resources import get_resource_path
    from CataractAILib.formats.video.reader import VideoReader
    from CataractAILib.formats.video.writer import VideoWriter

    trial = Path(home_directory, "720p")
    trial.mkdir()
    for name in ("poses.igs.mha", "calibrations.json"):
        (trial / name).write_bytes(get_resource_path("Sample", name).read_bytes())
    with VideoWriter(trial / "video.mp4", (1280, 720), "simulator") as writer:
        for frame in VideoReader(get_resource_path("Sample", "video.mp4")).read_frames((1280, 720)):
            writer.write(frame.rgb, frame.time)

    widget = application.open_module(CataractAI)
    widget.logic.start(CataractAI.Source.file(trial))
    costs_ms = []
    elapsed_s = 0.0
    previous_record = None
    while widget.logic.workspace.is_recording:
        start_time = time.thread_time()
        application.processEvents()
        elapsed_s += time.thread_time() - start_time
        if (record := widget.logic.record) is not previous_record:
            costs_ms += [1000 * elapsed_s] if record and previous_record else []
            elapsed_s = 0.0
            previous_record = record
        time.sleep(0.002)
    widget.cleanup()
    median_ms, p95_ms = np.percentile(costs_ms, [50, 95]).round(2)
    measured = f"median {median_ms:.1f} ms, p95 {p95_ms:.1f} ms"
    yield MeasurementRow("Slicer's GUI thread, our code for a frame", measured, "≤ 5 ms", p95_ms <= 5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for line in format_report(measure_gui_thread(temporary_directory)):
            print(line)
