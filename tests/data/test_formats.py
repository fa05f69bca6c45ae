import datetime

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
