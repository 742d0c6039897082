import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

import tropical

NO = -np.inf
MATRIX = [[NO, 2.5, 0], [1, NO, -4], [NO, 3, 1000]]
NAMES = ["Köln", "New York", "C"]


@pytest.mark.parametrize(
    "text",
    [
        ",2.5,0\n1,,-4\n,3,1000\n",
        "-Inf, 2.5, 0\n1, -INF, -4\n-infinity, 3, 1e3",
        "\ufeff;2,5;0\r\n1;;−4\r\n;3;1.000,0\r\n",
        "\t2.5\t0\r1\t\t-4\r\t3\t1000\r",
        "# from savetxt\n  -inf   2.5  0\n  1  -inf  -4\n\n  -∞  3  1000  \n",
        "-inf 2,5 0\n1 -inf -4\n-inf 3 1000\n",
        ',"2,5",0\n1,,-4\n,3,1000\n',
        "Times,,\n,,\n,2.5,0\n1,,-4\n,3,1000\n,,\n",
        "Table 1\n\n-inf 2.5 0\n1 -inf -4\n-inf 3 1000\n",
        ",2.5,0,\n1,,-4,\n,3,1000,\n",
        ",2.5,0\n,,\n1,,-4\n,,\n,3,1000\n",
        "0,1,2\n,2.5,0\n1,,-4\n,3,1000\n",
        ",2.5,0\n1,,-4\n,3,1000\n".encode("utf-16"),
    ],
)
def test_unlabelled_matrices(text, read):
    assert_array_equal(read(text).as_matrix()[0], MATRIX)


@pytest.mark.parametrize(
    "text",
    [
        ",Köln,New York,C\nKöln,,2.5,0\nNew York,1,,-4\nC,,3,1000\n",
        ",Köln,New York,C\nKöln,,2.5,0\nNew York,1,,-4\nC,,3,1000\n".encode("cp1252"),
        "Travel times, 2024;;;\n;;;\nfrom/to;Köln;New York;C\nKöln;;2,5;0\n;;;\nNew York;1;;-4\nC;;3;1000\n",
        "Travel times, minutes\nKöln,New York,C\n,2.5,0\n1,,-4\n,3,1000\n",
        ",Köln,New York,C\n-,-,-,-\nKöln,,2.5,0\nNew York,1,,−4\nC,,3,1000\n",
        "Times,,,\nKöln,,2.5,0\nNew York,1,,-4\nC,,3,1000\n",
        'Köln "New York" C\nKöln -inf 2.5 0\n"New York" 1 -inf -4\nC -inf 3 1000\n',
        ",C,Köln,New York,\nKöln,0,,2.5,\nNew York,-4,1,,\nC,1000,,3,\n",
    ],
)
def test_labelled_matrices(text, read):
    values, names = read(text).as_matrix()
    assert_array_equal(values, MATRIX)
    assert names == NAMES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",1\n,\n", [[NO, 1], [NO, NO]]),
        (",\n1,\n", [[NO, NO], [1, NO]]),
        (",a,b\na,,\nb,1,\n", [[NO, NO], [1, NO]]),
        ("a,,\nb,1,\n", [[NO, NO], [1, NO]]),
        ("a,b\n,\n1,\n", [[NO, NO], [1, NO]]),
        (",5.5,7\n5.5,,3\n7,3,\n", [[NO, 5.5, 7], [5.5, NO, 3], [7, 3, NO]]),
        ("stop,10,20\n10,1,2\n20,3,4\n", [[1, 2], [3, 4]]),
        (",1,b\n1,1,2\nb,3,4\n", [[1, 2], [3, 4]]),
        ("0,1,2\n1,0,1\n2,1,0\n", [[0, 1, 2], [1, 0, 1], [2, 1, 0]]),
        ("-1\n", [[-1]]),
    ],
)
def test_nodes_without_arcs_and_numbers_as_labels(text, expected, read):
    assert_array_equal(read(text).as_matrix()[0], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,x\n", "row 2, column 2: 'x'"),
        ("x,2\n3,4\n", "row 1, column 1: 'x'"),
        ("1,x\n3,4\n", "row 1, column 2: 'x'"),
        ("title\n,a,b\na,1,2\nb,NaN,4\n", "row 4, column 2"),
        ("a,b\n#DIV/0!,2\n3,4\n", "row 2, column 1"),
        ("id,a,b\nr,1\ns,3,4\nt,5,6\n", "row 2 has 2 cells"),
        ("a,b\nkg,m\n1,2\n3,4\n", "both look like a header"),
        ("1,2\n3,inf\n", "row 2, column 2: inf is not allowed"),
        ("1,2,3\n4,5\n6,7,8\n", "row 2 has 2 cells"),
        ("1,5,3\n4,5,6\n", "2 rows and 3 columns"),
        ("", "no numbers"),
        ("a,b\n", "no numbers"),
        ("1,234;2\n3;4\n", "--decimal"),
        ("1,5;2.5\n3;4\n", "row 1, column 2"),
        (",0,1\n0,5,6\n1,7,8\n", "--labels"),
        (",a,a\na,1,2\na,3,4\n", "used twice"),
        (",a,b\na,1,2\nc,3,4\n", "'c' is not among"),
        ("p g 2 2\na 1 2 3\n", "truncated"),
        ("p g 2 1\na 1 3 3\n", "row 2: nodes are numbered from 1 to 2"),
        ("p g 2 1\na 1 2 x\n", "row 2"),
        ("p g 99999999999 1\na 1 1 1\n", "limits"),
        ("%%MatrixMarket matrix array real general\n99999 99999\n", "limit"),
        (
            b"\x93NUMPY\x01\x00\x46\x00"
            + b"{'descr': '<f8', 'fortran_order': False, 'shape': (99999, 99999)}".ljust(69)
            + b"\n",
            "limit",
        ),
        (bytes(range(256)), "neither text"),
    ],
)
def test_bad_tables_name_the_cause(text, message, read):
    with pytest.raises(ValueError, match=message):
        read(text).as_matrix()


def test_options_settle_what_is_ambiguous(read):
    assert read("1,234;2\n3;4\n", decimal="comma").values[0, 0] == 1.234
    assert read("1,234;2\n3;4\n", decimal="point").values[0, 0] == 1234
    assert read(",0,1\n0,5,6\n1,7,8\n", labels="both").values.tolist() == [[5, 6], [7, 8]]
    assert read(",0,1\n0,5,6\n1,7,8\n", labels="none").values.shape == (3, 3)


@pytest.mark.parametrize(
    "text", ["x,y\n1,5\n7,2\n3,3\n", ",x,y\n0,1,5\n1,7,2\n2,3,3\n", "Title;;\nid;x;y\na;1;5\n;;\nb;7;2\nc;3;3\n"]
)
def test_samples(text, read):
    table = read(text, square=False)
    assert (table.values.tolist(), table.columns) == ([[1, 5], [7, 2], [3, 3]], ["x", "y"])


def test_binary_and_sparse_formats(read, tmp_path):
    rows, columns = np.nonzero(np.isfinite(MATRIX))
    sparse = scipy.sparse.coo_array((np.array(MATRIX)[rows, columns], (rows, columns)))
    np.save(tmp_path / "a.npy", np.asfortranarray(MATRIX))
    np.savez(tmp_path / "b.npz", times=MATRIX, other=[1])
    scipy.io.mmwrite(tmp_path / "c.mtx", np.array(MATRIX))
    scipy.io.mmwrite(tmp_path / "d.mtx", sparse)
    scipy.sparse.save_npz(tmp_path / "e.npz", sparse)
    (tmp_path / "f.d").write_text(
        "c a comment\r\np g 3 6\r\n"
        + "".join(f"a {i + 1} {j + 1} {MATRIX[i][j]}\r\n" for i, j in zip(rows, columns, strict=True))
    )
    for path in sorted(tmp_path.iterdir()):
        found = read(path.read_bytes())
        assert_array_equal(found.as_matrix().values, MATRIX)


def test_python_reads_every_digit_outside_64_bit_mode(tmp_path):
    a = np.array([[0.1, 16777217], [NO, 1e-60]])
    np.save(tmp_path / "a.npy", a)
    np.savetxt(tmp_path / "a.txt", a)
    (tmp_path / "a.d").write_text("p g 2 3\na 1 1 0.1\na 1 2 16777217\na 2 2 1e-60\n")
    for name in ("a.npy", "a.txt", "a.d"):
        values, names = tropical.io.read_matrix(str(tmp_path / name))
        assert_array_equal(values, a, strict=True)
        assert names == ["1", "2"]
    assert_array_equal(tropical.io.read(tmp_path / "a.npy").values, a, strict=True)
    assert tropical.cycle_ratio(tropical.io.read(tmp_path / "a.d").graph).dtype == "float32"


def test_errors_in_python_name_the_file_or_the_argument(tmp_path):
    (tmp_path / "wide.csv").write_text("1,2,5\n3,4,6\n")
    with pytest.raises(ValueError, match=r"wide\.csv: a matrix must be square"):
        tropical.io.read_matrix(tmp_path / "wide.csv")
    with pytest.raises(ValueError, match="decimal must be one of 'point', 'comma'"):
        tropical.io.read(tmp_path / "wide.csv", decimal=",")


def test_a_line_that_is_longer_than_a_cell_may_be(read):
    x = np.random.default_rng(0).random((2, 8000))
    assert_array_equal(read("\n".join(",".join(map(repr, row)) for row in x.tolist()), False).values, x)
