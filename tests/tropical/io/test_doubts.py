"""Tables that have two likely readings: each gives the right one, or names the option that does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

NO = -np.inf


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        (",101,102 / 101,,5 / 102,3,", {"labels": "both"}, [[NO, 5], [3, NO]]),
        (",102,101 / 101,5, / 102,,3", {"labels": "both"}, [[NO, 5], [3, NO]]),
        (",8.1,8.2 / 8.1,,5 / 8.2,3,", {"labels": "both"}, [[NO, 5], [3, NO]]),
        (",101,102 / 0,,5 / 1,3,", {"labels": "both"}, [[NO, 5], [3, NO]]),
        ("0,101,102 / 101,0,5 / 102,3,0", {"labels": "both"}, [[0, 5], [3, 0]]),
        ("nan 7 9 / 7 0 5 / 9 5 0", {"labels": "both"}, [[0, 5], [5, 0]]),
        ("101,102 / ,5 / 3,", {"labels": "columns"}, [[NO, 5], [3, NO]]),
        ("101,,5 / 102,3,", {"labels": "rows"}, [[NO, 5], [3, NO]]),
        (",5,7 / 5,,3 / 7,3,", {"labels": "none"}, [[NO, 5, 7], [5, NO, 3], [7, 3, NO]]),
        (",BS,BE / Bern,1,5 / Basel,3,2", {"labels": "both"}, [[1, 5], [3, 2]]),
        (",A,B,Total / A,1,5,9 / B,3,2,5 / Total,4,7,11", {"totals": "drop"}, [[1, 5], [3, 2]]),
        (",BP,Total / BP,1,5 / Total,3,2", {"totals": "keep"}, [[1, 5], [3, 2]]),
        ("1,5,6 / 3,2,5 / 4,7,11", {"totals": "drop"}, [[1, 5], [3, 2]]),
        (",Toplam,A,B / Toplam,11,4,7 / A,6,1,5 / B,5,3,2", {"totals": "drop"}, [[1, 5], [3, 2]]),
        (",A,B / A,1,5 / B,3,2 / Max,3,5", {"totals": "drop"}, [[1, 5], [3, 2]]),
        ("A,B / 1,5 / 3,2 / Total,7", {"totals": "drop"}, [[1, 5], [3, 2]]),
        ("u,v,w / 1,2,5 / 2,3,4 / 3,1,6", {"labels": "columns"}, [[1, 2, 5], [2, 3, 4], [3, 1, 6]]),
    ],
)
def test_a_doubtful_matrix_names_the_option_that_settles_it(text, options, values, read):
    with pytest.raises(ValueError, match=f"--{next(iter(options))}"):
        read(text).as_matrix()
    assert_array_equal(read(text, **options).as_matrix().values, values)


@pytest.mark.parametrize(
    "text",
    [
        ",b,a / A,5,1 / B,2,3",
        ",New.York,Köln / köln,5,1 / New York,2,3",
        ",Ko\u0308ln,a / a,5,1 / Köln,2,3",
        ",to B,to A / from A,5,1 / from B,2,3",
        '"","X102","X101" / "101",5,1 / "102",2,3',
        "stop,02,1.0 / 1,5,1 / 2,2,3",
        ",V1,V2 / A,1,5 / B,3,2",
        ",0,1 / A,1,5 / B,3,2",
        ",BE,BS / Bern,1,5 / Basel,3,2",
        ",A,B,Total / A,1,5,6 / B,3,2,5 / Total,4,7,11",
        ",Grand Total,A,B / Sum,,4,7 / A,6,1,5 / B,5,3,2",
        ",A,B / A,1,5 / B,3,2 / Mean,2,3.5",
        ",A,B,Summe / A,1,5,6 / B,3,2,5",
        "A,B,Total / 1,5,6 / 3,2,5 / 4,7,11",
        ",A,B / A,1,5 / # checked twice / B,3,2 /  / Source: the timetable, 2024",
        ";A;B / A;1;5 / B;3;2 / ;; / All times are in minutes;;",
        "Times,,,, / ,,,A,B / ,,A,1,5 / ,,B,3,2",
        "Station,101,102 / 101,1,5 / 102,3,2 / Total,4,7",
        "start,end / 1,5 / 3,2",
        ",source,sink / source,1,5 / sink,3,2",
        "1D+00|5 / 3|0.2d+1",
    ],
)
@pytest.mark.parametrize("square", [True, None])
def test_the_same_matrix_as_people_write_it(text, square, read):
    assert read(text, square).as_matrix().values.tolist() == [[1, 5], [3, 2]]


SAMPLES = [[1.5, 5], [7, 2.5], [3, 3.5], [2.5, 9]]
ROWS = [f"{x},{y}" for x, y in SAMPLES]


def table(header, first_cells, *more):
    rows = [f"{cell},{row}" for cell, row in zip(first_cells.split(), ROWS, strict=True)] if first_cells else ROWS
    return " / ".join([*filter(None, [header]), *rows, *more])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (table("id,x,y", "1 2 4 5"), {"drop": "id"}),
        (table("id,x,y", "1 2 4 5"), {"columns": "x,y"}),
        (table("Patient ID,x,y", "907 13 13 55"), {"drop": ["Patient ID"]}),
        (table("k,x,y", "11 12 14 15"), {"drop": "k"}),
        (table(None, "1 2 3 4"), {"drop": 1}),
        ("x,no,y / 1.5,4,5 / 7,1,2.5 / 3,9,3.5 / 2.5,7,9", {"drop": "no"}),
        ("x,y,kind / 1.5,5,a / 7,2.5,b / 3,3.5,a / 2.5,9,b", {"drop": "kind"}),
        (table("share,x,y", "5% 7% 2.5% 1%"), {"labels": "both"}),
        (table("price,x,y", "$5 $7 $2 $1"), {"labels": "both"}),
        (table("mass,x,y", "5kg 7kg 2kg 1kg"), {"labels": "both"}),
        (table("z,x,y", "TRUE FALSE TRUE TRUE"), {"labels": "both"}),
        (table("z,x,y", "NA NA 3 n/a"), {"labels": "both"}),
        (table("sample,400,410", "a b c d"), {"labels": "both"}),
        (table("gene,100,250", "a b c d"), {"labels": "both"}),
        (table("400.5,410.5", None), {"labels": "columns"}),
        (table("x,2020", None), {"labels": "columns"}),
        (table("x,y", None, "14,20"), {"totals": "drop"}),
        (table("k,x,y", "a b c d", "Mean,3.5,5", "SD,2,2.5"), {"totals": "drop"}),
    ],
)
@pytest.mark.parametrize("square", [False, None])
def test_doubtful_samples_name_the_option_that_settles_them(text, options, square, read):
    with pytest.raises(ValueError, match=f"--{next(iter(options)).replace('columns', 'drop')}"):
        read(text, square)
    assert read(text, square, **options).values.tolist() == SAMPLES


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (table("country,2019,2020", "a b c d"), ["2019", "2020"]),
        (table("2021,2020", None), ["2021", "2020"]),
        (table(",10,3", "a b c d"), ["10", "3"]),
        (table("k,x,y", "a b c d", "Total,14,20"), ["x", "y"]),
        (table("k,max,total cost", "Max NA 3B 1a"), ["max", "total cost"]),
        (table("day,u,v", "2024-01-01 2024-01-02 2024-01-03 2024-01-04"), ["u", "v"]),
        ("x,y,Total / 1.5,5,6.5 / 7,2.5,9.5 / 3,3.5,6.5 / 2.5,9,11.5", ["x", "y"]),
        (table(None, "a b c d"), None),
    ],
)
def test_the_same_samples_as_people_write_them(text, columns, read):
    found = read(text, None)
    assert (found.values.tolist(), found.columns) == (SAMPLES, columns)


def test_samples_that_happen_to_be_square(read):
    assert read("country,2019,2020,2021 / A,1,2,3 / B,4,3,2", None).rows == ["A", "B"]
    for text, option in [
        ("region,1,2,3 / A,9,2,3 / B,4,3,7", "--labels"),
        ("id,a,b / 1,1,5 / 2,4,2 / 4,2,2", "--drop id"),
    ]:
        with pytest.raises(ValueError, match=option):
            read(text, None)


def test_choosing_variables(read, tmp_path):
    text = 'id,"a,b",c,d / 1,2,3,4 / 2,6,7,9 / 3,1,1,5'
    assert read(text, None, columns=["d", "a,b"]).values.tolist() == [[4, 2], [9, 6], [5, 1]]
    assert read(text, None, columns="id,c").values[:, 0].tolist() == [1, 2, 3]
    assert read(text, None, drop="id,c").rows == ["1", "2", "3"]
    np.save(tmp_path / "x.npy", np.eye(3))
    assert read((tmp_path / "x.npy").read_bytes(), None, drop=[2]).columns == ["1", "3"]
    for options, message in [
        ({"columns": "e"}, "no column 'e'"),
        ({"drop": ["id,c,d", "a,b"]}, "no column of numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(text, None, **options)


def test_remarks_say_what_was_taken(read):
    assert read("Times / ;A;B;Total / A;1,5;5;6,5 / B;3;2;5").remarks == (
        "2 × 3 numbers in rows 3 to 4, columns 2 to 4",
        "column labels in row 2",
        "row labels in column 1 ('A', 'B')",
        "decimal commas",
        "skipped row '1: Times'",
        "left out column 4 as totals",
    )
