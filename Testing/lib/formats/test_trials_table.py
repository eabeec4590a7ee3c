from datetime import time, timedelta

import av
import numpy as np
import openpyxl
import pytest

from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow, read_trials, write_trials


def parse_trials(tmp_path, text):
    (tmp_path / "trials.csv").write_text(text, encoding="utf-8")
    return read_trials(tmp_path / "trials.csv")


@pytest.mark.parametrize("name", ["trials.csv", "trials.xlsx"])
def test_table_round_trips_after_its_directory_is_moved(tmp_path, name):
    def create_rows(directory):
        return [
            TrialRow("007", "=Zoë", "lab", "2026-03-04", directory / "a b" / "v.mp4", None, 1.5, 9.0),
            TrialRow("B"),
        ]

    write_trials(tmp_path / "original" / name, create_rows(tmp_path / "original"))
    moved = (tmp_path / "original").rename(tmp_path / "moved")
    assert read_trials(moved / name) == create_rows(moved)


def test_aliases_and_localized_cells_are_parsed(tmp_path):
    (row,) = parse_trials(
        tmp_path, "Wet lab, March\n\nVideo;Trainee;Date;Start;End\nP1\\video.mp4;Ana;4.3.2026;12,5;1:30\n"
    )
    assert row == TrialRow("P1", "Ana", None, "2026-03-04", tmp_path / "P1" / "video.mp4", None, 12.5, 90)


def test_one_unambiguous_date_determines_the_day_month_order(tmp_path):
    assert [row.date for row in parse_trials(tmp_path, "trial,date\na,3-Apr-26\nb,3 April 2026\n")] == [
        "2026-04-03"
    ] * 2
    assert parse_trials(tmp_path, "trial,date\na,03/04/2026\nb,25/04/2026\n")[0].date == "2026-04-03"
    assert parse_trials(tmp_path, "trial,date\na,03/04/2026\nb,04/25/2026\n")[0].date == "2026-03-04"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("trial,date\na,03/04/2026\n", "row 2: .*day or the month first"),
        ("trial,date\na,2026-01-01\nb,Tuesday\n", "row 3: .*cannot be read"),
        ("trial,video\na,a.mp4\na,b.mp4\n", "row 3: trial a is listed twice"),
        ("trial,start,end\na,9,3\n", "row 2: .*end must come after"),
        ("trial,start\na,soon\n", "row 2: start is 'soon'"),
        ("trial,participant\n,Ana\n", "row 2: neither"),
        ("trial,start\na,1:75\n", "row 2: start is '1:75'"),
        ("trial,Start frame\na,300\n", "'Start frame' counts frames"),
        ("trial,video\n", "lists no trials"),
        ("who,when\nAna,today\n", "no column named trial"),
    ],
)
def test_invalid_table_error_names_the_row(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"trials\.csv.*{cause}"):
        parse_trials(tmp_path, text)


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Start time,End time", "0:30,1:30"),
        ("start (s),end (s)", "30,90"),
        ("Start [min],Stop [min]", "0.5,1.5"),
        ("start_ms,end_ms", "30000,90000"),
        ("From,To", "30 s,1m30s"),
        ("StartTime,EndTime", "00:00:30,00:01:30"),
        ("Start time,Start (s),End (s)", "09:15,30,90"),
    ],
)
def test_time_columns_are_read_in_the_unit_of_their_heading(tmp_path, headings, cells):
    (row,) = parse_trials(tmp_path, f"Trial,Resident,{headings}\nA1,T01,{cells}\n")
    assert (row.participant, row.start, row.end) == ("T01", 30, 90)


def test_ignored_columns_and_summary_rows_are_reported(tmp_path, caplog):
    rows = parse_trials(tmp_path, "trial,video,Room,\nA1,a.mp4,3,late\nTotal,total.mp4,,\nTotal,2,,\n")
    assert [(row.trial, row.video.name) for row in rows] == [("A1", "a.mp4"), ("Total", "total.mp4")]
    assert "row 4: ignored the summary row 'Total'" in caplog.text
    assert "ignored columns: Room, column 4 (no heading)" in caplog.text


def test_only_an_explicit_trial_name_is_a_title(tmp_path):
    assert [row.title for row in parse_trials(tmp_path, "trial,video\nA1,a.mp4\n,b.mp4\n")] == ["A1", None]


def test_each_sheet_of_trials_is_read_with_its_own_headings(tmp_path, caplog):
    workbook = openpyxl.Workbook()
    sheets = {
        "March": [["trial", "video", "end (s)"], ["A1", "a.mp4", 90]],
        "April": [["Video", "End (min)"], ["b.mp4", 2]],
        "Grades": [["trial", "4"], ["A1", 3]],
    }
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(tmp_path / "trials.xlsx")
    assert [(row.trial, row.end) for row in read_trials(tmp_path / "trials.xlsx")] == [("A1", 90), ("b", 120)]
    assert "ignored sheet 'Grades'" in caplog.text


def read_workbook_end(tmp_path, end, number_format, duration_s, heading="end"):
    if duration_s:
        with av.open(tmp_path / "a.mp4", "w") as container:
            stream = container.add_stream("mpeg4", rate=1, width=16, height=16)
            for _ in range(duration_s):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
            container.mux(stream.encode())
    workbook = openpyxl.Workbook()
    workbook.active.append(["video", heading])
    workbook.active.append(["a.mp4", end])
    workbook.active["B2"].number_format = number_format
    workbook.save(tmp_path / "trials.xlsx")
    return read_trials(tmp_path / "trials.xlsx")[0].end


@pytest.mark.parametrize(
    ("end", "number_format", "duration_s", "expected"),
    [
        (time(0, 20), "h:mm", 42, 20),
        (time(0, 20), "hh:mm:ss", 42, 20),
        (timedelta(hours=24, minutes=10), "[h]:mm:ss", 1500, 1450),
        (time(0, 1), "h:mm:ss", 70, 60),
        (time(0, 0, 20), "h:mm:ss", None, 20),
        (time(0, 1, 2, 500_000), "mm:ss.0", None, 62.5),
    ],
)
def test_video_duration_resolves_an_ambiguous_workbook_time(tmp_path, end, number_format, duration_s, expected):
    assert read_workbook_end(tmp_path, end, number_format, duration_s) == expected


@pytest.mark.parametrize(("end", "duration_s"), [(time(0, 1), 70), (time(0, 20), 10), (time(0, 20), None)])
def test_hour_minute_time_is_rejected_unless_the_video_or_the_heading_resolves_it(tmp_path, end, duration_s):
    with pytest.raises(InputError, match=rf"row 2: end is 0:\d\d, .* {end.minute} s or {end.minute * 60} s"):
        read_workbook_end(tmp_path, end, "h:mm", duration_s)
    assert read_workbook_end(tmp_path, end, "h:mm", duration_s, "End (mm:ss)") == end.minute
