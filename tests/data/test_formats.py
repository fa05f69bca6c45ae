import datetime
import gzip
import io
import json
import lzma
import zlib

import numpy as np
import openpyxl
import pandas as pd
import polars
import pyreadstat
import pytest
import xlwt

import trialwright as tw
from trialwright.data import read_table


def write_xls(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, values in enumerate([list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy()]):
        for column, value in enumerate(values):
            sheet.write(row, column, value)
    book.save(str(path))


WRITERS = {
    "trial.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
    "trial.xls": write_xls,
    "v5.xpt": lambda frame, path: pyreadstat.write_xport(frame, path, file_format_version=5),
    "v8.xpt": lambda frame, path: pyreadstat.write_xport(frame, path, file_format_version=8),
    "trial.sas7bdat": pyreadstat.write_sas7bdat,
    "trial.sav": pyreadstat.write_sav,
    "trial.dta": lambda frame, path: frame.astype({"WT": "float32"}).to_stata(path, write_index=False, version=118),
    "old.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=114),
    "trial.parquet": lambda frame, path: frame.to_parquet(path),
    "trial.feather": lambda frame, path: frame.to_feather(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_equals_the_clean_table_and_a_damaged_file_is_refused(name, clean, tmp_path, assert_clean):
    path = tmp_path / name
    WRITERS[name](clean, path)
    assert_clean(tw.read(path))
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(tw.InputError, match=name):
        tw.read(path)


FRAMES = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "Arrow types": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda frame: frame.astype("category"),
    "objects": lambda frame: frame.astype(object),
    "text": lambda frame: frame.astype("str"),
    "indexed": lambda frame: frame.set_index(["ID", "TIME"]),
    "durations": lambda frame: frame.assign(TIME=pd.to_timedelta(frame["TIME"], unit="D")),
    "polars": polars.from_pandas,
    "mapping": lambda frame: frame.to_dict("list"),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_each_kind_of_frame_equals_the_clean_table(kind, clean, assert_clean):
    assert_clean(tw.read(FRAMES[kind](clean)))


def test_a_frame_is_left_alone_and_results_join_back_to_it(clean):
    frame = clean.sample(frac=1, random_state=1).set_axis(list("abcdefghi"))
    before = frame.copy()
    data = tw.read(frame, start=1.5)
    pd.testing.assert_frame_equal(frame, before)
    joined = frame.join(data.frame.add_suffix("_tidy"))
    np.testing.assert_array_equal(joined["DV"], joined["DV_tidy"])
    np.testing.assert_array_equal(joined["TIME"] - 1.5, joined["TIME_tidy"])


def test_zeros_and_bytes_from_pandas_read_sas(tmp_path):
    trial = pd.DataFrame({"ID": [1.0, 2.0], "DOSE": [0.0, 5.0], "ARM": ["placebo", "drug"]})
    pyreadstat.write_xport(trial, tmp_path / "t.xpt", file_format_version=5)
    frame = pd.read_sas(tmp_path / "t.xpt", encoding=None)
    frame.loc[0, "DOSE"] = 5.397605346934028e-79  # What pandas gives for 0, whichever its version.
    data = tw.read(frame)
    assert data.numbers("DOSE").tolist() == [0, 5]
    assert data.labels("ARM")[1] == ("drug", "placebo")


def test_long_integer_ids_survive_a_gap():
    frame = polars.DataFrame({"ID": [123456789012345678, None, 123456789012345679], "DV": [1, None, 2]})
    assert tw.read(frame).subjects.tolist() == ["123456789012345678", "123456789012345679"]


def test_value_labels_name_the_codes(tmp_path):
    frame = pd.DataFrame({"ID": [1, 2], "TRT": [1, 0]})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels={"TRT": {0: "Placebo", 1: "Drug"}})
    data = tw.read(tmp_path / "t.sav")
    assert data.numbers("TRT").tolist() == [1, 0]
    assert data.labels("TRT")[1] == ("Placebo", "Drug")
    assert [data.level("TRT", level) for level in ("placebo", 0, "1")] == [0, 0, 1]
    assert read_table(tmp_path / "t.sav")["TRT"].tolist() == ["Drug", "Placebo"]


def workbook(path, merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


ROWS = [["ID", "TIME", "DV"], [1, 0, 5], [1, 1, 6]]


def test_the_sheet_with_the_data_is_found_beside_notes(tmp_path):
    path = workbook(tmp_path, notes=[["Read me"]], codes=[["code", "meaning"], [1, "drug"], [0, "none"]], data=ROWS)
    data = tw.read(path)
    assert data.scores("DV").tolist() == [5, 6]
    assert data.notes == ("Read the sheet 'data' and left out 'notes', 'codes'.",)


def test_a_sheet_per_arm_is_not_guessed_at(tmp_path):
    path = workbook(tmp_path, drug=ROWS, placebo=[ROWS[0], [2, 0, 9]])
    with pytest.raises(tw.InputError, match=r"'drug', 'placebo'.*sheet="):
        tw.read(path)
    assert tw.read(path, sheet="Placebo").subjects.tolist() == tw.read(path, sheet=2).subjects.tolist() == [2]
    with pytest.raises(tw.InputError, match="Did you mean 'placebo'"):
        tw.read(path, sheet="plcebo")


def test_merged_cells_dates_and_numbers_typed_as_text(tmp_path):
    first, second = datetime.date(2024, 1, 2), datetime.datetime(2024, 2, 1)
    rows = [["Title"], ["ID", "date", "DV"], ["007", first, 1.234], [None, second, "2,5"]]
    data = tw.read(workbook(tmp_path, merged=["A3:A4"], data=rows))
    assert data.frame.to_dict("list") == {"ID": ["007", "007"], "date": [0, 30], "DV": [1.234, 2.5]}
    assert data.frame.index.tolist() == [3, 4]


def test_a_formula_that_failed_is_not_a_gap(tmp_path):
    with pytest.raises(tw.InputError, match=r"'#DIV/0!' in row 4 of book.xlsx"):
        tw.read(workbook(tmp_path, data=[*ROWS, [1, 2, "#DIV/0!"]])).scores("DV")


HOURS = pd.DataFrame({"ID": 1.0, "TIME": [-0.5, 0, 12, 30, np.nan], "DV": [2, 3, 4, 5, np.nan]})


@pytest.mark.parametrize(
    ("kind", "form"), [("sav", "TIME8"), ("sav", "DTIME11"), ("xport", "TIME8."), ("por", "TIME8")]
)
def test_durations_keep_their_true_lengths(kind, form, tmp_path):
    write = getattr(pyreadstat, f"write_{kind}")
    write(HOURS.assign(TIME=HOURS["TIME"] * 3600), tmp_path / "trial", variable_format={"TIME": form})
    assert tw.read(tmp_path / "trial").times.tolist() == [-0.5, 0, 12, 30]


@pytest.mark.parametrize("form", ["[h]:mm", "h:mm"])
def test_so_do_those_of_a_workbook(form, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["ID", "TIME"])
    for row, hours in enumerate([0, 12, 24, 30.5, 2000], 2):
        book.active.append([1, hours / 24])
        book.active.cell(row, 2).number_format = form
    book.save(tmp_path / "book.xlsx")
    assert tw.read(tmp_path / "book.xlsx").times.tolist() == [0, 12, 24, 30.5, 2000]


def test_a_stata_date_stored_as_a_float(saved):
    file = io.BytesIO()
    pd.DataFrame({"id": 1, "date": np.float32([100, 128])}).to_stata(file, write_index=False, version=118)
    before, _, after = file.getvalue().rpartition(b"%9.0g")
    assert tw.read(saved(before + b"%td\0\0" + after), start="1960-04-10").times.tolist() == [0, 28]


def test_missing_values_that_the_file_declares_are_counted(tmp_path):
    frame = pd.DataFrame({"ID": [1, 2, 3], "DV": [5, 98, 99]})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", missing_ranges={"DV": [{"lo": 90, "hi": 99}]})
    tagged = frame.assign(DV=[5, "a", "b"], born=[datetime.date(1970, 1, 2), "a", None])
    pyreadstat.write_dta(tagged, tmp_path / "t.dta", missing_user_values={"DV": ["a", "b"], "born": ["a"]})
    for name in ("t.sav", "t.dta"):
        data = tw.read(tmp_path / name)
        np.testing.assert_array_equal(data.scores("DV"), [5, np.nan, np.nan])
        assert data.notes[0].startswith("Missing as the file declares: 2 values of DV")
    assert data.labels("born")[1] == ("1970-01-02",)


def test_a_formula_with_no_stored_value_is_missing_and_counted(tmp_path):
    data = tw.read(workbook(tmp_path, notes=[["=1+1"]], data=[*ROWS, [1, 2, "=C3+1"]]), sheet="data")
    np.testing.assert_array_equal(data.scores("DV"), [5, 6, np.nan])
    assert "no stored value: 1 cell." in data.notes[0]


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_with_two_data_sets_is_read_by_name(version, clean, tmp_path, saved, assert_clean):
    parts = []
    for name, frame in (("DM", clean[["ID"]].iloc[:2]), ("QS", clean)):
        pyreadstat.write_xport(frame, tmp_path / "one.xpt", table_name=name, file_format_version=version)
        parts.append((tmp_path / "one.xpt").read_bytes())
    path = saved(parts[0] + parts[1][240:], "two.xpt")
    with pytest.raises(tw.InputError, match=r"data sets 'DM', 'QS'.*sheet="):
        tw.read(path)
    assert_clean(tw.read(path, sheet="qs"))
    assert read_table(path, sheet=1).shape == (2, 1)


def test_dataset_json_in_each_form(clean, read, assert_clean):
    table = clean.assign(SITE="701", WT=clean["WT"].astype(str))
    rows = json.loads(table.to_json(orient="values"))
    kinds = dict(zip(table, ["integer", "float", "string", "decimal", "float", "string"], strict=True))
    columns = [{"name": name, "label": name.title(), "dataType": kind} for name, kind in kinds.items()]
    about = {"datasetJSONVersion": "1.1.0", "records": len(rows), "columns": columns}
    by_line = "\n".join(map(json.dumps, [about, *rows]))
    items = [{"name": name, "label": name.title(), "type": kind} for name, kind in kinds.items()]
    first = {"clinicalData": {"itemGroupData": {"IG.QS": {"items": items, "itemData": rows}}}}
    for content in (json.dumps(about | {"rows": rows}), by_line, zlib.compress(by_line.encode()), json.dumps(first)):
        assert_clean(data := read(content))
        assert (data.is_factor("SITE"), data.is_factor("WT"), data.title("SITE")) == (True, False, "Site")
    with pytest.raises(tw.InputError, match="8 of its 9 records"):
        read(by_line.rpartition("\n")[0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"X\n\0\0\0\3\0\4\3\1"), "R data file"),
        (lzma.compress(b"RDX3\nX\n\0\0\0\3"), "R data file"),
        (b"**COMPRESSED** **COMPRESSED**", "CPORT"),
        (b'[{"ID": 1}]', "JSON, but not one table"),
        (gzip.compress(b"ID,DV\n1,2\n")[:15], "compressed, and damaged"),
    ],
    ids=["rds", "rda", "cport", "json", "gzip"],
)
def test_a_kind_that_is_not_read_is_named(content, message, read):
    with pytest.raises(tw.InputError, match=message):
        read(content)
