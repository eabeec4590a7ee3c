"""The sections on real time: `live` while it records, and the paper's forecaster in the engine."""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from CataractAILib.core.constants import CAPSULORHEXIS
from CataractAILib.core.jobs import get_cpu_count
from CataractAILib.domain.trial_directory import list_trial_directories
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.streaming.igtl.replay import ReplayServer
from CataractAITraining.benchmark.context import FORECASTS_PER_SECOND, BenchmarkContext
from CataractAITraining.benchmark.report import MeasurementRow
from CataractAITraining.benchmark.timing import CATARACTAI, STARTUP_ENVIRONMENT


def measure_live_trial(context: BenchmarkContext) -> Iterator[MeasurementRow]:
    """Time `live` on the test video. The sender shares the cores, as a real PLUS server may."""
    output_directory = context.create_directory()
    duration_s = 3 if context.toy else 30
    with ReplayServer(context.video_path) as server:
        options = ["--igtl", server.address, "--out", str(output_directory), "--duration", str(duration_s)]
        command = [*CATARACTAI, "live", *options, *context.model_options]
        start_time = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=STARTUP_ENVIRONMENT
        ) as process:
            timed_lines = [(time.perf_counter() - start_time, line) for line in process.stderr or ()]
        total_s = time.perf_counter() - start_time
    if process.returncode:
        raise RuntimeError(b"".join(line for _, line in timed_lines).decode())
    summary = list_trial_directories(output_directory)[0].summary()
    live_summary = summary["live"]
    yield MeasurementRow(
        "`live`, 720p30, while recording",
        f"{live_summary['analysed']} of {summary['frames']} frames analysed live",
        "every frame",
        live_summary["skipped"] == 0,
    )
    latency_ms = live_summary["latency_ms"]
    p95_ms = latency_ms["p95"]
    p99_ms = latency_ms["p99"]
    yield MeasurementRow(
        "Last byte to result",
        ", ".join(f"{percentile} {value} ms" for percentile, value in latency_ms.items()),
        "p95 ≤ 33 ms, p99 ≤ 66 ms",
        p95_ms is not None and p99_ms is not None and p95_ms <= 33 and p99_ms <= 66,
    )
    # The time until the user sees a result: the first line that starts with the trial's clock.
    first_result_s = next(elapsed_s for elapsed_s, line in timed_lines if line.lstrip().startswith(b"0:0"))
    yield MeasurementRow(
        "From launching `live` to its first result", f"{first_result_s:.2f} s", "≤ 2 s", first_result_s <= 2
    )
    report_s = total_s - first_result_s - summary["duration"]
    yield MeasurementRow(f"From the end of that {duration_s} s trial to its report", f"{report_s:.1f} s")


def measure_pixel_forecaster(context: BenchmarkContext) -> Iterator[MeasurementRow]:
    import torch

    from CataractAILib.forecasting.pixel import PixelForecaster
    from CataractAITraining.benchmark import baselines
    from CataractAITraining.forecasting.pixels.model.network import PixelNetwork
    from CataractAITraining.forecasting.pixels.model.onnx_files import export_model
    from CataractAITraining.forecasting.pixels.settings import FULL, SMALL

    network = PixelNetwork(SMALL if context.toy else FULL)
    baselines.calibrate_batch_norms(network.encoder, torch.randint(256, (2, 224, 224, 3), dtype=torch.uint8))
    forecaster = PixelForecaster(export_model(network, context.create_directory()), get_cpu_count())
    rgb = next(VideoReader(context.video_path).read_frames()).rgb
    record = replace(next(context.trial.records()), step=CAPSULORHEXIS)
    times = count(0, 1 / FORECASTS_PER_SECOND)
    while forecaster.update(next(times), rgb, record) is None:  # fill its window of frames
        pass
    forecast_s = context.measure_median_seconds(lambda: forecaster.update(next(times), rgb, record), repeat_count=30)
    _, baseline_s = baselines.measure_eager_torch(context)
    speedup = baseline_s / forecast_s
    yield MeasurementRow(
        "The paper's forecaster (B0, 600², L = 10) in our engine",
        f"{forecast_s * 1000:.0f} ms a forecast: {1 / forecast_s:.0f} Hz, {speedup:.0f}× as printed",
        "≥ 10 Hz; ≥ 50× as printed",
        forecast_s <= 1 / FORECASTS_PER_SECOND and speedup >= 50,
    )
