import csv
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from CataractAILib import batch
from CataractAILib.domain.trial_directory import list_trial_directories
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.perception.heatmap_detector import HeatmapDetector
from CataractAILib.pipeline import AnalysisOptions

pytestmark = pytest.mark.slow


def list_statuses(results):
    return [(result.name, result.status) for result in results]


def read_table_columns(output_directory, *columns):
    with (output_directory / "metrics.csv").open(newline="", encoding="utf-8") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


def read_tree(output_directory):
    return {
        path.relative_to(output_directory): path.read_bytes() for path in output_directory.rglob("*") if path.is_file()
    }


def test_bad_inputs_get_a_line_each_and_the_good_one_still_finishes(save_clip, cataractai, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    (tmp_path / "nothing").mkdir()
    good = save_clip(tmp_path / "Zoë 白内障 1.mp4")
    completed_process = cataractai(
        "analyze", tmp_path / "notes.mp4", tmp_path / "gone.mp4", good, tmp_path / "nothing", "--out", tmp_path / "out"
    )
    errors = [line for line in completed_process.stderr.splitlines() if line.startswith("Error")]
    assert completed_process.returncode == 2
    assert "Traceback" not in completed_process.stderr
    assert [name in line for name, line in zip(("notes.mp4", "gone.mp4", "nothing"), errors, strict=True)] == [True] * 3
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["Zoë 白内障 1", "metrics.csv"]


def test_inputs_with_one_name_never_overwrite_each_other_in_a_run_or_across_runs(save_clip, tmp_path):
    first, second, third = (save_clip(tmp_path / str(start) / "clip.mp4", start, start + 1) for start in (30, 31, 32))
    output_directory = tmp_path / "out"
    assert list_statuses(batch.analyze([first, second], output_directory)) == [
        ("clip", "analysed"),
        ("clip-2", "analysed"),
    ]
    before = read_tree(output_directory / "clip")
    rerun_results = batch.analyze([third, second, first], output_directory)
    assert list_statuses(rerun_results) == [("clip-3", "analysed"), ("clip-2", "unchanged"), ("clip", "unchanged")]
    assert read_tree(output_directory / "clip") == before
    assert read_table_columns(output_directory, "trial") == [("clip",), ("clip-2",), ("clip-3",)]


def test_a_rerun_repeats_only_what_has_changed(save_clip, tmp_path):
    video = save_clip(tmp_path / "clip.mp4")
    output_directory = tmp_path / "out"
    directory = batch.analyze([video], output_directory)[0].folder
    (directory.path / "grades.txt").write_text("mine")

    def rerun(source=video, **options):
        before = directory.records_path.stat().st_ino
        status = batch.analyze([source], output_directory, AnalysisOptions(**options))[0].status
        return status, "rewritten" if directory.records_path.stat().st_ino != before else "preserved"

    assert rerun() == ("unchanged", "preserved")
    (tmp_path / "moved").mkdir()
    assert rerun(shutil.copy(video, tmp_path / "moved")) == ("unchanged", "preserved")
    assert rerun(participant="P7") == ("updated", "preserved")
    assert rerun(limbus_diameter_mm=13) == ("updated", "rewritten")
    assert rerun(limbus_diameter_mm=13, overlay=True) == ("updated", "rewritten")
    assert read_table_columns(output_directory, "trial", "participant") == [("clip", "P7")]
    assert (directory.path / "grades.txt").read_text() == "mine"


def test_a_rerun_with_the_same_perception_keeps_the_tracks_and_gives_a_first_runs_files(
    save_clip, tmp_path, monkeypatch
):
    video = save_clip(tmp_path / "clip.mp4", 28, 32, "simulator")
    options = AnalysisOptions(false_alerts_per_minute=9)
    reference = batch.analyze([video], tmp_path / "fresh", options)[0].folder
    directory = batch.analyze([video], tmp_path / "out")[0].folder
    directory.records_path.write_text(
        "".join(f"{replace(record, errors_now=('tear',)).to_json()}\n" for record in directory.read_records())
    )
    with monkeypatch.context() as patch:
        patch.delattr(HeatmapDetector, "detect")
        assert batch.analyze([video], tmp_path / "out", options)[0].status == "updated"
    assert {path.name: path.read_bytes() for path in directory.path.iterdir()} == {
        path.name: path.read_bytes() for path in reference.path.iterdir()
    }
    directory.records_path.write_bytes(directory.records_path.read_bytes()[:-50])
    assert batch.analyze([video], tmp_path / "out")[0].status == "updated"


def test_directories_of_other_content_are_not_modified(save_clip, tmp_path):
    video = save_clip(tmp_path / "clip.mp4")
    output_directory = tmp_path / "out"
    for name, content in (("clip/report.html", "mine"), ("clip-2/trial.json", '{"format": 99}')):
        (output_directory / name).parent.mkdir(parents=True)
        (output_directory / name).write_text(content)
    before = read_tree(output_directory)
    assert list_statuses(batch.analyze([video], output_directory)) == [("clip-3", "analysed")]
    assert before.items() <= read_tree(output_directory).items()


def test_a_metrics_table_that_someone_edited_is_kept(save_clip, tmp_path):
    video = save_clip(tmp_path / "clip.mp4", 30, 31)
    table = tmp_path / "out" / "metrics.csv"
    batch.analyze([video], table.parent)
    original = table.read_bytes()
    shutil.rmtree(table.parent / "clip")
    batch.analyze([video], table.parent)
    table.write_bytes(edited := original.replace(b"clip,,", b"clip,Ana,"))
    for _ in range(2):
        batch.analyze([video], table.parent)
    assert {path.name: path.read_bytes() for path in table.parent.glob("*.csv")} == {
        "metrics.csv": original,
        "metrics-earlier.csv": edited,
    }


def test_a_report_shows_progress_over_the_same_participants_previous_trials(save_clip, tmp_path):
    video = save_clip(tmp_path / "clip.mp4", 29, 33)
    labels = [("later", "Ana", "2026-02-01"), ("other", "Li", "2026-03-01"), ("first", "Ana", "2026-01-01")]
    rows = [TrialRow(name, participant, date=date, video=video) for name, participant, date in labels]
    results = batch.analyze(rows[:2], tmp_path / "out") + batch.analyze(rows[2:], tmp_path / "out")
    assert [b'id="progress"' in result.folder.report_path.read_bytes() for result in results] == [True, False, False]


def test_concurrent_runs_can_write_to_one_directory(save_clip, tmp_path):
    videos = [save_clip(tmp_path / str(start) / "clip.mp4", start, start + 2) for start in (28, 32)]
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(lambda video: batch.analyze([video], tmp_path / "out"), videos))
    summaries = [directory.summary() for directory in list_trial_directories(tmp_path / "out")]
    assert [summary["name"] for summary in summaries] == ["clip", "clip-2"]
    assert len({summary["recording_id"] for summary in summaries}) == 2


def test_a_trials_table_labels_and_splits_its_videos(save_clip, tmp_path):
    long_video = save_clip(tmp_path / "long.mp4", 28, 32)
    short_video = save_clip(tmp_path / "short.mp4")
    table = tmp_path / "trials.csv"
    table.write_text(
        "Trial;Participant;Video;Start;End\n=A1;Zoë;long.mp4;0;1,5\nb/2;Li;long.mp4;1,5;\nshort;Ana;;;\n", "utf-8"
    )
    results = batch.analyze([long_video, short_video], tmp_path / "out", AnalysisOptions(setup="lab"), trials=table)
    assert [result.folder.summary()["frames"] for result in results] == [8, 12, 10]
    assert read_table_columns(tmp_path / "out", "trial", "participant", "setup") == [
        ("'=A1", "Zoë", "lab"),
        ("b/2", "Li", "lab"),
        ("short", "Ana", "lab"),
    ]
    table_only_results = batch.analyze([], tmp_path / "out", trials=table)
    assert [result.status for result in table_only_results] == ["unchanged", "unchanged", "failed"]


def test_a_directory_gives_the_videos_below_it_but_not_previous_results(save_clip, tmp_path):
    save_clip(tmp_path / "P1" / "video.mp4", 30, 31)
    save_clip(tmp_path / "week 2" / "b.mp4", 31, 32)
    for status in ("analysed", "unchanged"):
        results = batch.analyze([tmp_path], tmp_path / "out", AnalysisOptions(overlay=True))
        assert list_statuses(results) == [("P1", status), ("b", status)]


def test_cancelling_keeps_finished_trials_and_leaves_nothing_half_written(save_clip, tmp_path):
    videos = [save_clip(tmp_path / f"{start}.mp4", start, start + 1) for start in (30, 31, 32)]

    def cancel(_, text):
        if text.startswith("Analysing 31"):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        batch.analyze(videos, tmp_path / "out", progress=cancel)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["30", "metrics.csv"]


def test_a_worker_with_other_user_metrics_is_rejected(save_clip, cluster, tmp_path, monkeypatch):
    (tmp_path / "user_metrics.py").write_text("")
    monkeypatch.setenv("CATARACTAI_METRICS", str(tmp_path / "user_metrics.py"))
    (result,) = batch.analyze([save_clip(tmp_path / "a.mp4")], tmp_path / "out", scheduler=cluster)
    assert "its worker has other models, user metrics" in result.error


def test_processes_and_a_cluster_give_the_serial_results(save_clip, cluster, tmp_path):
    (tmp_path / "bad.mp4").write_text("not a video")
    videos = [save_clip(tmp_path / "a.mp4", 28, 30), tmp_path / "bad.mp4", save_clip(tmp_path / "b.mp4")]
    modes = {"serial": {}, "jobs": {"jobs": 2}, "cluster": {"scheduler": cluster}}
    for name, arguments in modes.items():
        results = batch.analyze(videos, tmp_path / name, **arguments)
        assert list_statuses(results) == [("a", "analysed"), ("bad", "failed"), ("b", "analysed")]
        assert read_tree(tmp_path / name) == read_tree(tmp_path / "serial")
    assert {result.status for result in batch.analyze(videos[::2], tmp_path / "serial", scheduler=cluster)} == {
        "unchanged"
    }
