"""The sections on `analyze`: its speed against the baselines, its startup time, and its memory."""

import statistics
from collections.abc import Iterator
from itertools import islice

from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAITraining.benchmark import inputs
from CataractAITraining.benchmark.context import FORECASTS_PER_SECOND, FPS, BenchmarkContext
from CataractAITraining.benchmark.report import MeasurementRow
from CataractAITraining.benchmark.timing import CATARACTAI, measure_process
from CataractAITraining.datasets.labels import convert_record_to_labels
from CataractAITraining.detection.evaluation import evaluate_detections

_MAX_MEMORY_MB = 600
_ACCURACY_FRAME_STRIDE = 5


def measure_speed(context: BenchmarkContext) -> Iterator[MeasurementRow]:
    from CataractAITraining.benchmark.baselines import measure_eager_torch, measure_openvino

    forecasts_per_frame = FORECASTS_PER_SECOND / FPS
    detection_s, forecast_s = measure_eager_torch(context)
    eager_fps = 1 / (detection_s + forecast_s * forecasts_per_frame)
    yield MeasurementRow(
        "As printed: ultralytics and EfficientNet-B0, eager torch",
        f"{eager_fps:.2f} frames/s (YOLOv8s {detection_s * 1000:.0f} ms, a forecast {forecast_s * 1000:.0f} ms)",
    )

    detector, encoder = measure_openvino(context)
    openvino_fps = 1 / (detector.seconds + encoder.seconds * forecasts_per_frame)
    yield MeasurementRow(
        "Fastest peer: those networks alone on OpenVINO",
        f"{openvino_fps:.1f} frames/s (YOLOv8s {detector.seconds * 1000:.0f} ms, {detector.configuration}; "
        f"B0 {encoder.seconds * 1000:.0f} ms, {encoder.configuration})",
    )

    runs = [context.analyze_video(context.video_path) for _ in range(1 if context.toy else 3)]
    _, directory = runs[0]
    summary = directory.summary()
    fps = summary["frames"] / statistics.median(usage.seconds for usage, _ in runs)
    yield MeasurementRow(
        f"`analyze`, whole process, {summary['duration']:.0f} s of 720p30, on {summary['device']}",
        f"{fps:.0f} frames/s: {fps / openvino_fps:.1f}× the peer, {fps / eager_fps:.0f}× as printed",
        "≥ 4× the peer; aim for 8×",
        fps >= 4 * openvino_fps,
    )
    yield _measure_accuracy(context, directory)
    peak_mb = max(usage.peak_mb for usage, _ in runs)
    yield MeasurementRow(
        "Peak memory of that run", f"{peak_mb:.0f} MB", f"≤ {_MAX_MEMORY_MB} MB", peak_mb <= _MAX_MEMORY_MB
    )


def measure_startup(context: BenchmarkContext) -> Iterator[MeasurementRow]:
    help_s = context.measure_median_seconds(lambda: measure_process(*CATARACTAI, "--help"), repeat_count=5)
    yield MeasurementRow("`--help`", f"{help_s:.2f} s", "≤ 0.3 s", help_s <= 0.3)

    clip_path = inputs.write_clip(context, 1 if context.toy else 5)
    clip_s = context.measure_median_seconds(lambda: context.analyze_video(clip_path), repeat_count=3)
    yield MeasurementRow(
        "`analyze` of a 5 s clip, report included", f"{clip_s:.2f} s", "first result ≤ 2 s", clip_s <= 2
    )

    command = (*CATARACTAI, "analyze", context.video_path, "--out", context.create_directory(), *context.model_options)
    unchanged_s = context.measure_median_seconds(lambda: measure_process(*command), repeat_count=3)
    yield MeasurementRow("`analyze` again, with nothing changed", f"{unchanged_s:.2f} s")


def measure_memory(context: BenchmarkContext) -> Iterator[MeasurementRow]:
    """Compare the peak memory of a short and a long video. It takes minutes, since the long one is half an hour."""
    peaks_mb = []
    for duration_s in (2, 4) if context.toy else (180, 1800):
        usage, directory = context.analyze_video(inputs.write_clip(context, duration_s))
        frame_count = directory.summary()["frames"]
        peaks_mb.append(usage.peak_mb)
        yield MeasurementRow(
            f"Peak memory, `analyze` of {duration_s / 60:.0f} minutes",
            f"{usage.peak_mb:.0f} MB, at {frame_count / usage.seconds:.0f} frames/s",
            f"≤ {_MAX_MEMORY_MB} MB, and within 15% of each other",
            usage.peak_mb <= min(_MAX_MEMORY_MB, 1.15 * peaks_mb[0]),
        )


def _measure_accuracy(context: BenchmarkContext, directory: TrialDirectory) -> MeasurementRow:
    pairs = zip(context.trial.records(), directory.read_records(), strict=False)
    sampled_pairs = islice(pairs, None, None, _ACCURACY_FRAME_STRIDE)
    result = evaluate_detections([(convert_record_to_labels(truth), record) for truth, record in sampled_pairs])
    return MeasurementRow(
        f"Accuracy of that run against the simulator's truth ({directory.summary()['models']['perception']})",
        f"lens {result.lens_good}, tool recall {result.tool_recall}, tool precision {result.tool_precision}",
    )
