import copy
import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import jinja2
import pytest

from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.metrics.trial import withhold_totals
from CataractAILib.report import sections
from CataractAILib.report.page import format_quantity, write_report
from CataractAILib.report.sections import build_measurement_tables

STORED_TRIAL = Path(__file__).parents[1] / "fixtures" / "trial-format-1"
MARKUP = '"><script>alert(1)</script>'
MEASURE_SCRIPT = """<script>
const overflowAndImages = ({contentDocument: {documentElement: root, images}}) =>
  [root.scrollWidth - root.clientWidth, [...images].filter(image => image.naturalWidth).length];
onload = () => document.body.textContent = JSON.stringify([...document.body.children].map(overflowAndImages));
</script>"""


@pytest.fixture
def trial_directory(tmp_path):
    return TrialDirectory(shutil.copytree(STORED_TRIAL, tmp_path / "trial"))


@pytest.fixture
def chromium(tmp_path):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [
        program,
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        f"--user-data-dir={tmp_path / 'profile'}",
        *offline,
    ]
    return lambda *rest: (
        subprocess.run([*command, *rest], capture_output=True, text=True, timeout=240, check=True).stdout
    )


def render_report(trial_directory, history=(), **changes):
    write_report(trial_directory, history, trial_directory.summary() | changes)
    return trial_directory.report_path.read_text(encoding="utf-8")


def create_history(summary, count):
    trials = [copy.deepcopy(summary) for _ in range(count)]
    for index, trial in enumerate(trials):
        trial["metrics"]["capsulorhexis_duration_s"] *= 1 + count - index
    return trials


def test_it_has_every_section_and_refers_to_nothing_outside_itself(trial_directory):
    page = render_report(trial_directory, create_history(trial_directory.summary(), 5))
    section_ids = ["scores", "advice", "timeline", "key-frames", "paths", "capsulorhexis", "progress", "measurements"]
    assert re.findall(r'<section id="([^"]+)"', page) == section_ids
    assert page.count('class="estimate"') == 8
    assert "improving" in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert not re.search(r"<script|url\(|@import", page)


def test_every_measurement_is_shown_once_under_its_own_step_or_tool(trial_directory):
    metrics = trial_directory.summary()["metrics"]
    tables = build_measurement_tables(metrics)
    assert tables.by_step.columns == ["Whole trial", "Paracentesis", "Viscoelastic", "Main incision", "Capsulorhexis"]
    assert (
        tables.by_tool.cells["Usage time", "s"]["Capsulorhexis forceps"] == metrics["capsulorhexis_forceps_usage_time"]
    )
    grids = (tables.by_step, tables.by_tool, tables.by_tracked_tool)
    displayed_count = sum(len(row) for grid in grids for row in grid.cells.values()) + len(
        tables.capsulorhexis + tables.others
    )
    assert displayed_count == sum(value is not None for value in metrics.values())


def test_progress_leaves_out_trials_from_other_setups(trial_directory):
    elsewhere = [trial | {"setup": "other"} for trial in create_history(trial_directory.summary(), 5)]
    assert 'id="progress"' not in render_report(trial_directory, elsewhere)


def test_a_withheld_score_shows_its_reason_remedy_and_measurements_and_no_number(trial_directory):
    scores = trial_directory.summary()["scores"]
    scores["6"] = scores["6"] | {"score": None, "withheld": "the step was not seen", "enable": "Record it."}
    page = render_report(trial_directory, scores=scores)
    assert page.count('class="estimate"') == 7
    assert "the step was not seen. Record it." in page


def test_caveats_follow_what_was_checked_on_the_setup(trial_directory):
    caveats = ("trained on simulation", "Tool names have not been checked", "Possible loss of red reflex")
    assert not any(
        caveat in render_report(trial_directory, forecasts_calibrated=True, names_checked=True) for caveat in caveats
    )
    assert all(
        caveat in render_report(trial_directory, forecasts_calibrated=False, names_checked=False) for caveat in caveats
    )


def test_a_tilt_and_its_alert_are_not_titled_as_a_loss_of_red_reflex(trial_directory):
    page = render_report(trial_directory, errors=[{"name": "eye_tilt", "start": 20.0, "end": 21.0}])
    assert "Eye tilted" in page
    assert "Eye tilt: eye tilting towards" in page
    assert "red reflex: eye tilting" not in page


def test_an_incomplete_trial_shows_its_gap_and_no_total_or_estimate_that_rests_on_it(trial_directory):
    reasons = {"capsulorhexis": "video is frozen 1:00–1:30 (30.0 s)", "trial": "a step is incomplete"}
    measurement = withhold_totals(trial_directory.summary()["metrics"], reasons)
    changes = vars(measurement) | {"gaps": [{"name": "frozen", "start": 60, "end": 90}]}
    page = render_report(trial_directory, **changes)
    assert "Incomplete. Capsulorhexis: video is frozen 1:00–1:30 (30.0 s)." in page
    assert 'class="gap" style="left:30.08%;width:15.04%"' in page
    assert page.count('class="estimate"') == 2
    assert re.search(r"<th>Time taken .*\s*<td>incomplete</td>(<td>[\d.]+</td>){3}<td>incomplete</td>", page)


def test_a_recording_of_later_steps_says_how_little_was_measured(trial_directory):
    assert "cover only the first 2.2 s" in render_report(
        trial_directory, steps=[{"name": "later", "start": 2.2, "end": 42}]
    )


def test_a_released_trial_shows_no_shape_of_the_opening(trial_directory):
    assert trial_directory.summary()["metrics"]["rhexis_roundness"]
    assert not re.search(r"(?i)roundness|opening:|opening was", render_report(trial_directory))


def test_text_stays_text(trial_directory):
    figures = json.loads(trial_directory.figures_path.read_bytes())
    figures["key_frames"][0] |= {"caption": MARKUP, "jpeg": MARKUP}
    trial_directory.figures_path.write_text(json.dumps(figures | {"masked": True}))
    labels = dict.fromkeys(("title", "participant", "setup", "date"), MARKUP)
    page = render_report(trial_directory, **labels, notes=[MARKUP], markers=[{"time": 1, "text": MARKUP}])
    assert "<script" not in page
    assert html.unescape(page).count(MARKUP) == 9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": [{"name": "capsulorhexis", "start": "1", "end": 2}]}, "steps.0.start is '1'"),
        ({"steps": [{"name": "lunch", "start": 1, "end": 2}]}, "steps has the unknown name 'lunch'"),
        ({"feedback": {"strengths": []}}, "no feedback.practise"),
        ({"metrics": {"total_time": float("nan")}}, "metrics.total_time is nan"),
        ({"scores": {"4": {"title": "Entry", "score": 3, "measurements": []}}}, "no scores.4.expected"),
    ],
)
def test_a_damaged_summary_is_rejected_in_one_line_that_names_the_key(trial_directory, changes, message):
    trial_directory.summary_path.write_text(json.dumps(trial_directory.summary() | changes))
    with pytest.raises(InputError, match=rf"^.*trial\.json: damaged \({message}.*\)$"):
        write_report(trial_directory)


def test_a_damaged_previous_trial_is_named_instead_of_the_current_one(trial_directory):
    previous = trial_directory.summary() | {"name": "monday", "metrics": None}
    with pytest.raises(InputError, match=r"earlier trial monday: damaged \(metrics is None"):
        write_report(trial_directory, [previous])


@pytest.mark.parametrize(
    "changes", [{"key_frames": [{"time": 1}]}, {"tip_paths_mm": {"lunch": []}}, {"bands": {"forecast": [3]}}]
)
def test_damaged_figures_are_rejected_with_their_own_path(trial_directory, changes):
    figures = json.loads(trial_directory.figures_path.read_bytes())
    trial_directory.figures_path.write_text(json.dumps(figures | changes))
    with pytest.raises(InputError, match=r"figures\.json: damaged"):
        write_report(trial_directory)


def test_a_trial_without_figures_has_a_report_without_their_sections(trial_directory):
    trial_directory.figures_path.unlink()
    section_ids = re.findall(r'<section id="([^"]+)"', render_report(trial_directory))
    assert section_ids == ["scores", "advice", "timeline", "capsulorhexis", "measurements"]


def test_a_bug_in_a_section_is_raised_as_itself(trial_directory, monkeypatch):
    monkeypatch.setattr(sections, "collect_events", lambda summary: summary["misspelled"])
    with pytest.raises(KeyError, match="misspelled"):
        write_report(trial_directory)


def test_an_undefined_template_variable_is_an_error(trial_directory, monkeypatch):
    monkeypatch.setattr(sections, "collect_events", lambda _: [{"time": 1, "kind": "alert"}])
    with pytest.raises(jinja2.UndefinedError, match="text"):
        write_report(trial_directory)


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [(0, "", "0"), (12345.6, "px", "12,346\u00a0px"), (-3.456, "°", "−3.46°"), (41.26, "%", "41.3%"), (None, "s", "–")],
)
def test_numbers_are_short_and_carry_their_unit(value, unit, text):
    assert format_quantity(value, unit) == text


@pytest.mark.slow
def test_in_a_browser_it_fits_a_phone_and_prints_on_a_few_pages(trial_directory, chromium, tmp_path):
    page = render_report(trial_directory, create_history(trial_directory.summary(), 5), title="a_long_trial_name_" * 6)
    frames = "".join(f'<iframe width="{width}" srcdoc="{html.escape(page)}"></iframe>' for width in (360, 1200))
    (tmp_path / "frames.html").write_text(f'<meta charset="utf-8">{MEASURE_SCRIPT}{frames}', encoding="utf-8")
    measured = re.search(r"<body>(.*)</body>", chromium("--dump-dom", (tmp_path / "frames.html").as_uri()))[1]
    assert json.loads(measured) == [[0, page.count("<img")]] * 2

    chromium(f"--print-to-pdf={tmp_path / 'report.pdf'}", trial_directory.report_path.as_uri())
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 5
