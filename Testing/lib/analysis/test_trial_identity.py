"""Which directory a recording gets, after corrections, kills and concurrent runs."""

import csv
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from CataractAILib import batch
from CataractAILib.analysis.discovery import InputScanner
from CataractAILib.analysis.fingerprints import compute_analysis_id, compute_tracking_id, is_analysis_current
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.pipeline import AnalysisOptions, Models

TIMEOUT_S = 120
# Pauses inside the analysis, with its staging directory on disk, until a line arrives on stdin.
PAUSED_ANALYSIS = """
import sys
from CataractAILib import batch

def pause_once(fraction, text, pauses=[]):
    if text.startswith("Analysing") and not pauses:
        print("paused", flush=True)
        pauses.append(sys.stdin.readline())

batch.analyze([sys.argv[1]], sys.argv[2], progress=pause_once)
"""


@contextmanager
def start_paused_analysis(video, output_directory):
    command = [sys.executable, "-c", PAUSED_ANALYSIS, video, output_directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "paused\n"
            yield process
        finally:
            process.kill()


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def read_listed_trials(output_directory):
    with (output_directory / "metrics.csv").open(newline="", encoding="utf-8-sig") as file:
        return [row["trial"] for row in csv.DictReader(file)]


@pytest.mark.slow
def test_the_next_run_completes_a_killed_one_and_removes_its_staging_directories(save_clip, tmp_path):
    video = save_clip(tmp_path / "clip.mp4", 30, 31)
    output_directory = tmp_path / "out"
    with start_paused_analysis(video, output_directory) as process:
        process.kill()
    assert any(path.is_dir() for path in output_directory.glob(".draft-*"))
    (output_directory / ".draft-no_lock" / "trial").mkdir(parents=True)  # as format 1's release left them
    assert batch.analyze([video], output_directory)[0].status == "analysed"
    assert list_names(output_directory) == ["clip", "metrics.csv"]


@pytest.mark.slow
def test_concurrent_runs_keep_each_others_staging_directories_and_make_one_trial_of_one_video(save_clip, tmp_path):
    video = save_clip(tmp_path / "clip.mp4", 30, 31)
    other = save_clip(tmp_path / "b" / "clip.mp4", 31, 32)
    output_directory = tmp_path / "out"
    with start_paused_analysis(video, output_directory) as process:
        staging_paths = set(output_directory.glob(".draft-*"))
        batch.analyze([other], output_directory)  # takes the name that the paused process planned to use
        assert set(output_directory.glob(".draft-*")) == staging_paths
        deadline = time.monotonic() + TIMEOUT_S

        def resume_other_process(_, text):
            assert time.monotonic() < deadline
            if text.startswith("Waiting"):
                process.stdin.close()

        (result,) = batch.analyze([video], output_directory, progress=resume_other_process)
        assert (result.name, result.status) == ("clip-2", "unchanged")
        assert process.wait(TIMEOUT_S) == 0
    assert list_names(output_directory) == ["clip", "clip-2", "metrics.csv"]
    assert read_listed_trials(output_directory) == ["clip", "clip-2"]


@pytest.mark.slow
def test_a_recording_keeps_its_numbered_name_when_a_lower_name_becomes_free(save_clip, tmp_path):
    videos = [save_clip(tmp_path / str(start) / "clip.mp4", start, start + 1) for start in (30, 31)]
    shutil.rmtree(batch.analyze(videos, tmp_path / "out")[0].folder.path)
    (result,) = batch.analyze(videos[1:], tmp_path / "out")
    assert (result.name, result.status) == ("clip-2", "unchanged")


@pytest.mark.slow
def test_the_terminal_names_the_source_of_duplicate_names_and_the_skipped_files(save_clip, cataractai, tmp_path):
    for index in (1, 2):
        save_clip(tmp_path / "in" / f"trainee{index}" / "VID0001.mp4", 29 + index, 30 + index)
    (tmp_path / "in" / "trainee1" / "VID0002.xyz").write_text("unknown")
    result = cataractai("analyze", tmp_path / "in", "--out", tmp_path / "out")
    first, second = result.stdout.replace("\\", "/").split("VID0001-2:")
    assert "Video: trainee1/VID0001.mp4" in first
    assert "Video: trainee2/VID0001.mp4" in second
    assert "skipped VID0002.xyz" in result.stderr
    stored = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert b"trainee1" not in stored
    assert b"trainee2" not in stored


def test_skipped_files_are_named_except_for_auxiliary_files_and_hidden_files(tmp_path):
    names = ["a.mp4", "a.igs.mha", "b.3gp", "c.h264", "d.xyz", "notes.docx", ".DS_Store", "Thumbs.db", "errors.csv"]
    for name in [*names, "listed/one.mp4", "listed/week 2/two.mp4", "result/trial.json", "result/grades.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "listed" / "trials.csv").write_text("video\none.mp4\n")
    scanner = InputScanner()
    assert [row.trial for row in scanner.find_trials(tmp_path)] == ["a", "b", "c", "one"]
    assert scanner.notes == [
        f"{tmp_path}: skipped d.xyz, notes.docx (not a known video format)",
        f"{tmp_path / 'listed'}: skipped week 2/two.mp4 (not listed in trials.csv)",
    ]


@pytest.mark.slow
def test_a_corrected_span_keeps_its_name_and_the_previous_result_is_superseded(save_clip, tmp_path):
    save_clip(tmp_path / "long.mp4")
    table = tmp_path / "trials.csv"
    output_directory = tmp_path / "out"

    def analyze_span(start, end, **options):
        table.write_text(f"trial,video,start,end\nA1,long.mp4,{start},{end}\n")
        return batch.analyze([], output_directory, AnalysisOptions(**options), trials=table)[0]

    directory = analyze_span(0, 0.5, participant="Ana").folder
    (directory.path / "grades.txt").write_text("mine")
    mistaken = directory.summary()
    corrected = analyze_span(1, 2)
    assert (corrected.name, corrected.folder, corrected.status) == ("A1", directory, "updated")
    assert [directory.summary()[key] for key in ("start", "frames", "participant")] == [1, 5, "Ana"]
    assert (directory.path / "grades.txt").read_text() == "mine"
    superseded = TrialDirectory(output_directory / "superseded" / "A1")
    assert (superseded.summary(), len(list(superseded.read_records()))) == (mistaken, 3)
    assert str(superseded.path) in corrected.notes[0]
    assert analyze_span(1, 2).status == "unchanged"
    assert analyze_span("", "").folder.summary()["frames"] == 10
    assert list_names(output_directory / "superseded") == ["A1", "A1-2"]
    assert list_names(output_directory) == ["A1", "metrics.csv", "superseded"]
    assert read_listed_trials(output_directory) == ["A1"]


@pytest.mark.slow
def test_a_correction_that_fails_leaves_the_previous_result_unchanged(save_clip, tmp_path):
    row = TrialRow("A1", video=save_clip(tmp_path / "long.mp4", 30, 31))
    directory = batch.analyze([row], tmp_path / "out")[0].folder
    expected = directory.summary()
    assert batch.analyze([replace(row, start=99)], tmp_path / "out")[0].status == "failed"
    assert directory.summary() == expected
    assert list_names(tmp_path / "out") == ["A1", "metrics.csv"]


@pytest.mark.slow
def test_a_correction_that_was_stored_under_a_numbered_name_gets_the_tables_name(save_clip, tmp_path):
    mistaken = TrialRow("A1", video=save_clip(tmp_path / "long.mp4", 30, 31))
    corrected = replace(mistaken, start=0.5)
    assert [result.name for result in batch.analyze([mistaken, corrected], tmp_path / "out")] == ["A1", "A1-2"]
    (tmp_path / "out" / "A1-2" / "grades.txt").write_text("mine")
    assert batch.analyze([corrected], tmp_path / "out")[0].folder.summary()["start"] == 0.5
    assert read_listed_trials(tmp_path / "out") == ["A1"]
    assert (tmp_path / "out" / "superseded" / "A1-2" / "grades.txt").read_text() == "mine"


@pytest.mark.parametrize(("date", "expected"), [("2026-03-01", ["A1"]), ("2026-04-01", ["A1", "A1-2"])])
@pytest.mark.slow
def test_another_video_replaces_a_trial_only_with_the_same_participant_and_date(save_clip, tmp_path, date, expected):
    first, second = (save_clip(tmp_path / f"{start}.mp4", start, start + 0.5) for start in (30, 31))
    batch.analyze([TrialRow("A1", "Ana", date="2026-03-01", video=first)], tmp_path / "out")
    batch.analyze([TrialRow("A1", "Ana", date=date, video=second)], tmp_path / "out")
    assert read_listed_trials(tmp_path / "out") == expected


@pytest.mark.slow
def test_a_relabeled_trial_leaves_its_former_participants_history(save_clip, tmp_path):
    video = save_clip(tmp_path / "clip.mp4", 29, 33)
    first = TrialRow("first", "Ana", date="2026-01-01", video=video)
    later = batch.analyze([first, replace(first, trial="later", date="2026-02-01")], tmp_path / "out")[1].folder
    assert b'id="progress"' in later.report_path.read_bytes()
    batch.analyze([replace(first, participant="Li")], tmp_path / "out")
    assert b'id="progress"' not in later.report_path.read_bytes()


@pytest.mark.slow
def test_another_target_ring_is_stored_without_another_analysis(save_clip, tmp_path):
    video = save_clip(tmp_path / "clip.mp4", 30, 31)
    directory = batch.analyze([video], tmp_path / "out")[0].folder
    inode = directory.records_path.stat().st_ino
    assert batch.analyze([video], tmp_path / "out", AnalysisOptions(target_diameter_mm=4.5))[0].status == "updated"
    assert batch.analyze([video], tmp_path / "out")[0].status == "unchanged"
    assert (directory.summary()["target_diameter_mm"], directory.records_path.stat().st_ino) == (4.5, inode)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"crop": (0, 0, 8, 8)}, [True, True]),
        ({"limbus_diameter_mm": 13}, [True, True]),
        ({"fps": 25}, [True, True]),
        ({"false_alerts_per_minute": 9}, [True, False]),
        ({"pixel_forecast": True}, [True, False]),
        ({"limbus_diameter_mm": 12.0}, [False, False]),
        ({"target_diameter_mm": 4, "overlay": True, "threads": 3, "participant": "Ana"}, [False, False]),
    ],
)
def test_only_options_that_change_records_change_the_digests(tmp_path, change, expected):
    (tmp_path / "a.mp4").write_text("content")
    row = TrialRow("a", video=tmp_path / "a.mp4")
    options = AnalysisOptions(limbus_diameter_mm=12)
    models = Models.find(options)
    before, after = (
        (compute_analysis_id(row, None, models, variant), compute_tracking_id(row, models, variant))
        for variant in (options, replace(options, **change))
    )
    assert [old != new for old, new in zip(before, after, strict=True)] == expected
    assert is_analysis_current({"analysis_id": before[0]}, row, None, replace(options, **change)) != expected[0]
