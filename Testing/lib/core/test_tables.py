import csv
import math

import openpyxl
import pytest

from CataractAILib.core.table_files import MAX_TABLE_MB
from CataractAILib.core.tables import collect_table_notes, parse_numbers, read_table, write_table
from CataractAILib.errors import InputError

REFERENCE_CSV = "trial,participant,path\nA1,José Müller,1234.5\nA2,Zoë,0.25\n"


def read_columns(path):
    table = read_table(path, ["trial"])
    return list(table["trial"]), list(table["participant"]), list(parse_numbers(table, "path"))


@pytest.fixture
def write_csv(tmp_path):
    def write(content):
        path = tmp_path / "mes données 表.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        REFERENCE_CSV,
        REFERENCE_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        REFERENCE_CSV.replace(",", "\t"),
        REFERENCE_CSV.replace(",", ";").replace(".", ","),
        "sep=;\n" + REFERENCE_CSV.replace(",", ";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
        REFERENCE_CSV.replace("1234.5", '"1,234.5"'),
        "Wet lab, spring term\n\n" + REFERENCE_CSV.replace("\n", "\n,,\n"),
        REFERENCE_CSV.replace("trial,participant,path", " TRIAL , Participant,Path").replace("A2", " A2 "),
        REFERENCE_CSV.replace("\n", ",,\n"),
        f"```csv\n{REFERENCE_CSV}```\n",
        REFERENCE_CSV.replace("path\n", "path\n,,(mm)\n---,---,---\n"),
        REFERENCE_CSV.replace("é", "e\u0301"),
    ],
)
def test_common_csv_variants_give_the_same_table(write_csv, content):
    assert read_columns(write_csv(content)) == (["A1", "A2"], ["José Müller", "Zoë"], [1234.5, 0.25])


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Doğan Işık", "cp1254"), ("田中", "cp932"), ("Müller", "mac_roman"), ("João", "cp1252"), ("Zoë", "utf-16")],
)
def test_non_utf8_file_requires_its_encoding(write_csv, name, encoding):
    path = write_csv(f"trial,participant\na,{name}\n".encode(encoding))
    with pytest.raises(InputError, match=r"not UTF-8 text.*--encoding"):
        read_table(path)
    assert read_table(path, encoding=encoding)["participant"].item() == name


@pytest.mark.parametrize("encoding", ["klingon", "base64", "a\0"])
def test_unknown_encoding_is_rejected(write_csv, encoding):
    with pytest.raises(InputError, match="unknown encoding"):
        read_table(write_csv(REFERENCE_CSV), encoding=encoding)


def test_explicit_encoding_has_no_fallback(write_csv):
    with pytest.raises(InputError, match="not ascii text"):
        read_table(write_csv(REFERENCE_CSV), encoding="ascii")


def test_summary_rows_are_dropped_and_reported_but_a_participant_named_max_is_kept(write_csv):
    with collect_table_notes() as notes:
        table = read_table(write_csv("participant,trial,x\nMax,1,2\nMean,A2,3\nTotal,2 trials,5\nMean,,2.5\nSD,,0.7\n"))
    assert list(table["participant"]) == ["Max", "Mean"]
    assert [note.split()[-1] for note in notes] == ["'Total'", "'Mean'", "'SD'"]


def test_matching_sheets_are_joined_and_the_others_are_reported(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheets = {
        "March": [["trial", "participant", "path"], ["A1", "Zoë", 1.234], ["A2", None, "2,5"]],
        "April": [["Spring term"], ["path", "trial"], [3, "A3"]],
        "Old": [["trial"], ["A0"]],
    }
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook["March"].merge_cells("B2:B3")
    workbook["Old"].sheet_state = "hidden"
    workbook.save(tmp_path / "a.xlsx")
    with collect_table_notes() as notes:
        assert read_columns(tmp_path / "a.xlsx") == (["A1", "A2", "A3"], ["Zoë", "Zoë", ""], [1.234, 2.5, 3])
    assert [note.split(": ")[1] for note in notes] == [
        "ignored sheet 'Sheet', which has no column named trial",
        "ignored sheet 'Old', which is hidden",
    ]
    with pytest.raises(InputError, match="row 2 of sheet 'March': trial is 'A1'"):
        parse_numbers(read_table(tmp_path / "a.xlsx", ["trial"]), "trial")


def test_workbook_is_read_from_the_sheet_with_the_required_columns(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me", "first"])
    sheet = workbook.create_sheet("Data")
    for row in (["Spring term"], [], ["Trial", "Participant", "Path"], [7, "Zoë", 0.25]):
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert read_columns(tmp_path / "a.xlsx") == (["7"], ["Zoë"], [0.25])
    assert list(read_table(tmp_path / "a.xlsx", ["trial"]).index) == [4]


def test_canonical_column_takes_precedence_over_its_alias(write_csv):
    aliases = {"video": "trial"}
    assert list(read_table(write_csv("Video,x\na,1\n"), ["trial"], aliases)) == ["trial", "x"]
    assert list(read_table(write_csv("Video,Trial\na,1\n"), ["trial"], aliases)) == ["video", "trial"]


@pytest.mark.parametrize(("other", "expected"), [("2,5", 1.234), ("2.5", 1234)])
def test_decimal_mark_is_inferred_from_the_other_numbers(write_csv, other, expected):
    assert parse_numbers(read_table(write_csv(f"trial;x;y\na;1,234;{other}\n")), "x").item() == expected


def test_cell_may_repeat_only_the_unit_of_its_heading(write_csv):
    assert parse_numbers(read_table(write_csv("trial,Path (mm)\na,8.5 mm\n")), "path_mm").item() == 8.5
    with pytest.raises(InputError, match="'20 ms', which is not a number"):
        parse_numbers(read_table(write_csv("trial,time_s\na,20 ms\n")), "time_s")


def test_blank_cells_parse_as_nan(write_csv):
    assert all(map(math.isnan, parse_numbers(read_table(write_csv("trial,x\na,\nb,N/A\nc,-\n")), "x")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("name,path\na,1\n", "no column named trial"),
        ("trial,participant,path,Path\na,b,1,2\n", "more than one column is named path"),
        ("trial,participant,path\n\na,b,fast\n", "row 3: path is 'fast'"),
        ("trial,participant,path\na,b,1,5\n", "row 2: more cells"),
        ("trial;participant;path\na;b;1,234\n", "row 2: path is 1,234, where the comma may mark"),
        (bytes(range(128)) * 4, "not a text table"),
    ],
)
def test_invalid_table_error_names_the_file_and_the_cause(write_csv, content, message):
    with pytest.raises(InputError, match=f"mes données 表.csv.*{message}"):
        read_columns(write_csv(content))


def test_damaged_workbook_and_oversized_table_are_rejected(tmp_path):
    (tmp_path / "a.xlsx").write_text("not a workbook")
    with pytest.raises(InputError, match="damaged"):
        read_table(tmp_path / "a.xlsx")
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(MAX_TABLE_MB * 2**20 + 1)
    with pytest.raises(InputError, match=f"{MAX_TABLE_MB} MB"):
        read_table(tmp_path / "big.csv")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_formula_like_text_round_trips_as_text(tmp_path, name):
    texts = ["=1+1", "@home", "-x", "'=quoted", "O'Neil", "007", 'a,"b"\nc', "李明"]
    write_table(tmp_path / name, [{"trial": text, "x": -1.5, "y": math.nan} for text in texts])
    table = read_table(tmp_path / name)
    assert list(table["trial"]) == texts
    assert set(parse_numbers(table, "x")) == {-1.5}
    assert set(table["y"]) == {""}
    if name.endswith("xlsx"):
        assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / name).active["A"]} == {"s"}
    else:
        with (tmp_path / name).open(encoding="utf-8", newline="") as file:
            assert not any(row[0][0] in "=+-@" for row in csv.reader(file))
