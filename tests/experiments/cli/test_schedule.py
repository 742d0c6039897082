import json

import pandas
import pytest

pytestmark = pytest.mark.slow

LINES = """from,to,minutes,tokens
Bern,=Thun,20,0
=Thun,Bern,25,1
Bern,<b>$Olten$,30,1
<b>$Olten$,Bern,41,1
=Thun,Spiez,9.5,0
"""


def test_an_edge_list_gives_times_slack_circuits_and_a_page(command, tmp_path):
    (tmp_path / "lines.csv").write_text(LINES)
    said = command("schedule", tmp_path / "lines.csv", "-o", tmp_path / "out", "--period", 60)
    assert "The period is 60, and the shortest possible is 45. The tightest circuit is Bern → =Thun → Bern" in said
    times, slack, circuits = (pandas.read_csv(tmp_path / f"out/{name}.csv") for name in ("times", "slack", "circuits"))
    assert times.values.tolist() == [["Bern", 0], ["'=Thun", 20], ["<b>$Olten$", 0], ["Spiez", 29.5]]
    assert slack.slack.tolist() == [0, 15, 30, 19, 0] and slack.critical.tolist() == [True] * 2 + [False] * 3
    assert circuits.iloc[:, :4].values.tolist() == [[1, 15, 45, 1], [1, 15, 45, 2], [2, 49, 35.5, 3], [2, 49, 35.5, 4]]
    assert json.loads((tmp_path / "out/summary.json").read_text()) == {"period": 60, "shortest_period": 45}
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("<img") == 2 and "<b>" not in page


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (LINES, ["--period", 44], "cannot keep the period 44.0: the cycle Bern → =Thun → Bern needs 45.0"),
        (LINES.replace("25,1", "25,0"), [], "deadlocks: the cycle Bern → =Thun → Bern"),
        (LINES, ["--period", "nan"], "must be finite"),
    ],
)
def test_refusals_use_the_names_and_write_nothing(text, options, cause, command, tmp_path):
    (tmp_path / "lines.csv").write_text(text)
    assert cause in command("schedule", tmp_path / "lines.csv", "-o", tmp_path / "out", *options, fails=True)
    assert not (tmp_path / "out").exists()


def test_the_input_is_never_replaced(command, tmp_path):
    (tmp_path / "slack.csv").write_text(LINES)
    assert "would replace the input" in command("schedule", tmp_path / "slack.csv", "-o", tmp_path, fails=True)
