import json
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from CataractAILib.analysis.archive import export_trainee, import_trainee
from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.inference.models import save_model
from CataractAILib.records import FrameRecord, Interval
from CataractAILib.store.grades import Grade
from CataractAILib.store.trial_store import TrialStore

FIXTURES = Path(__file__).parent / "store_fixtures"
NAME = "Zoë O'Neil\"; DROP TABLE trials; --"
TEAR = (Interval("tear", 3.0, 3.0),)


def add_finished_trial(store, trainee, setup="Rig A"):
    trial = store.add_trial(trainee, setup, origin="patient Smith.mp4")
    store.folder(trial).write_summary({"setup": setup, "duration": 9.5, "scores": {"7": {"score": 4}}})
    with VideoWriter(store.folder(trial).path / "video.mkv", (64, 48)) as writer:
        writer.write(np.zeros((48, 64, 3), np.uint8), 0.0)
    store.folder(trial).records_path.write_text(FrameRecord(0, 0.0, 64, 48).to_json() + "\n")
    store.folder(trial).report_path.write_text("<script>")
    store.index_trial(trial)
    return trial


@pytest.fixture
def store(tmp_path):
    store = TrialStore(tmp_path / "one")
    store.add_trainee(NAME)
    store.grades.save(Grade(add_finished_trial(store, NAME), "Dr Å", {"7": 5}, TEAR))
    return store


@pytest.fixture
def archive(store, tmp_path):
    export_trainee(store, NAME, tmp_path / "trainee.zip")
    return tmp_path / "trainee.zip"


def rewrite_archive(archive, change=lambda index: None, extra=()):
    with zipfile.ZipFile(archive) as old:
        members = {name: old.read(name) for name in old.namelist()}
    change(index := json.loads(members["trainee.json"]))
    with zipfile.ZipFile(archive, "w") as new:
        for name, content in (members | {"trainee.json": json.dumps(index)} | dict(extra)).items():
            new.writestr(name, content)
    return archive


def read_tree_bytes(directory):
    return b"".join(path.name.encode() + path.read_bytes() for path in directory.rglob("*") if path.is_file())


def test_trials_are_found_by_any_word_in_any_case(store):
    other = add_finished_trial(store, store.add_trainee("Ben").pseudonym, "Rig B")
    store.set_notes(other, "100% dense CATARACT")
    assert [trial.id for trial in store.trials("cataract ben")] == [other]
    assert [trial.id for trial in store.trials("%")] == [other]
    assert [trial.setup for trial in store.trials("ZOË drop")] == ["Rig A"]
    assert len(store.trials("rig")) == 2


def test_a_name_is_kept_only_in_the_database(store):
    assert "Zoë".encode() not in read_tree_bytes(store.root / "trials")
    with pytest.raises(InputError, match="already a trainee"):
        store.add_trainee(NAME.upper())


def test_deleting_a_trainee_leaves_no_trace_of_them_and_keeps_the_others(store):
    pseudonym = store.get_trainee(NAME).pseudonym
    trial = store.trials()[0].id
    other_trial = add_finished_trial(store, store.add_trainee("Ben").pseudonym)
    frames = store.setups.make_frames_path("Rig A")
    (frames / "images").mkdir(parents=True)
    (frames / "images" / "a.png").write_bytes(b"their eye")
    labeled_frame = {"video": trial.replace("-", "_"), "image": "images/a.png", "participant": pseudonym}
    (frames / "labels.json").write_text(json.dumps({"format": 1, "frames": [labeled_frame]}))
    store.delete_trainee(NAME)
    assert not [
        trace
        for trace in ("Zoë", pseudonym, trial, "Dr Å", "their eye")
        if trace.encode() in read_tree_bytes(store.root)
    ]
    assert [stored_trial.id for stored_trial in store.trials()] == [other_trial]


def test_a_grade_is_replaced_only_on_request(store):
    trial = store.trials()[0].id
    with pytest.raises(InputError, match="already graded"):
        store.grades.save(Grade(trial, "Dr Å ", {"7": 2}))
    store.grades.save(Grade(trial, "Dr B", {"7": 3}, ()))
    store.grades.save(Grade(trial, "Dr Å", {"7": 2}), replace=True)
    assert store.grades.all() == [Grade(trial, "Dr B", {"7": 3}, ()), Grade(trial, "Dr Å", {"7": 2}, None)]


@pytest.mark.parametrize(
    ("scores", "errors", "cause"),
    [
        ({"7": 6}, None, "not on the"),
        ({"8": 4}, None, "not on the"),
        ({}, None, "Nothing"),
        ({}, (Interval("red_reflex", 5, 4),), "end after"),
        ({}, (Interval("red_reflex", 1, 4), Interval("red_reflex", 3, 6)), "already marked"),
    ],
)
def test_an_invalid_grade_is_rejected(store, scores, errors, cause):
    with pytest.raises(InputError, match=cause):
        store.grades.save(Grade(store.trials()[0].id, "Dr B", scores, errors))


def test_a_new_model_retires_the_old_one_rather_than_erase_it(store, tmp_path):
    assert store.setups.find_models_directory("Rig/A") is None
    for version in ("old", "new"):
        (tmp_path / "weights").write_text(version)
        save_model(tmp_path / version, "score", version, [], ["Rig/A"], {})
        store.setups.install_model("Rig/A", tmp_path / version)
    assert store.setups.find_model("Rig/A", "score").manifest["name"] == "new"
    assert b'"old"' in read_tree_bytes(store.setups.get_directory("Rig/A") / "retired")


def test_the_simulators_setup_name_is_reserved(store):
    with pytest.raises(InputError, match="reserved for the simulator"):
        store.setups.add(" Simulator")
    assert [store.setups.add(name) for name in ("Rig A", "rig  a")] == ["Rig A", "Rig A"]


@pytest.mark.slow
def test_two_processes_share_a_new_store(tmp_path):
    script = "import sys; from CataractAILib.store.trial_store import TrialStore\n"
    script += "for _ in range(25): TrialStore(sys.argv[1]).add_trial(None, None)"
    processes = [subprocess.Popen([sys.executable, "-c", script, tmp_path]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(TrialStore(tmp_path).trials()) == 50


def test_a_newer_or_damaged_store_is_rejected_by_name(store):
    with closing(sqlite3.connect(store.database.path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match=r"store\.sqlite: format 2"):
        TrialStore(store.root)
    store.database.path.write_text("not a database" * 100)
    with pytest.raises(InputError, match=r"store\.sqlite: file is not"):
        TrialStore(store.root)


def test_an_archive_carries_trials_and_grades_but_no_name_file_name_or_page(store, archive, tmp_path):
    with zipfile.ZipFile(archive) as zip_file:
        content = b"".join(map(zip_file.read, zip_file.namelist()))
    assert not [secret for secret in (b"O'Neil", b"Smith", b"<script>", bytes(tmp_path)) if secret in content]
    other = TrialStore(tmp_path / "two")
    pseudonym, (trial,) = import_trainee(other, archive)
    assert (pseudonym, other.trial(trial).scores) == (store.get_trainee(NAME).pseudonym, {"7": 4})
    assert [frame.size for frame in VideoReader(other.folder(trial).video_path).read_frames()] == [(64, 48)]
    assert other.grades.all() == store.grades.all()


def test_importing_again_adds_new_grades_and_overwrites_none(store, archive):
    def regrade(index):
        (grade,) = grades = index["trials"][0]["grades"]
        grades[:] = [grade | {"scores": {"7": 2}}, grade | {"rater": "Dr B"}]

    assert import_trainee(store, rewrite_archive(archive, regrade))[1] == []
    assert {grade.rater: grade.scores for grade in store.grades.all()} == {"Dr Å": {"7": 5}, "Dr B": {"7": 5}}
    assert store.get_trainee(NAME).name == NAME


def test_an_archive_writes_only_known_files_inside_the_store(store, archive, tmp_path):
    trial = store.trials()[0].id
    other = TrialStore(tmp_path / "two")
    foreign_members = [
        "../foreign",
        f"trials/{trial}/../../../foreign",
        f"trials/{trial}/foreign.py",
        f"trials/{trial}/report.html",
    ]
    import_trainee(other, rewrite_archive(archive, extra=dict.fromkeys(foreign_members, "")))
    assert not list(tmp_path.rglob("foreign*"))
    assert not other.folder(trial).report_path.exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda index: index["trials"][0].update(id="../outside"), "damaged"),
        (lambda index: index["trials"][0].update(setup=["a"]), "damaged"),
        (lambda index: index["trials"][0].pop("date"), "damaged"),
        (lambda index: index["trials"][0].update(id="20270101-000000-AAAA"), "trial.json"),
        (lambda index: index["trials"][0]["grades"][0].update(scores={"7": 9}), "rubric"),
        (lambda index: index.update(format=2), "newer CataractAI"),
    ],
)
def test_a_bad_archive_is_rejected_by_name_and_adds_nothing(archive, tmp_path, change, cause):
    other = TrialStore(tmp_path / "two")
    with pytest.raises(InputError, match=rf"trainee\.zip: .*{cause}"):
        import_trainee(other, rewrite_archive(archive, change))
    assert (other.trainees(), [path.name for path in other.root.iterdir()]) == ([], ["store.sqlite"])


def test_an_archive_that_is_truncated_is_rejected(archive, store):
    archive.write_bytes(archive.read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        import_trainee(store, archive)


def test_a_store_and_an_archive_of_format_1_still_open(tmp_path):
    shutil.copyfile(FIXTURES / "store-1.sqlite", tmp_path / "store.sqlite")
    old = TrialStore(tmp_path)
    imported = TrialStore(tmp_path / "fresh")
    import_trainee(imported, FIXTURES / "trainee-1.zip")
    for store in (old, imported):
        (trial,) = store.trials()
        (grade,) = store.grades.all()
        assert (trial.setup, trial.duration, trial.scores, grade.errors) == ("Rig A", 9.5, {"7": 4}, TEAR)
    assert old.trainees()[0].name == "Trainee 1"
