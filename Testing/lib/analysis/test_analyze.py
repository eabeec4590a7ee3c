import csv
import json
import shutil
from dataclasses import replace

import av
import cv2
import pytest

from CataractAILib import batch
from CataractAILib.analysis import record_log
from CataractAILib.analysis.rescoring import rescore
from CataractAILib.core.constants import STEPS
from CataractAILib.core.resources import get_resource_path
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.metrics.bounding_box import VIDEO_METRICS
from CataractAILib.pipeline import AnalysisOptions
from CataractAILib.report.panel import build_panel_state

pytestmark = pytest.mark.slow


def analyze_one(video, output_directory, **options):
    (result,) = batch.analyze([video], output_directory, AnalysisOptions(**options))
    assert result.error is None
    return result.folder


def list_scores(summary):
    return [score["score"] for score in summary["scores"].values() if score["score"] is not None]


def test_a_simulated_trial_gets_steps_metrics_forecasts_and_eight_scores(whole_trial):
    summary = whole_trial.summary()
    records = list(whole_trial.read_records())
    assert [record.index for record in records] == list(range(summary["frames"]))
    assert (summary["setup"], summary["duration"]) == ("simulator", records[-1].time)
    assert list(dict.fromkeys(step["name"] for step in summary["steps"])) == list(STEPS)
    assert set(VIDEO_METRICS) <= summary["metrics"].keys()
    assert any(record.risk for record in records)
    assert len(list_scores(summary)) == 8
    with (whole_trial.path.parent / "metrics.csv").open(newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert list(row.items())[:3] == [("trial", "whole"), ("participant", "P1"), ("setup", "simulator")]
    assert float(row["total_time"]) == summary["metrics"]["total_time"]


def test_real_surgery_is_tracked_and_forecast_but_not_scored(real_data, cataractai, tmp_path):
    completed_process = cataractai(
        "analyze", real_data / "cataract1k" / "clips" / "capsulorhexis.mp4", "--out", tmp_path
    )
    directory = TrialDirectory(tmp_path / "capsulorhexis")
    summary = directory.summary()
    records = list(directory.read_records())
    assert sum(record.lens is not None for record in records) >= 0.95 * len(records)
    assert sum(bool(record.tools) for record in records) >= 0.8 * len(records)
    assert sum(record.risk is not None for record in records) > 0.5 * len(records)
    assert list_scores(summary) == []
    assert summary["scores"]["6"]["withheld"] in completed_process.stdout
    assert "trained on simulation" in directory.report_path.read_text(encoding="utf-8")


def test_video_without_an_eye_is_reported_and_has_no_metrics(real_data, tmp_path):
    clips = sorted((real_data / "tracking" / "aruco").glob("*.avi")) + sorted(
        (real_data / "tracking" / "aruco").glob("*.mp4")
    )
    results = batch.analyze([TrialRow(clip.stem, video=clip, end=3) for clip in clips], tmp_path)
    assert len(results) == 2
    for result in results:
        summary = result.folder.summary()
        assert summary["metrics"] == {}
        assert {score["withheld"] for score in summary["scores"].values()} == {"no eye in view"}
        assert "no eye in view" in result.folder.report_path.read_text(encoding="utf-8")


def test_results_do_not_depend_on_threads_overlay_or_where_records_are_cached(save_clip, tmp_path, monkeypatch):
    video = save_clip(tmp_path / "clip.mp4", 28, 33)
    first = analyze_one(video, tmp_path / "first", threads=1)
    monkeypatch.setattr(record_log, "_MAX_CACHED_RECORDS", 3)
    second = analyze_one(video, tmp_path / "second", threads=3, overlay=True)
    for name in ("frames.jsonl", "trial.json", "report.html"):
        assert (first.path / name).read_bytes() == (second.path / name).read_bytes()
    times = [frame.time for frame in VideoReader(second.overlay_path).read_frames((64, 36))]
    assert times == pytest.approx([record.time for record in second.read_records()], abs=0.001)


@pytest.mark.parametrize("name", ["simulator", " Simulator "])
def test_the_simulators_setup_name_is_reserved(save_clip, tmp_path, name):
    video = save_clip(tmp_path / "clip.mp4")
    by_option = batch.analyze([video], tmp_path / "out", AnalysisOptions(setup=name))
    by_table = batch.analyze([TrialRow("clip", setup=name, video=video)], tmp_path / "out")
    assert all("reserved for the simulator" in result.error for result in by_option + by_table)
    assert list((tmp_path / "out").iterdir()) == []


def test_percentages_are_drawn_only_where_the_forecaster_is_calibrated(whole_trial):
    summary = whole_trial.summary()
    record = next(record for record in whole_trial.read_records() if record.risk)
    calibrated = build_panel_state(record, summary | {"forecasts_calibrated": True})
    uncalibrated = build_panel_state(record, summary | {"forecasts_calibrated": False})
    assert all(value.endswith("%") for _, _, value in calibrated.risks)
    assert {value for _, _, value in uncalibrated.risks} <= {"low", "raised", "high"}
    assert "Forecasts trained on simulation." in uncalibrated.caveats
    assert build_panel_state(replace(record, risk=None), summary).risks == ()


def test_the_pixel_forecaster_runs_only_on_a_setup_that_it_covers(save_clip, tmp_path):
    covered, unnamed = (
        analyze_one(save_clip(tmp_path / f"{setup}.mp4", 29, 33, setup), tmp_path / "out", pixel_forecast=True)
        for setup in ("simulator", None)
    )
    assert any(record.pixel_risk for record in covered.read_records())
    assert not any(record.pixel_risk for record in unnamed.read_records())
    assert "No pixel-based forecaster covers this setup" in unnamed.summary()["notes"][0]


def test_images_with_no_frame_rate_are_measured_but_not_scored(sample_frames, tmp_path):
    (tmp_path / "frames").mkdir()
    for index, (_, rgb) in enumerate(sample_frames[150:160]):
        cv2.imwrite(str(tmp_path / "frames" / f"{index}.png"), rgb[..., ::-1])
    assumed = analyze_one(tmp_path / "frames", tmp_path / "out").summary()
    assert "frame rate" in assumed["scores"]["6"]["withheld"]
    assert analyze_one(tmp_path / "frames", tmp_path / "out", fps=5).summary()["duration"] == 1.8


def test_a_span_is_timed_from_its_own_start_and_includes_its_poses(tmp_path):
    row = TrialRow("part", video=get_resource_path("Sample", "video.mp4"), start=30, end=31)
    directory = analyze_one(row, tmp_path)
    assert [record.time for record in directory.read_records()] == pytest.approx(
        [index / 30 for index in range(30)], abs=1e-3
    )
    withheld = directory.summary()["incomplete"]["metrics"]  # the span starts and stops inside the capsulorhexis
    tracked = {name: entry["seen"] for name, entry in withheld.items() if "tracked" in name}
    assert 0 < max(value for name, value in tracked.items() if name.endswith("usage_time")) <= 1.01
    assert directory.calibrations_path.exists()
    assert "past its end" in batch.analyze([replace(row, start=900, end=None)], tmp_path)[0].error


def test_nothing_that_is_written_holds_the_sources_path_or_metadata(save_clip, tmp_path):
    untagged = save_clip(tmp_path / "plain.mp4")
    tagged = tmp_path / "ward-seven" / "clip.mp4"
    tagged.parent.mkdir()
    with av.open(str(untagged)) as source, av.open(str(tagged), "w") as copy:
        copy.metadata.update(title="Patient Secret", comment="Patient Secret", creation_time="2019-05-06T07:08:09Z")
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.dts is not None, source.demux()):
            packet.stream = stream
            copy.mux(packet)
    analyze_one(tagged, tmp_path / "out", overlay=True)
    written = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert len(written) == 6
    for secret in ("Patient Secret", "2019-05", "ward-seven", tmp_path.name):
        assert not any(secret.encode() in content for content in written)


def test_rescoring_needs_only_the_summary_and_follows_the_model(whole_trial, tmp_path):
    directory = TrialDirectory(shutil.copytree(whole_trial.path, tmp_path / "copy"))
    directory.records_path.unlink()
    assert rescore(directory) == whole_trial.summary()
    assert directory.report_path.read_bytes() == whole_trial.report_path.read_bytes()

    manifest_path = shutil.copytree(get_resource_path("Models", "score"), tmp_path / "site") / "manifest.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_bytes()) | {"setups": ["wet lab"]}))
    assert list_scores(rescore(directory, tmp_path / "site")) == []
    assert "fitted on wet lab" in directory.report_path.read_text(encoding="utf-8")

    directory.write_summary(directory.summary() | {"metric_version": 0})
    assert "another version" in rescore(directory)["scores"]["6"]["withheld"]


def test_analysis_contacts_no_host(save_clip, cataractai, get_contacted_hosts, tmp_path):
    videos = [save_clip(tmp_path / f"{start}.mp4", start, start + 1) for start in (30, 31)]
    completed_process = cataractai(
        "analyze", *videos, "--out", tmp_path / "out", "--overlay", "--pixel-forecast", "--jobs", 2
    )
    assert completed_process.returncode == 0, completed_process.stderr
    assert get_contacted_hosts() == set()
