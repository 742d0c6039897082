import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tropical

NO = -np.inf
TIMES = [[None, "Bern", 101], ["Bern", None, 1.234], [101, 0.1234567890123456, -1e30]]


def workbook(corner=(1, 1), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for i, row in enumerate(rows, corner[0]):
            for j, value in enumerate(row, corner[1]):
                sheet.cell(i, j, value)
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize("corner", [(1, 1), (3, 1), (3, 2)])
@pytest.mark.parametrize("decimal", [None, "comma"])
def test_a_sheet_is_read_with_every_digit(corner, decimal, file):
    values, names = tropical.io.read_matrix(file(workbook(corner, Times=TIMES)), decimal=decimal)
    assert_array_equal(values, [[NO, 1.234], [0.1234567890123456, -1e30]])
    assert names == ["Bern", "101"]


def test_sheets_of_arcs_and_of_samples(file):
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
    path = file(
        workbook(
            Arcs=[["Line 7"], [], ["from", "to", "minutes"], [1, "b", 3], ["b", 1.0, "5,5"]],
            Samples=[["day", "x", "y"], *zip(days, [1, 7, 3], [5, 2, 3], strict=True)],
        )
    )
    with pytest.raises(ValueError, match=r"'Arcs', 'Samples'\. Choose one with --sheet"):
        tropical.io.read(path)
    graph, names, remarks = tropical.io.read_graph(path, sheet="Arcs")
    assert (tropical.cycle_ratio(graph), names, remarks[0]) == (4.25, ["1", "b"], "the sheet 'Arcs'")
    assert tropical.io.read(path, sheet="Samples").rows == ["2024-01-01", "2024-01-02", "2024-01-03"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("#DIV/0!", "cell B2 holds the error #DIV/0!"),
        ("=A1+1", "cell B2 has a formula but no result"),
        (True, "row 2, column 2: 'True'"),
        (datetime.time(0, 5), "row 2, column 2: '00:05:00'"),
    ],
)
def test_cells_that_are_no_numbers_do_not_pass_for_empty(value, message, file):
    with pytest.raises(ValueError, match=message):
        tropical.io.read(file(workbook(a=[[1, 2], [3, value]])))


def test_a_far_cell_and_a_cut_file_are_refused(file):
    with pytest.raises(ValueError, match="above the limit"):
        tropical.io.read(file(workbook((1_000_000, 9000), a=[[1]])))
    with pytest.raises(ValueError, match=r"file\.dat"):
        tropical.io.read(file(workbook(a=TIMES)[:2000]))


@pytest.mark.parametrize("labels", [["b", "a"], [102, 101], [1, 0]])
def test_frames_keep_their_labels(labels):
    frame = pd.DataFrame([[5, 1], [2, 3]], index=labels, columns=labels[::-1])
    values, names = tropical.io.read_matrix(frame)
    assert (values.tolist(), names) == ([[1, 5], [3, 2]], list(map(str, labels)))
    assert tropical.cycle_mean(frame) == tropical.cycle_ratio(tropical.Graph.from_dense(frame)) == 4


def test_frames_as_pandas_reads_them():
    text = ",a,b\na,,5\nb,0.1,"
    for frame in (pd.read_csv(io.StringIO(text)), pd.read_csv(io.StringIO(text), index_col=0)):
        values, names = tropical.io.read_matrix(frame)
        assert (values.tolist(), names) == ([[NO, 5], [0.1, NO]], ["a", "b"])
    arcs = pd.DataFrame({"target": ["b", "a", "c"], "source": ["a", "b", "a"], "weight": [3, 5, 9]})
    for frame in (arcs, arcs[:2][::-1]):
        graph, names, _ = tropical.io.read_graph(frame)
        assert tropical.cycle_ratio(graph) == 4 and {"a", "b"} <= set(names)
    samples = tropical.io.read(pd.DataFrame(np.arange(12).reshape(4, 3) ** 2 % 7), drop=[0])
    assert samples.columns == ["1", "2"] and samples.values[0].tolist() == [1, 4]
