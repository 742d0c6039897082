"""Edge lists, Matrix Market and DIMACS."""

import io

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

import tropical

NO = -np.inf
RING = [[NO, 5, NO], [NO, NO, 4], [6, NO, NO]]
ARCS = "1,2,5 / 2,3,4 / 3,1,6"


@pytest.mark.parametrize(
    "text",
    [
        *(f"{header} / {ARCS}" for header in ("source,target,weight", "From,To,Cost", "src,dst,w", "Von,Nach,Gewicht")),
        *(
            f"{header} / {ARCS}"
            for header in ("from_stop_id,to_stop_id,Travel time (min)", "Origin,Destination,Distance")
        ),
        "weight;to;from / 5,0;2;1 / 4;3;2 / 6;1;3",
        ",source,target,weight / 0,3,1,6 / 1,1.0,2,5 / 2,2,3.0,4",
        "Id,Source,Target,Type,Weight / 0,1,2,Directed,5 / 1,2,3,Directed,4 / 2,3,1,Directed,6",
        "# A ring of 3 / # FromNodeId\tToNodeId\tWeight / 1\t2\t5 / 2\t3\t4 / # the last / 3\t1\t6",
        "Ring, 2024,, / ,,, / source,target,weight, / 1,2,5, / ,,, / 2,3,4, / 3,1,6, / Total,,15,",
        "source,target,weight,line / 1,2,5,1 / 2,3,4,1 / 3,1,6,2 / 1,2,1,1",
        f"u,v,w / {ARCS} / 1,2,3",
        f"node1,node2,x / {ARCS} / 1,3,-Inf",
    ],
)
def test_edge_lists(text, file):
    values, names = tropical.io.read_matrix(file(text))
    assert_array_equal(values, RING)
    assert names == ["1", "2", "3"]


@pytest.mark.parametrize("header", ["", "from,to,minutes / ", "A,B,C / ", "tail,head,length / "])
def test_named_nodes(header, file):
    graph, names, remarks = tropical.io.read_graph(file(f"{header}Köln,NA,5 / NA,to,4 / to,Ko\u0308ln,6"))
    assert names == ["Köln", "NA", "to"] and "an edge list of 3 arcs between 3 nodes" in remarks[0]
    assert_array_equal(graph.to_dense(), RING)


@pytest.mark.parametrize(
    "header", ["source,target,weight,transit", "from,to,delay,tokens", "from,to,cost,Transit time"]
)
def test_transit_times(header, file):
    assert tropical.cycle_ratio(tropical.io.read_graph(file(f"{header} / a,b,3,0 / b,a,5,4")).graph) == 2


@pytest.mark.parametrize(
    ("text", "edges", "ratio"),
    [
        (f"{ARCS} / 1,1,2", "1,2,3", 5),
        (f"u,v,w / {ARCS}", ["u", "v", "w"], 5),
        (f"a,b,weight / {ARCS}", "a,b,3", 5),
        ("a,b,3,0 / b,a,5,4", [1, 2, 3, 4], 2),
        ("from,to,cost,time / a,b,3,0 / b,a,5,4", "from,to,cost,time", 2),
        ("from,to,cost,distance / a,b,3,0 / b,a,5,4", "from,to,distance", 2),
        ("from,to,transit time / a,b,3 / b,a,5", "from,to,transit time", 4),
    ],
)
def test_a_doubtful_edge_list_asks_for_its_columns(text, edges, ratio, file):
    with pytest.raises(ValueError, match="--edges"):
        tropical.io.read_graph(file(text))
    assert tropical.cycle_ratio(tropical.io.read_graph(file(text), edges=edges).graph) == ratio


@pytest.mark.parametrize("other", ["NEW YORK", "New  York", "New York.", "Ｎew York"])
def test_names_that_are_nearly_alike(other, file):
    path = file(f"from,to,weight / New York,b,3 / b,{other},5")
    with pytest.raises(ValueError, match="--spellings merge"):
        tropical.io.read_graph(path)
    assert tropical.io.read_graph(path, spellings="merge").names == ["New York", "b"]
    assert tropical.io.read_graph(path, spellings="distinct").names == ["New York", "b", other]


BANNER = "%%MatrixMarket matrix"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target / a,b / b,a", "no column of weights"),
        ("source,target,kind / 1,2,x / 2,1,y", "no column of weights"),
        ("source,target,weight / a,,1 / b,a,2", "row 2, column 2: the target is missing"),
        ("source,target,weight / a,b,x / b,a,2", "row 2, column 3: 'x'"),
        ("source,target,weight / a,b,1 / b,a,5 min", "row 3, column 3: '5 min'"),
        ("source,target,weight / a,b,1 / b,a", "row 3 has 2 cells"),
        ("source,target,weight / a,b, / b,a,1", "row 2: the weight is missing"),
        ("source,target,weight / a,b,inf", "row 2: the weight inf"),
        ("source,target,weight,transit / a,b,1,1 / b,a,1,", "row 3: expected a finite transit"),
        ("Source,Target,Type,Weight / a,b,Undirected,1", "undirected"),
        *(
            (f"{BANNER} coordinate real general / 1 1 1 / 1 1 {x}", "row 3")
            for x in ("2,5", "2.5x", "1_0", "1 2", "nan")
        ),
        (f"{BANNER} coordinate real general / 2 2 1 / 1.5 1 1", "row 3: nodes are numbered from 1 to 2"),
        (f"{BANNER} coordinate real general / 2 2 2 / 1 1 1", "announces 2 entries, but has 1"),
        (f"{BANNER} coordinate real general / 2 2 1 / 1 1 1 / 2 2 2", "announces 1 entries, but has 2"),
        (f"{BANNER} coordinate complex general / 1 1 1 / 1 1 1 0", "real numbers"),
        (f"{BANNER} array real general / 2 2 / 1 / 2 / 3", "announces 4 entries"),
        ("p g 2 1 / a 1 2 1_0", "row 2"),
        ("p g 2 1 / a 1 2 3 -1", "row 2: expected a finite transit"),
        ("p g 2 1 / e 1 2", "row 2: expected 'a SOURCE"),
    ],
)
def test_bad_graphs_name_the_cause(text, message, file):
    with pytest.raises(ValueError, match=message):
        tropical.io.read_graph(file(text))


@pytest.mark.parametrize(
    "text",
    [
        f"{BANNER} coordinate real general / 2 2 2 / 1 2 2.5D+02 / 2 1 1.0d5",
        f"{BANNER} coordinate integer general / 2 2 2 / 1 2 250 / 2 1 1e+05",
        f"{BANNER[1:]} coordinate real general / % note /  / 2 2 2 / 1 2 +250.0 / % more / 2 1 100000 % last",
        f"\ufeff{BANNER.upper()} ARRAY REAL GENERAL\r\n2 2\r\n-Inf 1e5\r\n+2.5D2\r\n-inf\r\n",
        "c a graph\r\nc\r\n\r\np sp 2 2\r\nn 1 s\r\na 1 2 2.5D+02 1\r\nc more\r\na 2 1 +1e5",
    ],
)
def test_numbers_are_read_whole(text, file):
    assert_array_equal(tropical.io.read_matrix(file(text)).values, [[NO, 250], [100_000, NO]])


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("field", ["array", "real", "integer", "pattern"])
def test_matrix_market_as_scipy_writes_and_reads_it(symmetry, field, file):
    rng = np.random.default_rng(0)
    a = rng.integers(-9, 9, (6, 6)) * (rng.random((6, 6)) < 0.5)
    a = {"general": a, "symmetric": a + a.T, "skew-symmetric": a - a.T}[symmetry]
    given, kind = (a / 7, "real") if field == "array" else (scipy.sparse.coo_array(a), field)
    scipy.io.mmwrite(out := io.BytesIO(), given, field=kind, symmetry=symmetry)
    theirs = scipy.io.mmread(io.BytesIO(out.getvalue()))
    expected = theirs if field == "array" else np.where(theirs.toarray() == 0, NO, theirs.toarray())
    assert_array_equal(tropical.io.read_matrix(file(out.getvalue())).values, expected)


def test_labels_that_start_like_dimacs_comments(file):
    """A pattern that backtracks would never finish this."""
    names = [f"c{i}" for i in range(200)]
    lines = [",".join(["c", *names]), *(",".join([name, *["1"] * 200]) for name in names)]
    assert tropical.io.read_matrix(file("\r\n".join(lines))).names == names


def test_the_real_graphs(data_folder, x64):
    paths = [path for path in (data_folder / "graphs").rglob("*") if path.suffix == ".d"]
    for path in paths:
        lines = [line.split() for line in path.read_text().splitlines() if line.startswith("a")]
        graph = tropical.io.read_graph(path).graph
        ours = np.stack([graph.source + 1, graph.target + 1, graph.weight, graph.transit], 1)
        assert_array_equal(ours, np.array([[*words[1:], 1][:4] for words in lines], float).reshape(-1, 4))
    assert paths
