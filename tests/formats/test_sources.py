"""Workbooks, folders and data frames give the same messages as a CSV file."""

import gzip
import io
import zipfile
from datetime import datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import chirpfix
from chirpfix import ChirpfixError
from chirpfix.formats import folders
from chirpfix.formats.tables import workbook
from tests.damage import damaged, seeds

ROWS = [
    ["time", "gateway", "rssi", "snr", "true room"],
    [datetime(2027, 1, 13, 9, 0, 5), 3, -90, 4.5, "Hall, east"],
    [datetime(2027, 1, 13, 9, 0, 5), 8, -101.5, None, "Hall, east"],
    [datetime(2027, 1, 13, 9, 1, 0), 3, -80, 0, "01"],
]
FRAME = pl.DataFrame(ROWS[1:], ROWS[0], orient="row")
PLACE = {"columns": {"place": "true room"}}


def xlsx(corner=(0, 0), **sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yy hh:mm", "in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows, corner[0]):
                sheet.write_row(number, corner[1], row)
    return content.getvalue()


@pytest.fixture
def expected(read):
    receptions = read(FRAME.write_csv(), **PLACE).receptions()
    assert receptions["message", "gateway", "place"].rows() == [
        ("1", "3", "Hall, east"),
        ("1", "8", "Hall, east"),
        ("2", "3", "01"),
    ]
    return receptions


@pytest.mark.parametrize(
    "content",
    [
        xlsx(survey=ROWS),
        xlsx((3, 2), survey=[["East wing"], [], *ROWS, [], ["Total", None, -271.5]]),
        xlsx(about=[["Taken by", "the night shift"]], empty=[], survey=ROWS),
    ],
    ids=["plain", "title, margin and total", "other sheets"],
)
def test_a_workbook_reads_as_its_csv(read, expected, content):
    assert read(content, **PLACE).receptions().equals(expected)


def test_an_open_document_workbook(read):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>"
        for row in (("roof", "place"), ("-90", "lab"))
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="one">{rows}</table:table>')
    assert read(content.getvalue()).receptions()["gateway", "rssi", "place"].rows() == [("roof", -90, "lab")]


def test_a_workbooks_errors_name_the_sheet_and_row(read):
    with pytest.raises(ChirpfixError, match="sheet 'Monday', line 6, column 'rssi': 'loud' is not a number"):
        read(xlsx((3, 2), Monday=[*ROWS[:2], [*ROWS[2][:2], "loud"]]))


def test_a_merged_cell_counts_for_all_its_rows(read):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_column("C2", ["roof", -90, -91, -92])
        sheet.write("D2", "place")
        sheet.merge_range("D3:D4", "lab")
    assert read(content.getvalue()).table["place"].to_list() == ["lab", "lab", None]


def test_sheets_can_name_places(read):
    table = [["roof", "cellar"], [-90, -80]]
    assert read(xlsx(lab=table, store=table), place_from_name=True).table["place"].to_list() == [
        "survey/lab",
        "survey/store",
    ]


def test_a_workbook_past_a_limit_is_refused_before_it_is_loaded(read, monkeypatch):
    with pytest.raises(ChirpfixError, match="reaches row 1,000,001 and column 16,001"):
        read(xlsx((1_000_000, 16_000), survey=[["stray"]]))
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ChirpfixError, match="unpacks to more than"):
        read(xlsx(survey=ROWS))


def test_a_damaged_workbook_is_read_or_refused_by_name(read):
    whole = zipfile.ZipFile(io.BytesIO(xlsx(survey=ROWS)))
    refusals = []
    for rng in seeds(40):
        victim = rng.choice(["xl/worksheets/sheet1.xml", "xl/workbook.xml", "xl/sharedStrings.xml", None])
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name in whole.namelist():
                archive.writestr(name, damaged(whole.read(name), rng) if name == victim else whole.read(name))
        try:
            read(content.getvalue() if victim else damaged(content.getvalue(), rng))
        except ChirpfixError as error:
            refusals.append(str(error))
    assert refusals
    assert all("survey.csv" in refusal for refusal in refusals)


def pandas_frame():
    return pd.DataFrame(ROWS[1:], columns=ROWS[0])


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.with_columns(
            pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"), tags=[1]
        ),
        pandas_frame(),
        pandas_frame().set_index("time"),
        pandas_frame().set_index("time").rename_axis(None),
        pandas_frame().set_index(["time", "gateway"]),
    ],
    ids=["polars", "polars with a zone", "pandas", "named index", "time index", "two indexes"],
)
def test_a_frame_reads_as_its_csv(expected, frame):
    assert chirpfix.read(frame, **PLACE).receptions().equals(expected)


def test_a_frame_with_a_column_per_gateway():
    frame = pd.DataFrame([[-90, None], [-91, -80]])
    assert chirpfix.read(frame).receptions()["gateway", "rssi"].rows() == [("0", -90), ("0", -91), ("1", -80)]
    assert chirpfix.read(frame, header="roof,cellar").gateways == ("roof", "cellar")
    with pytest.raises(ChirpfixError, match="Cannot read a list"):
        chirpfix.read([[-90, -80]])


def test_a_folder_is_read_in_order_and_its_other_files_are_counted(tmp_path, notes):
    files = {
        "First/room 10.csv": b"roof,cellar\n-92,-80\n",
        "First/room 2.csv.gz": gzip.compress(b"roof,cellar\n-91,-80\n"),
        "Ground/hall.json": b'{"gateways": [{"id": "roof", "rssi": -93}]}',
        "Ground/lab.xlsx": xlsx(one=[["roof", "cellar"], [-94, -80]]),
        "Ground/~$lab.xlsx": b"lock",
        "empty.csv": b"",
        "README.txt": b"We walked both floors.\n",
        "plan.png": b"\x89PNG\0",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    receptions = chirpfix.read(tmp_path, place_from_name=True).receptions().filter(gateway="roof")
    assert receptions["place", "rssi"].rows() == [
        ("First/room 2", -91),
        ("First/room 10", -92),
        ("Ground/hall", -93),
        ("Ground/lab", -94),
    ]
    assert "skipped 1 file(s) of other types: plan.png" in notes.text
    assert "Skipped 2 file(s) or sheet(s) without messages" in notes.text


def test_a_folder_is_refused_for_a_bad_table_no_messages_or_too_many_files(tmp_path, monkeypatch):
    with pytest.raises(ChirpfixError, match="holds no table"):
        chirpfix.read(tmp_path)
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("roof,cellar\n")
    with pytest.raises(ChirpfixError, match="None of the 2 files holds a message"):
        chirpfix.read(tmp_path)
    (tmp_path / "a.csv").write_text("roof,cellar\n-90,-80\n")
    (tmp_path / "b.csv").write_text("-90,-80\n")
    with pytest.raises(ChirpfixError, match=r"b\.csv: found no header row"):
        chirpfix.read(tmp_path)
    monkeypatch.setattr(folders, "MAX_FILES", 1)
    with pytest.raises(ChirpfixError, match="more than 1 files"):
        chirpfix.read(tmp_path)


def test_a_workbooks_error_cells_are_counted(tmp_path, notes):
    with xlsxwriter.Workbook(path := tmp_path / "survey.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["roof", "place"])
        sheet.write(1, 0, -90)
        sheet.write_formula(1, 1, "=NA()", None, "#N/A")
    assert chirpfix.read(path).table["place"].to_list() == [None]
    assert "1 cell(s) with an error" in notes.text
