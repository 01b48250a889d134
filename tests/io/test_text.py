"""Text files that are long, aligned, irregularly quoted or sorted, and JSON arrays."""

import csv
import gzip
import io
import json
import random
from collections.abc import Callable

import numpy as np
import pandas as pd
import pytest

from report_builder.errors import InputError
from report_builder.io.factory import open_table
from report_builder.io.formats import text_file
from report_builder.io.table import ReadRequest, Table

FRAME = pd.DataFrame({"group": ["a", "bbb", "cc"], "n": [1, 200, -3], "spend": [0.5, 12.25, None]})


@pytest.fixture(params=["single chunk", "many chunks"])
def open_text(request, tmp_path, monkeypatch) -> Callable[..., Table]:
    if request.param == "many chunks":
        monkeypatch.setattr(text_file, "HEAD_SIZE", 200)
        monkeypatch.setattr(text_file, "CHUNK_SIZE", 300)

    def open_text(text, name="data.csv", expected=("n",), **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return open_table(tmp_path / name, expected_columns=expected, **options)

    return open_text


def read_numbers(table: Table, name="n"):
    chunks = (
        chunk
        for partition in table.iter_partitions(ReadRequest((name,)))
        for chunk in partition.iter_chunks()
    )
    return [value for chunk in chunks for value in chunk.numbers[name].tolist()]


def read_strings(table: Table, name):
    return [field or "" for array in table.iter_raw_values(name) for field in array.to_pylist()]


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("column_index", [0, 1, 2])
@pytest.mark.parametrize("distance", [1, 2, 50])
@pytest.mark.parametrize(
    ("opening_field", "closing_field"),
    [('"Big box', 'the "best" one'), ('"Big box', '5"'), ('"', '"'), ('"Big', '"quoted"')],
)
def test_stray_quote_raises_error_with_line_number(
    open_text, separator, column_index, distance, opening_field, closing_field
):
    rows = [[str(index), "0.5"] for index in range(90)]
    for index, row in enumerate(rows):
        row.insert(column_index, {20: opening_field, 20 + distance: closing_field}.get(index, "ok"))
    header = ["n", "y"]
    header.insert(column_index, "note")
    with pytest.raises(InputError, match=r"Line 22 of data.csv .*quote"):
        read_numbers(open_text("\n".join(map(separator.join, [header, *rows]))))


@pytest.mark.parametrize("seed", range(12))
def test_valid_quoted_csv_round_trips(open_text: Callable[..., Table], seed):
    rng = random.Random(seed)
    separator, ending = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    fragments = ["a", "é", "b c", '"', '""', separator, "\n", "\n\n", "'", "\\", f'{separator} "x']
    notes = ["".join(rng.choices(fragments, k=rng.choice([0, 1, 1, 5]))) for _ in range(200)]
    names = rng.sample(["n", "note", "y"], 3)
    buffer, lines = io.StringIO(), []
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.DictWriter(
        buffer, names, delimiter=separator, lineterminator="\n", quoting=quoting
    )
    writer.writeheader()
    for index, note in enumerate(notes):
        buffer.write(rng.choice(["", "", "", "\n", " \n", 2 * separator + "\n"]))
        lines.append(buffer.getvalue().count("\n") + 1)
        writer.writerow({"n": index, "note": note, "y": 0.5})
    table = open_text(buffer.getvalue().replace("\n", ending))
    assert read_numbers(table) == list(range(200))
    assert read_strings(table, "note") == notes
    assert table.format_positions([7, 199]) == f"lines {lines[7]}, {lines[199]}"


def test_stray_quote_in_header_raises_input_error(open_text):
    with pytest.raises(InputError, match="A quote in the header"):
        open_text('n,y,"note\n' + "1,2,ok\n" * 200)


def test_multiline_address_is_one_field(open_text):
    text = "n,y,address\n" + '1,0,"12 Main St\nRome, Lazio, Italy\n5, Via Roma, 00100"\n' * 30
    assert read_numbers(open_text(text)) == [1] * 30


def test_multiline_header_and_single_column_are_parsed(open_text: Callable[..., Table]):
    table = open_text('Title\n"total\nspend",n\n1,2\n')
    assert (table.columns, table.format_positions([0])) == (["total\nspend", "n"], "line 4")
    assert read_numbers(open_text("n\n1\n\n2\n")) == [1, 2]


def test_trailing_separators_are_ignored(open_text):
    assert read_numbers(open_text("y,n\n" + "a,1,\nb,2\nc,3,,\n" * 40)) == [1, 2, 3] * 40


@pytest.mark.parametrize("row", [0, 5, 150])
@pytest.mark.parametrize(
    "field", ["y" * 200_000, '"' + "y\n" * 2_000 + '"'], ids=["long", "multiline"]
)
def test_long_field_is_parsed(open_text, row, field):
    text = "n,note\n" + "".join(
        f"{index},{field if index == row else 'x'}\n" for index in range(200)
    )
    assert read_numbers(open_text(text)) == list(range(200))


def test_field_longer_than_chunk_is_parsed(tmp_path):
    (tmp_path / "a.csv").write_text("n,note\n1,x\n2," + "y" * 12_000_000 + "\n3,z")
    assert read_numbers(open_table(tmp_path / "a.csv")) == [1, 2, 3]


ALIGNED = {
    "right": FRAME.to_string(index=False),
    "with an index": FRAME.to_string(),
    "spaces at line ends": FRAME.to_string(index=False).replace("\n", "  \n"),
    "left, below a title": "Spring\n\ngroup n   spend\na     1   .5\nbbb   200 12.25\ncc    -3  .",
    "tabs and spaces": "group\t\tn  spend\na\t\t1\t0.5\nbbb \t200\t12.25\ncc\t\t-3  NA\n",
    "single spaces and a missing value": FRAME.to_csv(sep=" "),
    "from R": '"group" "n" "spend"\n"1" "a" 1 0.5\n"2" "bbb" 200 12.25\n"3" "cc" -3 NA\n',
}


@pytest.mark.parametrize("separator", [None, "space"])
@pytest.mark.parametrize("variant", ALIGNED)
def test_space_aligned_columns_are_parsed(open_text, variant, separator):
    table = open_text(ALIGNED[variant], "trial.dat", ["group", "n"], separator=separator)
    assert (read_strings(table, "group"), read_numbers(table)) == (["a", "bbb", "cc"], [1, 200, -3])
    np.testing.assert_array_equal(read_numbers(table, "spend"), FRAME.spend)


def test_aligned_field_with_spaces_requires_quotes(open_text):
    text = "n  city      y\n1  Rome      2\n2  New York  3\n"
    with pytest.raises(InputError, match=r"Line 3 .* 4 fields.*quotes"):
        open_text(text, "a.txt")
    table = open_text(text.replace("New York", '"New York"'), "a.txt")
    assert read_strings(table, "city") == ["Rome", "New York"]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_array_is_parsed(open_text: Callable[..., Table], indent):
    records = [{"n": index, "note": '}, {"n": [é', "more": {"n": [0]}} for index in range(100)]
    table = open_text(json.dumps(records, indent=indent), "a.json")
    assert read_numbers(table) == list(range(100))
    assert table.format_positions([99]) == "row 100"


@pytest.mark.parametrize("word", ["Café", "€5", "Ñ", "−3", "½"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_is_not_detected_as_code_page(open_text, word, encoding):
    assert read_strings(open_text(f"n,word\n1,{word}\n".encode(encoding)), "word") == [word]


def test_undecodable_bytes_raise_only_in_requested_column(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"n,note\n" + b"1,plain text\n" * 100_000 + b"2,caf\xe9\n")
    table = open_table(tmp_path / "a.csv")
    assert read_numbers(table)[-1] == 2
    with pytest.raises(InputError, match=r"Line 100002 .*--encoding"):
        read_strings(table, "note")
    partitions = table.iter_partitions(ReadRequest(labels=("note",), lenient=frozenset({"note"})))
    assert (
        sum(chunk.row_count for partition in partitions for chunk in partition.iter_chunks())
        == 100_001
    )


def test_undecodable_header_raises_encoding_error(open_text):
    with pytest.raises(InputError, match=r"Line 1 .*--encoding"):
        open_text("n,メール\n1,2\n".encode("cp932"), expected=["メール"])


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_corrupt_file_is_parsed_or_raises_input_error(open_text, name):
    frame, outcomes = FRAME.assign(group=["a,b", "two\nlines", '5" disk']), set()
    text = frame.to_csv() if "csv" in name else frame.to_json(orient="records", lines=True)
    for rng in map(random.Random, range(150)):
        corrupted = bytearray(text.encode())
        for offset in (rng.randrange(len(text)), rng.choice([0, 20])):
            corrupted[offset : offset + rng.randrange(2)] = [rng.choice(b'"\n\r ,}\0\xe9\x81')]
        try:
            table = open_text(bytes(corrupted), name)
            outcomes.add(len(read_numbers(table)))
        except InputError:
            outcomes.add("rejected")
    assert {3, "rejected"} <= outcomes


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.json"])
def test_long_sorted_file_type_is_inferred_from_samples(tmp_path, name):
    frame = pd.DataFrame({"code": ["12"] * 30_000 + ["A7"] * 90_000, "note": "y" * 40})
    text = frame.to_csv() if "csv" in name else frame.to_json(orient="records", lines="l" in name)
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if "gz" in name else text.encode())
    table = open_table(tmp_path / name)
    assert (table.infer_head_type("code"), table.infer_column_type("code")) == ("number", "label")


def test_path_with_leading_tilde_is_literal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="No such file"):
        open_table("~d.csv")
    (tmp_path / "~d.csv").write_text("n,y\n1,2\n")
    assert read_numbers(open_table("~d.csv")) == [1]
