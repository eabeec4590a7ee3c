"""Imports into the store, and their learning curves: dates, corrections, kills and concurrent imports."""

import os
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from datetime import datetime

import av
import pytest

from CataractAILib.analysis.stored.charts import build_learning_curve
from CataractAILib.analysis.stored.exports import export_archive
from CataractAILib.analysis.stored.options import StoreOptions, build_analysis_options
from CataractAILib.analysis.stored.recovery import recover_imports
from CataractAILib.analysis.stored.updates import correct_trial
from CataractAILib.analysis.stored.video_import import import_videos
from CataractAILib.errors import InputError
from CataractAILib.store.grades import Grade
from CataractAILib.store.trial_store import TrialStore

pytestmark = pytest.mark.slow

OPTIONS = StoreOptions()
TIMEOUT_S = 120
# Pauses at the first progress text that starts with argv[3], until a line arrives on stdin.
PAUSED_IMPORT = """
import sys
from pathlib import Path
from CataractAILib.analysis.stored.options import StoreOptions
from CataractAILib.analysis.stored.video_import import import_videos
from CataractAILib.store.trial_store import TrialStore

def pause_once(fraction, text, pauses=[]):
    if text.startswith(sys.argv[3]) and not pauses:
        print("paused", flush=True)
        pauses.append(sys.stdin.readline())

import_videos(TrialStore(sys.argv[1]), [Path(sys.argv[2])], StoreOptions(), pause_once, trainee="Ana")
"""


def ignore_progress(fraction, text):
    pass


def import_path(store, path, trainee=None, options=OPTIONS, progress=ignore_progress):
    return import_videos(store, [path], options, progress, trainee=trainee)


@pytest.fixture
def store(tmp_path):
    store = TrialStore(tmp_path / "store")
    store.add_trainee("Ana")
    return store


@contextmanager
def start_paused_import(store, video, stage):
    command = [sys.executable, "-c", PAUSED_IMPORT, store.root, video, stage]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "paused\n"
            yield process
        finally:
            process.kill()


def set_modification_time(path, date):
    os.utime(path, (datetime.fromisoformat(date).timestamp(),) * 2)
    return path


def has_history(store, trial):
    return b'id="progress"' in store.folder(trial).report_path.read_bytes()


def test_the_date_is_the_tables_else_the_metadatas_else_the_modification_time(store, save_clip, tmp_path):
    plain = save_clip(tmp_path / "plain.mp4", 30, 30.5)
    with av.open(plain) as source, av.open(tmp_path / "tagged.mp4", "w") as tagged:
        tagged.metadata["creation_time"] = "2022-06-15T12:00:00Z"
        stream = tagged.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux(video=0)):
            packet.stream = stream
            tagged.mux(packet)
    set_modification_time(plain, "2023-04-05T09:30:00")
    save_clip(tmp_path / "listed.mp4", 31, 31.5)
    (tmp_path / "trials.csv").write_text("video,date\nplain.mp4,\ntagged.mp4,\nlisted.mp4,2021-01-02\n")
    trials = import_path(store, tmp_path / "trials.csv")["trials"]
    assert {name: store.trial(trial).date for name, trial in trials.items()} == {
        "plain": "2023-04-05T09:30:00",
        "tagged": f"{datetime.fromisoformat('2022-06-15T12:00:00Z').astimezone():%Y-%m-%dT%H:%M:%S}",
        "listed": "2021-01-02",
    }
    assert store.folder(trials["plain"]).summary()["date"] == "2023-04-05T09:30:00"


def test_corrections_reach_the_report_and_both_trainees_histories(store, save_clip, tmp_path):
    old = set_modification_time(save_clip(tmp_path / "old.mp4", 29, 33), "2023-01-01T10:00")
    new = set_modification_time(save_clip(tmp_path / "new.mp4", 28, 32), "2024-01-01T10:00")
    later = import_path(store, new, "Ana")["trials"]["new"]
    earlier = import_path(store, old, "Ana")["trials"]["old"]
    assert (has_history(store, earlier), has_history(store, later)) == (False, True)

    (tmp_path / "right.csv").write_text("video,participant,date\nold.mp4,Li,2025-02-03\n")
    result = import_path(store, tmp_path / "right.csv")
    assert (result["trials"], result["corrected"], result["skipped"]) == ({}, {"old": earlier}, [])
    pseudonym = store.get_trainee("Li").pseudonym
    report = store.folder(earlier).report_path.read_text("utf-8")
    assert (store.trial(earlier).trainee, store.trial(earlier).date) == (pseudonym, "2025-02-03")
    assert pseudonym in report
    assert "2025-02-03" in report
    assert not has_history(store, later)

    assert import_path(store, old)["skipped"] == ["old"]  # which must not undo the correction
    with pytest.raises(InputError, match="3/2/25"):
        correct_trial(store, earlier, trainee="Ana", date="3/2/25")
    assert (store.trial(earlier).trainee, store.trial(earlier).date) == (pseudonym, "2025-02-03")
    correct_trial(store, earlier, trainee="Ana")
    assert (has_history(store, earlier), has_history(store, later)) == (True, False)


def test_importing_again_replaces_a_date_that_was_the_time_of_import(store, save_clip, tmp_path):
    video = set_modification_time(save_clip(tmp_path / "old.mp4", 30, 30.5), "2023-01-01T10:00")
    trial = import_path(store, video)["trials"]["old"]
    store.set_date(trial, datetime.strptime(trial[:15], "%Y%m%d-%H%M%S").isoformat())  # as format 1's release did
    assert import_path(store, video)["corrected"] == {"old": trial}
    assert store.trial(trial).date == "2023-01-01T10:00:00"


def test_an_import_has_one_progress_bar_and_names_duplicates_and_skipped_files(store, save_clip, tmp_path):
    for number in (1, 2, 3):
        save_clip(tmp_path / "in" / f"trainee{number}" / "VID0001.mp4", 29 + number, 29.5 + number)
    (tmp_path / "in" / "VID0002.xyz").touch()
    reports = []
    result = import_path(store, tmp_path / "in", progress=lambda fraction, text: reports.append((text, fraction)))
    fractions = [fraction for _, fraction in reports]
    assert fractions == sorted(fractions)
    assert 2 / 3 < fractions[-1] <= 1
    assert {text.partition(" (")[2] for text, _ in reports} == {"1 of 3)", "2 of 3)", "3 of 3)"}
    assert list(result["trials"]) == ["VID0001", "VID0001-2", "VID0001-3"]
    assert result["notes"][1] == f"VID0001-2 is trainee2{os.sep}VID0001.mp4"
    assert "skipped VID0002.xyz" in result["notes"][3]
    stored = b"".join(path.read_bytes() for path in store.root.rglob("*") if path.is_file())
    assert b"trainee2" not in stored


def test_a_second_copy_in_one_import_does_not_relabel_the_first(store, save_clip, tmp_path):
    save_clip(tmp_path / "a.mp4", 30, 30.5)
    (tmp_path / "trials.csv").write_text("trial,participant,video\nA1,Ana,a.mp4\nB1,Li,a.mp4\n")
    result = import_path(store, tmp_path / "trials.csv")
    assert (result["skipped"], result["notes"]) == (["B1"], ["B1 is the same recording as A1."])
    assert len(store.trials(trainee="Ana")) == 1


@pytest.mark.parametrize(("stage", "expected_count"), [("Copying", 0), ("Analysing", 1)])
def test_a_killed_import_does_not_block_the_export(store, save_clip, tmp_path, stage, expected_count):
    with start_paused_import(store, save_clip(tmp_path / "a.mp4", 30, 31), stage) as process:
        process.kill()
    assert [trial.duration for trial in store.trials()] == [None]
    assert export_archive(store, "Ana", tmp_path / "ana.zip", OPTIONS, ignore_progress) == expected_count
    assert zipfile.is_zipfile(tmp_path / "ana.zip")
    assert len(list((store.root / "trials").iterdir())) == expected_count
    assert list(store.root.rglob(".*")) == []


def test_importing_again_after_a_kill_gives_one_finished_trial(store, save_clip, tmp_path):
    video = save_clip(tmp_path / "a.mp4", 30, 31)
    with start_paused_import(store, video, "Analysing") as process:
        process.kill()
    trial = import_path(store, video, "Ana")["trials"]["a"]
    assert [(stored.id, stored.duration) for stored in store.trials()] == [(trial, pytest.approx(0.8))]
    assert list(store.root.rglob(".*")) == []


def test_a_running_import_is_left_alone_and_not_repeated(store, save_clip, tmp_path):
    video = save_clip(tmp_path / "a.mp4", 30, 31)
    live_trial = store.add_trial("Ana", None)
    with start_paused_import(store, video, "Copying") as process:
        assert recover_imports(store, OPTIONS, ignore_progress) == []
        result = import_path(
            store, video, "Ana", progress=lambda _, text: text.startswith("Waiting") and process.stdin.close()
        )
        assert result["skipped"] == ["a"]
        assert process.wait(TIMEOUT_S) == 0
    assert {trial.id == live_trial: trial.duration for trial in store.trials()} == {True: None, False: 0.8}
    assert len(store.trials()) == 2


def test_a_stored_trial_keeps_its_original_target_diameter(store, save_clip, tmp_path):
    video = save_clip(tmp_path / "a.mp4", 30, 30.5)
    trial = import_path(store, video, options=StoreOptions(target_diameter_mm=4.5))["trials"]["a"]
    assert store.folder(trial).summary()["target_diameter_mm"] == 4.5
    options = build_analysis_options(store, store.trial(trial), StoreOptions(target_diameter_mm=6.0))
    assert options.target_diameter_mm is None


def test_only_an_undecodable_table_needs_an_encoding(store, tmp_path):
    (tmp_path / "trials.csv").write_bytes("participant,video\nDoğan,a.mp4\n".encode("cp1254"))
    for name, expected in (("trials.csv", True), ("--encoding.mp4", False)):
        result = import_path(store, tmp_path / name)
        assert (len(result["failed"]), result["needs_encoding"]) == (1, expected)


def test_the_learning_curve_plots_values_from_an_earlier_setup(store, whole_trial):
    summary = whole_trial.summary()
    for day, (setup, grade, tilt_deg) in enumerate([("A", 2, 5.0), ("B", 3, 7.0), ("C", None, None)], start=1):
        trial = store.add_trial("Ana", setup, date=f"2026-03-0{day}")
        store.folder(trial).write_summary(summary | {"setup": setup, "metrics": {"tilt_deg": tilt_deg}})
        store.index_trial(trial)
        if grade is not None:
            store.grades.save(Grade(trial, "Dr Lund", {"7": grade}))
    assert build_learning_curve(store, "Ana", measure="grade")["columns"]["Each trial"] == [2, 3, None]
    curve = build_learning_curve(store, "Ana", measure="tilt_deg")
    assert curve["columns"]["Each trial"] == [7.0]
    assert "Only the trials on B" in curve["summary"]


def test_the_learning_curve_leaves_out_the_totals_of_a_released_trial_that_starts_inside_a_step(store, whole_trial):
    summary = whole_trial.summary()
    released = {key: value for key, value in summary.items() if key not in ("incomplete", "feedback_note")}
    for day, start in ((1, 0.2), (2, 5.0)):
        trial = store.add_trial("Ana", "A", date=f"2026-03-0{day}")
        steps = [{"name": "paracentesis", "start": start, "end": 9.0}]
        store.folder(trial).write_summary(released | {"steps": steps, "metrics": {"paracentesis_duration_s": 4.0}})
        store.index_trial(trial)
    assert build_learning_curve(store, "Ana", measure="paracentesis_duration_s")["columns"]["Each trial"] == [None, 4.0]
