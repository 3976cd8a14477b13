import gzip
import json
import tracemalloc

import pytest

from chirpfix import ChirpfixError
from chirpfix.formats import text
from chirpfix.formats.logs import json_values
from chirpfix.formats.tables import sheet

MEGABYTE = 1 << 20


def test_an_archive_past_the_limit_is_refused_before_it_fills_the_memory(tmp_path):
    path = tmp_path / "bomb.gz"
    path.write_bytes(gzip.compress(b"-90\n" * (MEGABYTE // 4)) * 100)
    tracemalloc.start()
    try:
        with pytest.raises(ChirpfixError, match="more than 90 MB"):
            text.read_text(path, 90 * MEGABYTE)
        assert tracemalloc.get_traced_memory()[1] < 40 * MEGABYTE
    finally:
        tracemalloc.stop()
    assert len(text.read_text(path)) == 100 * MEGABYTE


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 4 * MEGABYTE)
    with pytest.raises(ChirpfixError, match="a line is longer than 4 MB"):
        read(b"[" * 9 * MEGABYTE)


def test_rows_and_columns_have_limits(read):
    with pytest.raises(ChirpfixError, match="line 2: a row may have up to 1 MB"):
        read("a,b\n" + "-90," * MEGABYTE)
    with pytest.raises(ChirpfixError, match="10001 columns"):
        read(",".join(f"gw{i}" for i in range(10_001)) + "\n" + "-90," * 10_001)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_large_array_is_read_item_by_item(read, monkeypatch, indent):
    sender, heard = {"devEui": "00000000000000aa"}, [{"gatewayId": "roof", "rssi": -90}]
    array = json.dumps([{"deviceInfo": sender, "rxInfo": heard, "fCnt": i} for i in range(3)], indent=indent)
    whole = read(array).receptions()
    monkeypatch.setattr(json_values, "_WHOLE_ARRAY_CHARACTERS", 10)
    assert read(array).receptions().equals(whole)
    with pytest.raises(ChirpfixError, match="cannot read this uplink"):
        read(array.replace('"fCnt": 2', '"fCnt": -2'))


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("size", [30, 170, 400])
def test_a_log_reads_the_same_wherever_its_chunks_end(read, monkeypatch, indent, size):
    records = [json.dumps({"gateways": [{"id": "a", "rssi": -50 - i}]}, indent=indent) for i in range(9)]
    monkeypatch.setattr(text, "_CHUNK_BYTES", size)
    monkeypatch.setattr(json_values, "_WHOLE_ARRAY_CHARACTERS", 10)
    for ending in ("", "\n```\n", '\n{"gateways": [{"id'):
        assert read("\n".join(records) + ending).rssi.tolist() == [-50 - i for i in range(9)]
    for damaged in range(1, 9):
        above = "\n".join(records[:damaged]) + "\n"
        with pytest.raises(ChirpfixError, match=f"line {len(above.splitlines()) + 1}: not valid JSON"):
            read(above + '{"gateways": [{"id\n' + "\n".join(records[damaged:]))


def test_empty_rows_count_towards_the_limit_of_cells(read):
    with pytest.raises(ChirpfixError, match="300,000 rows of 9,000 columns"):
        read(",".join(f"gw{i}" for i in range(9000)) + "\n-90,-80" + "\n" * 300_000)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_wherever_its_chunks_end(read, monkeypatch, ending):
    rows = [f"{-50 - i % 40}{'.5' * (i == 30)},{'x' if i == 60 else -80},Küche {i}" for i in range(90)]
    content = ending.join(["roof,cellar,place", *rows, "-90,loud,A", ""])
    whole = read(content.replace("loud", "-70")).receptions()
    for size in range(200, 220, 3):
        monkeypatch.setattr(text, "_CHUNK_BYTES", size)
        assert read(content.replace("loud", "-70")).receptions().equals(whole)
        with pytest.raises(ChirpfixError, match="line 92, column 'cellar': 'loud'"):
            read(content)


@pytest.mark.parametrize("size", [1, 7, 40])
def test_a_table_reads_the_same_wherever_its_blocks_end(read, monkeypatch, size):
    table = (
        "message,gateway,rssi,place,remark\n"
        '1,a,-90,"Hall, east","two\nlines"\n1,b,-80,"Hall, east","a 5"" pipe"\n\n# lunch\n'
        '2,a,-70,Store,"\n\n""\n"\n2,b,-60,Store,\n1,c,-99,"Hall, east",\n'
    )
    monkeypatch.setattr(sheet, "_BYTES_PER_BATCH", size)
    assert read(table).receptions().select("message", "gateway", "rssi", "place").rows() == [
        ("1", "a", -90, "Hall, east"),
        ("1", "b", -80, "Hall, east"),
        ("1", "c", -99, "Hall, east"),
        ("2", "a", -70, "Store"),
        ("2", "b", -60, "Store"),
    ]
    with pytest.raises(ChirpfixError, match="line 303, column 'rssi'"):
        read("message,gateway,rssi\n" + "1,a,-90\n\n" * 150 + "2,a,-80\n3,a,loud\n")


def test_coordinates_may_be_plain_numbers_in_one_batch_and_text_in_the_next(read, monkeypatch):
    monkeypatch.setattr(sheet, "_BYTES_PER_BATCH", 4000)
    plain = "message,gateway,rssi,lat,lon\n" + "".join(
        f"{i},roof,-90,51.21180220106904,4.5\n" for i in range(500)
    )
    latitudes = read(plain + "last,roof,-90,33.5 S,4.5\n").table["latitude"]
    assert latitudes.to_list() == [51.21180220106904] * 500 + [-33.5]
    with pytest.raises(ChirpfixError, match="line 502, column 'lat': 'inf' is not a number"):
        read(plain + "last,roof,-90,inf,4.5\n")
