import datetime

import pandas as pd
import pytest

import trialwright as tw


def dated(*dates, header="ID,date,DV", rest="5"):
    return f"{header}\n" + "".join(f'1,"{date}",{rest}\n' for date in dates)


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d%b%Y", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT09:30"],
)
def test_dates_become_days_since_the_start(spelling, read):
    days = [-3, 0, 20, 60]
    dates = [(datetime.date(2024, 2, 1) + datetime.timedelta(day)).strftime(spelling) for day in days]
    assert read(dated(*dates), start="2024-02-01").times.tolist() == days


def test_day_and_month_are_not_guessed_at(read):
    content = dated("01/01/2024", "01/02/2024")
    with pytest.raises(tw.InputError, match=r"'01/02/2024' in row 3 .* either way round.*dayfirst="):
        read(content)
    assert read(content, dayfirst=True).times.tolist() == [0, 31]
    assert read(content, dayfirst=False).times.tolist() == [0, 1]


def test_the_visits_show_the_order_of_the_start_date(read):
    content = dated("28/01/2024", "03/02/2024", header="ID,date,began", rest="01/02/2024")
    assert read(content, start="began").times.tolist() == [-4, 2]


def test_with_arms_dates_need_a_start(read):
    content = dated("2024-01-25", "2024-02-08", header="ID,date,group,began", rest="a,2024-02-01")
    with pytest.raises(tw.InputError, match=r"a screening row must not pass as baseline. Pass start="):
        read(content, arm="group")
    assert read(content, arm="group", start="began").times.tolist() == [-7, 7]
    assert read(content.replace("began", "TRTSDT"), arm="group").times.tolist() == [-7, 7]


def test_dates_in_a_frame():
    frame = pd.DataFrame({"ID": 1, "date": pd.to_datetime(["2024-03-01 08:00", "2024-03-02 20:00"], utc=True)})
    assert tw.read(frame, start=datetime.datetime(2024, 3, 1, 8)).times.tolist() == [0, 1.5]
    assert tw.read(frame, start=datetime.date(2024, 3, 1)).times.tolist() == [0, 1]


def test_the_start_is_a_number_or_a_column_filled_once_per_subject(read):
    content = "ID,TIME,T0,DV\n1,3,3,5\n1,5,,6\n2,4,6,7\n"
    assert read(content, start="t0").times.tolist() == [0, 2, -2]
    assert read(content, start="3").times.tolist() == [0, 2, 1]
    assert read(content, start=0).start_given
    assert not read(content).start_given


@pytest.mark.parametrize(
    ("content", "times"),
    [
        ("ID,visit,DV\n1,Week 10,3\n1,Baseline,5\n1,week 2,4\n", [0, 2, 10]),
        ("ID,TIME,DV\n1,8:00,3\n1,09:30,5\n", [8, 9.5]),
        ("ID,DATE,TIME,DV\n1,1,23:00,3\n1,2,01:00,5\n", [0, 2]),
        ("ID,DATE,TIME,DV\n1,10/30/2024,18:00,3\n1,10/31/2024,06:00,5\n", [0, 12]),
        ("ID,ADY,AVAL\n1,-1,3\n1,1,5\n1,8,4\n", [-1, 0, 7]),
        ("ID,DATE,TIME,DV\n1,1,12:30 AM,3\n1,1,1:00 PM,5\n", [0, 12.5]),
        ("ID,ADY,AVAL\n1,0,3\n1,7,4\n", [0, 7]),
        ("ID,date,DV\n1,20240228,3\n1,20240301,4\n", [0, 2]),
        ("ID,visit,DV\n1,Day-7,3\n1,Day1,4\n", [-7, 1]),
        ("ID,DATE,TIME,DV\n1,2024-01-15,2,3\n1,2024-01-01,0,5\n", [0, 2]),
        ("ID,week,DV\n1,00,3\n1,02,4\n", [0, 2]),
    ],
)
def test_other_ways_to_write_time(content, times, read):
    assert read(content).times.tolist() == times


@pytest.mark.parametrize(
    ("content", "start", "message"),
    [
        ("ID,visit,DV\n1,Screening,3\n1,Week 2,4\n", None, "'Screening' in row 2 .*recode="),
        ("ID,visit,DV\n1,Day 3,3\n1,Week 2,4\n", None, "must be a number or a date"),
        (dated("2024-01-05", "2024-02"), None, "'2024-02' in row 3 .* not a whole date"),
        (dated("2024-01-05", "2024-02-30"), None, "'2024-02-30' in row 3"),
        (dated("24-01-15", "24-02-12", "24-03-11"), None, "year could come first or last"),
        (dated("24-01-15", "24-02-12", header="ID,date,on", rest="24-01-15"), "on", "year could come first or last"),
        ("ID,visit,DV\n1,Baseline,3\n1,Week-2,4\n1,Week-4,4\n", None, "'Week-2' in row 3 .*recode="),
        ("ID,DATE,TIME,DV\n1,1,8,3\n1,1,20.5,4\n1,2,9,4\n", None, "TIME goes back in row 4 .* time of day"),
        ("ID,month,DV\n1,about 0,3\n1,2.5,4\n1,4,4\n", None, "'about 0' in row 2"),
        (dated("45300", "45314"), None, "wrote as numbers of days. Pass start="),
        (dated("2024-01-05"), 0, "holds dates, but start= gives a number"),
        ("ID,TIME,T0\n1,0,1\n1,1,2\n", "T0", "T0 differs between rows 2 and 3"),
        ("ID,TIME,T0\n1,0,1\n2,1,\n", "T0", "T0 is missing for the subject in row 3"),
        ("ID,TIME,began\n1,0,1\n", "begun", "Did you mean 'began'"),
        ("ID,TIME,AMT,DV\n1,,5,.\n1,1,0,3\n", None, "dose in row 2 .* has no TIME"),
        ("ID,period,DV\n1,1,3\n1,2,4\n", None, "several rows.*time="),
    ],
)
def test_times_that_cannot_be_read(content, start, message, read):
    with pytest.raises(tw.InputError, match=message):
        read(content, start=start)


def test_a_row_with_no_time_is_left_out_only_if_it_has_no_score(read):
    data = read("ID,TIME,y,z\n1,0,3,4\n1,,,5\n")
    assert data.scores("y").tolist() == [3]
    assert data.notes == ("Left out 1 row with no TIME: 3.",)
    with pytest.raises(tw.InputError, match=r"Row 3 of trial.csv has a value of z but no TIME"):
        data.scores("z")


def test_offsets_from_utc_give_true_lengths():
    """Berlin's clocks went forward in the night before 31 March 2024, so noon to noon was 23 hours."""
    texts = pd.Series(["2024-03-30T12:00+01:00", "2024-03-31T12:00:00+0200", "2024-03-31T23:30+02:00"])
    zoned = pd.to_datetime(texts, utc=True, format="ISO8601").dt.tz_convert("Europe/Berlin")
    for dates in (texts, zoned):
        frame = pd.DataFrame({"ID": 1, "date": dates, "began": dates[0]})
        for start in (None, "began", "2024-03-30T11:00Z", "2024-03-30 12:00"):
            assert 24 * tw.read(frame, start=start).times == pytest.approx([0, 23, 34.5])
        assert tw.read(frame, start="2024-03-30").times.tolist() == [0, 1, 1]
    assert tw.read(pd.DataFrame({"ID": 1, "date": zoned[:2].dt.normalize()})).times.tolist() == [0, 1]
