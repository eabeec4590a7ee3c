import csv
import re
import shutil

import pytest

from CataractAILib.core.files import write_json
from CataractAILib.errors import InputError
from CataractAILib.forecasting.calibration import CALIBRATION_FILE, read_calibrations
from CataractAILib.formats.error_labels import read_errors
from CataractAILib.inference.models import find_model, save_model
from CataractAILib.ipc.process import CommandOutput
from CataractAILib.records import Interval

pytestmark = pytest.mark.slow


@pytest.fixture
def module(open_module):
    return open_module("CataractTutor")


def read_rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_trainee_takes_an_exam_by_foot_switch_in_full_screen(
    module, user, plus_server, red_slice_view, application, tmp_path
):
    from PySide6 import QtWidgets

    logic = module.logic
    user.press_key("F9")
    user.wait_for_text("Choose a trainee first.")
    user.click("New trainee", ["<b>Zoë</b>"])
    user.click("New setup", ["Wet lab 2"])
    user.enter_text(module.panel.session_tab.source_picker.addresses_edit, plus_server.address)
    user.click("Exam")
    user.click("Full screen")
    assert not user.get_visible_text()
    user.press_key("F9")
    user.wait_until(lambda: logic.record and logic.record.time > 1)
    assert sorted(text for text in red_slice_view.get_texts() if ":0" not in text) == [
        "Exam: guidance is off",
        "Recording",
    ]
    user.press_key("F8")
    user.press_key("F9")
    user.wait_until(lambda: "Trial saved" in red_slice_view.get_texts())
    user.press_key("Escape")
    assert [bar.isVisible() for bar in application.window.findChildren(QtWidgets.QToolBar)] == [True, False]
    user.wait_for_text("Withheld")

    (trial,) = logic.store.trials("zoë wet")
    summary = logic.summary(trial.id)
    assert (summary["setup"], summary["live"]["guidance"], len(summary["markers"])) == ("Wet lab 2", False, 1)
    user.open_tab("Review")
    user.select_row("<b>Zoë</b>")
    assert "exam" in user.get_visible_text()
    user.select_row("Marker")
    user.trigger_menu_item("Export", "Report", [tmp_path / "report.html"])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert trial.trainee in page
    assert "Zoë" not in page


def test_foot_switch_is_taught_by_pressing_it(module, user, application):
    from PySide6 import QtCore, QtWidgets
    from PySide6.QtTest import QTest

    QTest.keyClick(application.window.findChildren(QtWidgets.QKeySequenceEdit)[0], QtCore.Qt.Key_PageDown)
    user.wait_for_text("Start  (PgDown)")
    user.press_key("F9")
    assert not module.status_bar.message_label.text
    user.press_key("PageDown")
    user.wait_for_text("Choose a trainee first.")


def test_keys_work_only_while_the_module_is_open(module, user):
    module.exit()
    user.press_key("F9")
    assert not module.status_bar.message_label.text


def test_review_jumps_to_a_step_and_shows_that_frames_own_record(trial, module, user, red_slice_view):
    user.open_tab("Review")
    user.select_row("Ada Okafor")
    user.select_row("Capsulorhexis")
    review = module.panel.trials_tab.player.review
    start = next(step["start"] for step in module.logic.summary(trial)["steps"] if step["name"] == "capsulorhexis")
    user.wait_until(lambda: review.time >= start)
    shown = review.players[0].view.overlay_state.record
    assert shown == list(module.logic.store.folder(trial).read_records())[shown.index]
    assert {"Steps", "Errors", "Alerts", "Markers"} <= set(red_slice_view.get_texts())
    user.click("Play")
    user.wait_until(lambda: review.time > start + 0.3)
    user.click("Pause")
    assert not review.is_playing


def test_link_in_the_feedback_plays_the_lead_up_to_its_moment(trial, module, user):
    from PySide6 import QtCore
    from PySide6.QtTest import QTest

    point = {"text": "Regrasp.", "title": "Path", "value": 9, "unit": "mm", "range": [1, 2], "range_of": "cohort"}
    feedback = {"practise": [point | {"time": 30.0}], "strengths": []}
    module.logic.store.folder(trial).write_summary(module.logic.summary(trial) | {"feedback": feedback})
    user.open_tab("Review")
    user.select_row("Ada Okafor")
    user.open_tab("Feedback")
    for key in (QtCore.Qt.Key_Tab, QtCore.Qt.Key_Return):
        QTest.keyClick(module.panel.trials_tab.feedback_view.widget.real, key)
    review = module.panel.trials_tab.player.review
    assert 27.5 < user.wait_until(lambda: review.time) < 33
    assert review.is_playing


def test_reference_is_shown_beside_the_trial_at_the_same_step(graded, tutor, user, application):
    trial, reference = graded[:2]
    later = [{"name": "capsulorhexis", "start": 25, "end": 40}]
    tutor.store.folder(reference).write_summary(tutor.summary(reference) | {"steps": later})
    review = tutor.review(trial, reference)
    review.seek(18 + 2)
    user.wait_until(lambda: all(player.view.overlay_state.time for player in review.players))
    assert [player.view.overlay_state.time for player in review.players] == pytest.approx([18 + 2, 25 + 2], abs=0.45)
    assert "Reference" in application.layout_manager.slice_widgets["Yellow"].get_texts()
    assert application.layout_manager.slice_widgets["Yellow"].read_pixels()[200:500, 300:800].mean() > 40


def test_instructor_grades_blind_and_marks_errors(trial, module, user, red_slice_view):
    store = module.logic.store
    grading = module.panel.grading_tab
    user.open_tab("Grade")
    user.enter_text(grading.rater_edit, "Dr Lund")
    user.click("Grade the next trial")
    review = grading.player.review
    user.wait_until(lambda: review.players[0].view.overlay_state.record)
    visible = "\n".join([user.get_visible_text(), *red_slice_view.get_texts()])
    assert not [
        text for text in ("Ada", store.trial(trial).trainee, trial, "ICO-OSCAR", "Risk", "Alerts") if text in visible
    ]
    assert "2 Novice." in visible
    for number, level in (("4", 3), ("7", 5), ("14", 2), ("14", 2)):
        grading.rubric_form.level_buttons[number, level].click()
    user.select_item("Radial extension")
    for time, button in ((20, "Starts here"), (22, "Ends here")):
        grading.player.slider.setValue(time * 10)
        user.wait_until(lambda time=time: review.time >= time)
        user.click(button)
    user.click("Save, and next")
    user.wait_for_text("No more trials are waiting")
    (grade,) = store.grades.all()
    assert (grade.rater, grade.scores) == ("Dr Lund", {"4": 3, "7": 5})
    assert (grade.errors[0].start, grade.errors[0].end) == pytest.approx((20, 22), abs=0.45)

    user.accepts_confirmations = False
    user.select_item("My grade 1")
    grading.rubric_form.level_buttons["4", 5].click()
    user.click("Save, and next")
    assert (store.grades.all(), len(user.questions)) == ([grade], 1)
    assert module.logic.ungraded("Dr Second") == [trial]


def test_one_button_fits_the_sites_model_and_its_trials_get_estimates(graded, trial, module, user):
    assert not any(module.logic.store.trial(trial).scores.values())
    user.open_tab("Models")
    user.select_item("Rig A")
    user.wait_for_text("Graded: 15 trials by 5 trainees")
    user.click("Fit the score model")
    user.wait_for_text("Estimates will be shown for")
    assert "✔ Completing the circle" in user.get_visible_text()
    slowest, fastest = (module.logic.store.trial(trial_id).scores["7"] for trial_id in (graded[0], graded[-1]))
    assert slowest < fastest


def test_marked_errors_reach_the_forecaster_which_says_what_more_it_needs(trial, tutor, user):
    marks = [Interval("red_reflex", 30.0, 31.5)]
    with pytest.raises(InputError, match="past the end"):
        tutor.grade(trial, "Dr Lund", {}, [Interval("tear", 999, 999)])
    tutor.grade(trial, "Dr Lund", {}, marks)
    task = tutor.calibrate_forecasts("Rig A")
    user.wait_until(lambda: task.done)
    assert re.search(
        "2 (people|participants)|no capsulorhexis tool was seen", str(task.error or task.result["not_calibrated"])
    )
    assert read_errors(tutor.store.folder(trial).path / "errors.csv") == marks
    assert tutor.store.setups.find_models_directory("Rig A") is None


def test_calibrated_forecasts_reach_the_setups_trials_and_the_tab_says_how_good_they_are(
    trial, module, user, monkeypatch
):
    def calibrate(title, package, *arguments):
        """Replace the analysis of five minutes of marked video: copy the pretrained model's calibration to Rig A."""
        output_directory = arguments[arguments.index("--out") + 1]
        pretrained_model = find_model("forecaster")
        shutil.copytree(pretrained_model.directory, output_directory)
        calibrations = read_calibrations(pretrained_model)
        write_json(output_directory / CALIBRATION_FILE, calibrations | {"Rig A": calibrations["simulator"]})
        after = {"auc": {"any": 0.74}, "alerts": {"recall": 0.46, "false_alerts_per_minute": 1.9}}
        details = {key: value for key, value in pretrained_model.manifest.items() if key not in ("setups", "checksums")}
        files = list(pretrained_model.manifest["checksums"])
        save_model(output_directory, "forecaster", "tracks", files, ["Rig A"], details | {"results": {"Rig A": after}})
        yield None
        return CommandOutput("", {"after": after, "not_calibrated": None})

    monkeypatch.setattr(module.logic, "_run_command", calibrate)
    module.logic.grade(trial, "Dr Lund", {}, [Interval("tear", 30, 30)])
    user.open_tab("Models")
    user.select_item("Rig A")
    user.click("Calibrate the forecasts")
    user.wait_for_text("46% of errors were announced, with 1.9 false alerts a minute")
    assert module.logic.summary(trial)["forecasts_calibrated"]


def test_learning_curve_has_a_trend_and_its_bounds(graded, module, user):
    for trial in graded[3:6]:
        module.logic.store.assign(trial, "Resident 0")
    user.open_tab("Trainees")
    user.select_row("Resident 0")
    user.select_item("Time for the capsulorhexis")
    user.click("Plot")
    user.wait_for_text("The change over 6 trials")
    curve = module.logic.learning_curve("Resident 0", measure="grade").wait()
    assert curve["chart"].GetNumberOfPlotSeriesNodes() == 4
    assert sorted(curve["columns"]["Each trial"]) == [2, 2, 3, 3, 3, 3]


def test_trainee_is_exported_deleted_and_imported_again(trial, module, user, tmp_path):
    store = module.logic.store
    pseudonym = store.trial(trial).trainee
    review = module.logic.review(trial)
    user.open_tab("Trainees")
    user.select_row("Ada Okafor")
    user.click("Export trainee", [tmp_path / "ada.zip"])
    user.wait_for_text("Saved 1 trial")
    user.click("Delete trainee")
    user.wait_until(lambda: "Ada" not in user.get_visible_text())
    assert "Ada Okafor" in user.questions[0]
    assert not store.folder(trial).path.exists()
    assert not review.is_open
    user.click("Import trainee", [tmp_path / "ada.zip"])
    user.wait_for_text(f"Imported 1 new trial of {pseudonym}")
    assert store.folder(trial).report_path.is_file()


def test_exported_tables_hold_pseudonyms_keep_text_as_text_and_replace_nothing(trial, tutor, tmp_path):
    tutor.store.set_notes(trial, "=1+1")
    for rater, score in (("A", 3), ("B", 4)):
        tutor.grade(trial, rater, {7: score})
    tutor.export_cohort(tmp_path / "cohort.csv").wait()
    (row,) = read_rows(tmp_path / "cohort.csv")
    assert (row["participant"], row["grade_7"], row["notes"]) == (tutor.store.trial(trial).trainee, "3.5", "'=1+1")
    tutor.export_metrics(trial, tmp_path / "metrics.csv").wait()
    metrics = read_rows(tmp_path / "metrics.csv")
    assert list(metrics[0]) == ["MetricName", "MetricRoles", "MetricUnit", "MetricValue", "incomplete"]
    assert len({(metric["MetricName"], metric["MetricRoles"]) for metric in metrics}) == len(
        tutor.summary(trial)["metrics"]
    )
    with pytest.raises(InputError, match="already exists"):
        tutor.export_cohort(tmp_path / "metrics.csv").wait()


def test_cohort_leaves_out_provisional_and_withheld_estimates(tutor):
    trial = tutor.store.add_trial(tutor.store.add_trainee("Bo Chen").pseudonym, "Rig A")
    scores = {"2": {"score": 3}, "6": {"score": None}, "8": {"score": 5, "provisional": True}}
    tutor.store.folder(trial).write_summary({"setup": "Rig A", "duration": 9.0, "scores": scores})
    tutor.store.index_trial(trial)
    assert [row["Estimate"] for row in tutor.cohort()] == [3]
