import json

import docx
import openpyxl
import pandas as pd
import pytest

import trialwright as tw
from trialwright.cli.main import main

FORMULA = "baseline + age + arm * week"


def printed(capsys, *words, status=0):
    assert main(list(map(str, words))) == status
    return capsys.readouterr()[bool(status)]


def test_mmrm_gives_what_python_does(capsys, tmp_path):
    options = ["--formula", FORMULA, "--df", "kenward-roger", "--contrast", "active@24=1,active@2=-1"]
    options += ["--trend", "placebo=0,active=10", "--subgroups", "age >= 65", "--forest", tmp_path / "forest.svg"]
    found = json.loads(printed(capsys, "mmrm", "example", *options, "--plot", tmp_path / "means.svg", "--json"))
    result = tw.MMRM("score", formula=FORMULA, df="kenward-roger")(tw.example_trial())
    assert found["table"] == result.table.to_dict("records")
    growth, slope = (own["estimate"] for own in found["contrasts"].values())
    assert [growth, slope] == pytest.approx([result.means["estimate"].diff(5).iloc[-1], result.estimate / 10])
    assert [row["subgroup"] for row in found["subgroups"]["table"]] == ["", "< 65", ">= 65"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["forest.svg", "means.svg"]


def test_word_and_excel_hold_the_table_as_text(capsys, tmp_path):
    rows = tw.example_trial().frame.replace({"arm": {"active": "=1+1 <b>"}})
    rows.to_csv(trial := tmp_path / "trial.csv", index=False)
    for name in ("table.docx", "table.xlsx", "table.xlsx"):
        text = printed(capsys, "mmrm", trial, "--output", tmp_path / name)
    word = [[cell.text for cell in row.cells] for row in docx.Document(tmp_path / "table.docx").tables[0].rows]
    cells = list(openpyxl.load_workbook(tmp_path / "table.xlsx").active.iter_rows(3, 2 + len(word)))
    assert word == [[cell.value or "" for cell in row] for row in cells]
    analysed = rows.query("week > 0 and arm != 'placebo'")["id"].nunique()
    assert (word[0][3], cells[0][3].data_type) == (f"=1+1 <b> (N={analysed})", "s")
    last = rows.query("week == 24 and arm == 'placebo'")["score"]
    assert word[-6][1:3] == ["Mean (SD)", f"{last.mean():.2f} ({last.std():.2f})"]
    assert all(cell in text for row in word for cell in row)
    rows.to_excel(workbook := tmp_path / "trial.xlsx")
    assert "left as it is" in printed(capsys, "mmrm", trial, "--output", workbook, status=2)
    assert openpyxl.load_workbook(workbook).active.max_row == len(rows) + 1


def test_sensitivity_gives_every_strategy_and_the_tipping_point(capsys, tmp_path):
    ids = range(1, 121, 3)
    pd.DataFrame({"id": ids, "stop": 10, "why": ["rescue", "toxicity"] * 20}).to_csv(path := tmp_path / "adsl.csv")
    options = ["--events", path, "--event-time", "stop", "--event-reason", "why", "--shifts=-1,4", "--json"]
    options += ["--strategy", "rescue=hypothetical", "--strategy", "copy-reference", "--output", tmp_path / "all.docx"]
    found = json.loads(printed(capsys, "sensitivity", "example", *options))
    assert len(found["table"]) == 8
    stated, events = (
        {"rescue": "hypothetical", "toxicity": "copy-reference"},
        tw.Intercurrent("stop", "why", source=path),
    )
    for row in found["table"]:
        strategy = stated if row["strategy"] == "by reason" else row["strategy"]
        alone = tw.Imputation("score", events=events, strategy=strategy)(tw.example_trial())
        assert [row["estimate"], row["se"]] == pytest.approx([alone.estimate, alone.se])
    assert {row["shift"] for row in found["tipping_points"][0]["table"]} == {-1, 4}
    assert len(docx.Document(tmp_path / "all.docx").tables) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["mmrm", "--formula", "sitee + arm * week"], "'sitee' names no column"),
        (["mmrm", "--formula", "exit(3) + arm"], "cannot be worked out"),
        (["mmrm", "--contrast", "active"], "Write it like"),
        (["mmrm", "--output", "table.pdf"], ".docx or .xlsx"),
        (["mmrm", "--subgroups", "id"], "from 2 to 40"),
        (["sensitivity", "--strategy", "rescue=hypothetical"], "--event-reason"),
        (["sensitivity", "--imputations", "1"], "imputations"),
        (["sensitivity", "--shift", "actve=1"], "active"),
    ],
)
def test_a_mistake_is_one_message(capsys, words, message):
    assert message in printed(capsys, words[0], "example", *words[1:], status=2)
