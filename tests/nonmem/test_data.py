"""NM-TRAN's rules for a data set. The expected values are worked by hand from its manual's pages $DATA and TIME."""

import numpy as np
import pytest

import trialwright as tw

PRED = "$PROB\n$INPUT {}\n$DATA data.csv {}\n$PRED\nY = THETA(1) + ETA(1) + EPS(1)\n$THETA 1\n$OMEGA 1\n$SIGMA 1\n"


@pytest.fixture
def table(read):
    return lambda items, options, data: read(PRED.format(items, options), data).data.frame


def test_separators_nulls_and_fortran_numbers(table):
    frame = table("ID X DV Z", "", "# a comment\n1, 2-1 ,3D1,.\n  1\t+\t1.5E1\t4\n2,,7\n\n2 1 2 3 4 extra\r\n")
    assert frame[["X", "DV", "Z"]].to_numpy().tolist() == [[0.2, 30, 0], [0, 15, 4], [0, 7, 0], [1, 2, 3]]
    assert frame.index.tolist() == [2, 3, 4, 6]


def test_columns_go_by_position_with_synonyms_and_drops(table):
    frame = table("ID SEX=DROP CONC=DV DROP WEEK=TIME", "IGNORE=@", "a,b,c,d,e\n1,male,5,x,2\n")
    assert frame[["DV", "TIME"]].to_numpy().tolist() == [[5, 2]]
    assert "SEX" not in frame


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ("IGNORE=C", [2, 3, 4, 5]),
        ("IGNORE 'C' IGNORE=(DOSE.EQ.1)", [3, 4, 5]),  # as text, 1.0 is not 1
        ("IGN=C IGNORE=(DOSE.EQN.1)", [4, 5]),
        ("IGNORE=C IGNORE=(DOSE > 2, SEX='F')", [2, 4]),
        ("IGNORE=C IGNORE(SEX /= M)\n IGNORE=(DOSE.LE.1)", [4, 5]),
        ("IGNORE=C ACCEPT=(DOSE>=3) ACCEPT=(SEX F)", [3, 5]),
        ("IGNORE=C RECORDS=3 IGNORE=(SEX==F)", [2, 4]),
        ("IGNORE=C RECORDS=ID", [2, 3]),
    ],
)
def test_ignore_and_accept(table, options, kept):
    data = "C,ID,DOSE,SEX,DV\n.,1,1,M,2\n.,1,1.0,F,3\n.,2,2,M,4\n.,2,3,M,5\n"
    assert table("C ID DOSE SEX=DROP DV", options, data)["DV"].tolist() == kept


def test_text_can_be_ignored_before_it_is_compared_as_a_number(table):
    assert table("ID DV", "IGNORE=(DV.EQ.BLQ, DV.GT.5)", "1,BLQ\n1,2\n1,9\n")["DV"].tolist() == [2]
    with pytest.raises(tw.InputError, match=r"DV is 'BLQ' in line 1 of data\.csv"):
        table("ID DV", "IGNORE=(DV.GT.5, DV.EQ.BLQ)", "1,BLQ\n1,2\n")


@pytest.mark.parametrize(
    ("item", "first", "second"),
    [
        ("DATE", "2/28/99", "3/1/00"),
        ("DAT1", "28-2-1999", "1-3-2000"),
        ("DAT2", "99.2.28", "00.3.1"),
        ("DAT3", "99/28/2", "00/1/3"),
    ],
)
def test_dates_and_clock_times_become_hours_from_the_first_record(table, item, first, second):
    frame = table(f"ID {item}=DROP TIME DV", "", f"1,{first},8:00,1\n1,{second},8:20,1\n2,{second},9.5,1\n")
    assert frame["TIME"].tolist() == [0, 367 * 24 + 0.33, 0]


def test_translate_null_and_misdat(table):
    frame = table("ID TIME X DV", "TRANSLATE=(TIME/24/4) NULL=9 MISDAT=-99", "1,8,.,1\n1,48,-99,2\n")
    assert frame[["TIME", "X"]].to_numpy().tolist() == [[0.3333, 9], [2, 0]]


def test_an_id_that_comes_back_is_a_new_subject(read):
    run = read(PRED.format("ID DV", ""), "1,1\n2,1\n1,1\n1,2\n")
    assert np.diff(run.data.starts).tolist() == [1, 1, 2]


def test_pred_takes_times_in_any_order_and_doses_as_observations(read):
    run = read(PRED.format("ID TIME AMT EVID DV MDV", ""), "1,5,10,1,1,0\n1,2,0,0,2,0\n1,3,0,0,9,1\n1,3,0,0,9,100\n")
    np.testing.assert_array_equal(run.data.observed("DV"), [1, 2, np.nan])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("study 7\n1,2\n", "add IGNORE=@"),
        ("1;2\n", "not by semicolons"),
        ("1,2\n1,NA\n", "line 2"),
        ('1,"1,500"\n', "must be a number"),
        ("", "No record"),
    ],
)
def test_a_file_that_nm_tran_would_refuse_gets_the_cause(table, data, message):
    with pytest.raises(tw.InputError, match=message):
        table("ID DV", "", data)


def test_a_windows_path_is_found_and_a_moved_file_can_be_named(write, tmp_path):
    (tmp_path / "Data").mkdir()
    (tmp_path / "Data" / "Trial.csv").write_text("1,3\n")
    stream = PRED.format("ID DV", "")
    assert len(tw.from_nonmem(write(stream.replace("data.csv", r".\data\TRIAL.CSV"))).data) == 1
    with pytest.raises(tw.InputError, match=r"line 3: There is no data file 'data\.csv'.*data="):
        tw.from_nonmem(write(stream))
    assert len(tw.from_nonmem(write(stream), data=tmp_path / "Data" / "Trial.csv").data) == 1


def test_a_fortran_format_cuts_by_column(table):
    frame = table("ID X DV", "(F2.0,1X,F4.2,E6.0)", "01| 125 1.5E1\n 2|2.5\n")
    assert frame[["ID", "X", "DV"]].to_numpy().tolist() == [[1, 1.25, 15], [2, 2.5, 0]]


def test_a_header_and_quotes_as_r_writes_them_need_no_ignore(table):
    assert table("ID &\nDV", "", '"ID","DV"\n"1",2\n,\n')[["ID", "DV"]].to_numpy().tolist() == [[1, 2]]


def test_a_header_that_is_out_of_step_with_input_is_noted(read):
    run = read(PRED.format("ID EXTRA TIME DV WT", "IGNORE=@"), "ID,TIME,DV,WT\n1,0,2,70\n")
    assert any("TIME is item 3 of $INPUT, but column 2" in note for note in run.notes)
