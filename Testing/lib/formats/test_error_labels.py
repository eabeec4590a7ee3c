import pytest

from CataractAILib.errors import InputError
from CataractAILib.formats.error_labels import read_errors, write_errors
from CataractAILib.records import Interval

ERRORS = [Interval("smoothness", 1.5, 1.5), Interval("radial_extension", 2.0, 3.25), Interval("tear", 3.0, 3.0)]


def test_labels_round_trip(tmp_path):
    write_errors(tmp_path / "errors.csv", reversed(ERRORS))
    assert read_errors(tmp_path / "errors.csv", duration_s=3.25) == ERRORS


def test_header_only_file_has_no_errors(tmp_path):
    write_errors(tmp_path / "errors.csv", [])
    assert read_errors(tmp_path / "errors.csv") == []


def test_localized_spreadsheet_export_gives_the_same_errors(tmp_path):
    text = (
        "Opération 7\r\n\r\nError;Start (s);End (s)\r\nSmoothness;1,5;\r\n\r\nRadial extension;2;3,25\r\nTEAR;3;3\r\n"
    )
    (tmp_path / "errors.csv").write_bytes(text.encode("cp1252"))
    assert read_errors(tmp_path / "errors.csv", encoding="cp1252") == ERRORS


def test_clock_times_are_parsed_and_ignored_columns_are_reported(tmp_path, caplog):
    (tmp_path / "errors.csv").write_text(
        "Error type,Start time,End time,Comment\ntear,0:41,,big\nred_reflex,1:02.5,1:04,\n"
    )
    assert read_errors(tmp_path / "errors.csv") == [Interval("tear", 41, 41), Interval("red_reflex", 62.5, 64)]
    assert "ignored columns: Comment" in caplog.text


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("red_reflex,2.5,4", "overlaps the one in row 2"),
        ("red_reflex,2,2", "overlaps the one in row 2"),
        ("tear,5,4", "before it starts"),
        ("tear,-1,-1", "before the video"),
        ("radial_extension,9,12", "the video lasts 10.00 s"),
        ("bleeding,4,5", "unknown error 'bleeding'"),
        ("red_reflex,5,", "needs a start and an end"),
        ("tear,soon,5", "not a number"),
    ],
)
def test_invalid_interval_error_names_the_file_and_the_row(tmp_path, row, cause):
    (tmp_path / "errors.csv").write_text(f"error,start,end\nred_reflex,2,3\n{row}\n")
    with pytest.raises(InputError, match=rf"errors\.csv, row 3: .*{cause}"):
        read_errors(tmp_path / "errors.csv", duration_s=10)
