import csv
import gzip
import io

import numpy as np
import pytest

import trialwright as tw
from trialwright.data import read_table
from trialwright.data.files import source


def rows_between(text, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:4], line, *lines[4:]])


def text(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


SAVED_AS = {
    "semicolons and decimal commas": lambda frame: text(frame, sep=";", decimal=","),
    "quoted decimal commas": lambda frame: text(frame, decimal=","),
    "tabs": lambda frame: text(frame, sep="\t"),
    "bars": lambda frame: text(frame, sep="|"),
    "aligned": lambda frame: frame.to_string(index=False, na_rep="."),
    "aligned with blank cells": lambda frame: frame.to_string(index=False, na_rep=""),
    "byte-order mark": lambda frame: text(frame).encode("utf-8-sig"),
    "UTF-16": lambda frame: text(frame, sep="\t").encode("utf-16"),
    "UTF-16 with no mark": lambda frame: text(frame).encode("utf-16-le"),
    "Windows-1252": lambda frame: text(frame).encode("cp1252"),
    "CRLF": lambda frame: text(frame).replace("\n", "\r\n"),
    "CR": lambda frame: text(frame).replace("\n", "\r"),
    "Ctrl-Z": lambda frame: text(frame) + "\x1a",
    "all quoted": lambda frame: text(frame, quoting=csv.QUOTE_ALL, na_rep="NA"),
    "spaces after commas": lambda frame: text(frame, quoting=csv.QUOTE_NONNUMERIC).replace(",", ", "),
    "titles": lambda frame: "Study 12, final data\nExported,2024-03-01\n\n" + text(frame),
    "title over aligned": lambda frame: "Study of the drug in adults\n" + frame.to_string(index=False),
    "Excel's hint": lambda frame: "sep=;\n" + text(frame, sep=";"),
    "group names": lambda frame: "Design,,,Measures,\n" + text(frame),
    "units": lambda frame: text(frame).replace("DV\n", "DV\n,weeks,,kg,points\n"),
    "empty rows": lambda frame: rows_between(text(frame), "\n  \n,,,,\n") + ",,,,\n\n",
    "empty columns": lambda frame: "".join(f",{line},\n" for line in text(frame).splitlines()),
    "comma ends each row": lambda frame: text(frame).replace("\n", ",\n").replace("DV,", "DV"),
    "footnote and total": lambda frame: text(frame) + "Total,,,,133\nSource: the study report\n",
    "names in other case": lambda frame: text(frame.rename(columns=lambda name: f" {name.title()} ")),
    "levels in other case": lambda frame: text(frame).replace("Drug", " DRUG ", 1).replace("Placébo", "placébo.", 1),
    "split accent": lambda frame: text(frame).replace("é", "e\u0301", 1),
    "full-width digits": lambda frame: text(frame).replace("18.0", "\uff11\uff18"),
    "gap as a dot": lambda frame: text(frame, na_rep="."),
    "gap as NA": lambda frame: text(frame, na_rep="NA"),
    "gap as #N/A": lambda frame: text(frame, na_rep="#N/A"),
    "header marked #": lambda frame: "#" + text(frame),
    "header marked @": lambda frame: "@" + text(frame),
    "comments": lambda frame: "# made by hand\n" + rows_between(text(frame), '# a "note", here\n#2,0,Drug,81.25,5\n'),
    "C column": lambda frame: rows_between(text(frame.assign(C=".")[["C", *frame]]), "C,2,0,any,text,9\nCheck, it\n"),
    "NONMEM table": lambda frame: rows_between(
        "TABLE NO.  1\n" + frame.to_string(index=False, float_format="{:.4E}".format),
        "TABLE NO.  1\n ID TIME ARM WT DV\n",
    ),
    "R's write.table": lambda frame: frame.set_axis(range(1, 10)).to_csv(sep=" ", index_label=False, na_rep="NA"),
    "sorted by visit": lambda frame: text(frame.sort_values(["TIME", "DV"], ascending=False)),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_equals_the_clean_one(way, clean, read, assert_clean):
    assert_clean(read(SAVED_AS[way](clean)))


def test_compressed_and_open_files(clean, saved, assert_clean):
    assert_clean(tw.read(saved(gzip.compress(text(clean).encode()), "trial.csv.gz")))
    assert_clean(tw.read(io.StringIO(text(clean))))


def test_a_nonmem_file_may_end_in_dta_and_have_no_header(clean, saved, assert_clean):
    path = saved(clean.to_string(index=False, header=False), "run1.dta")
    with pytest.raises(tw.InputError, match=r"no header.*columns="):
        tw.read(path)
    assert_clean(tw.read(path, columns=list(clean)))


def test_rows_are_numbered_as_a_spreadsheet_shows_them_and_what_is_left_out_is_noted(saved):
    table = read_table(saved('Title\n\nid,note\n1,"two\nlines"\n\n# aside\n2,b\nTotal,\n'))
    assert table.index.tolist() == [4, 7]
    assert table.attrs["notes"] == (
        "The table starts at row 3; the text above it was left out.",
        "Left out 1 row as a comment: 6.",
        "Left out 1 row as a footnote or total: 8.",
    )


@pytest.mark.parametrize(
    ("ending", "last"),
    [("Max,b,yes,3\n", "Max"), ("Cy,a,no,\n", "Cy"), ("Mean,,,3.5\nMax,,,4\n* as planned\n", "Bo")],
)
def test_the_last_subject_is_not_taken_for_a_footer(ending, last, saved):
    assert read_table(saved(f"id,arm,cured,age\nAl,a,yes,3\nBo,b,no,4\n{ending}"))["id"].iloc[-1] == last


def test_aligned_labels_may_hold_spaces(read):
    data = read("ID  TIME  ARM        DV\n1   0     high dose  5\n1   1     high dose  6\n2   0     placebo    7\n")
    assert data.labels("ARM")[1] == ("high dose", "placebo")
    assert data.scores("DV").tolist() == [5, 6, 7]


def test_none_and_na_are_labels(read):
    data = read("site,id,arm,y\nNA,1,None,3\nEU,1,5,NA\nNA,2,10,4\n", subject=["site", "id"], arm="arm")
    assert data.subjects.tolist() == [("EU", 1), ("NA", 1), ("NA", 2)]
    assert data.labels("arm")[1] == ("5", "10", "None")
    np.testing.assert_array_equal(data.scores("y"), [np.nan, 3, 4])
    assert data.notes[0].startswith("NA in site is a label (2 rows)")


def test_in_a_file_from_r_only_a_quoted_na_is_a_label(saved):
    table = read_table(saved('"","site","y"\n"1","NA",1\n"2",NA,NA\n"3","EU",2\n'))
    assert table["site"].fillna("gap").tolist() == ["NA", "gap", "EU"]


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7", "070"],
        ["123456789012345678", "123456789012345679"],
        ["1.1", "1.10"],
        ["10", "1E1"],
        ["CS36-001", "CS36-002"],
        ["#1", "#2"],
        ["A1", "a1"],
    ],
)
def test_ids_stay_labels(labels, read):
    data = read("ID,TIME,DV\n" + "".join(f"{label},{time},1\n" for label in labels for time in (0, 1)))
    assert data.subjects.tolist() == labels


def test_an_id_typed_in_two_cases_is_one_subject(read):
    assert read("ID,TIME,DV\nA1,0,1\na1,1,2\nA1,2,3\n").subjects.tolist() == ["A1"]


FOUR_SUBJECTS = "ID,TIME,DV\n" + "".join(f"{subject},{time},1\n" for subject in (1, 2, 3, 4) for time in (0, 1))


@pytest.mark.parametrize("typed", ["ca. 3", "3?"])
def test_a_word_typed_beside_an_id_makes_no_new_subject(typed, read):
    content = FOUR_SUBJECTS.replace("3,1,", f"{typed},1,")
    with pytest.raises(tw.InputError, match=r"in row 7 .* subject 3 has no row at that time"):
        read(content)
    assert read(content, recode={"ID": {typed: "3"}}).starts.tolist() == [0, 2, 4, 6, 8]


def test_an_odd_id_that_shares_a_time_with_its_namesake_is_a_subject_and_is_noted(read):
    data = read(FOUR_SUBJECTS + "3b,0,1\n")
    assert data.subjects.tolist() == ["1", "2", "3", "4", "3b"]
    assert data.notes[0].startswith("ID is a number except in 1 subject: '3b'.")


def test_ids_that_a_spreadsheet_has_rounded_are_refused(read):
    with pytest.raises(tw.InputError, match="last digits are lost"):
        read("ID,TIME,DV\n1.23457E+17,0,1\n1.23457E+17,1,1\n")


def test_case_matters_in_genotypes_and_a_column_called_c_can_be_data(saved):
    table = read_table(saved("C,gene\nA,AA\nB,Aa\nC,aa\n"))
    assert table.to_dict("list") == {"C": ["A", "B", "C"], "gene": ["AA", "Aa", "aa"]}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a,x\n1,1.234\n2,5.678\n", {}, [1.234, 5.678]),
        ("a;x\n1;1,234\n2;5,678\n", {}, [1.234, 5.678]),
        ("a;x\n0,5;1.234\n2;999\n", {}, [1234, 999]),
        ("a;x\n0.5;1.234\n2;999\n", {}, [1.234, 999]),
        ('a,x\n0.5,"1,234"\n2,999\n', {}, [1234, 999]),
        ("a;x\n1;1.234,5\n2;\u22122\u00a0000\n", {}, [1234.5, -2000]),
        ("a;x\n1;1.234\n2;999\n", {"decimal": "."}, [1.234, 999]),
        ('a,x\n1,"1,234"\n2,999\n', {"decimal": ","}, [1.234, 999]),
        ("a,x\n1,TRUE\n2,false\n", {}, [1, 0]),
    ],
)
def test_numbers_in_each_locale(content, options, expected, saved):
    assert read_table(saved(content), **options)["x"].tolist() == expected


def test_text_may_be_left_off_the_end_of_a_row(read):
    assert read("ID,TIME,DV,remark\n1,0,5\n1,1,6,late\n1,2,7\n").scores("DV").tolist() == [5, 6, 7]


@pytest.mark.parametrize("rows", [1, 40_000])
@pytest.mark.parametrize(
    ("label", "encoding"),
    [("≥65", "utf-8"), ("€", "utf-8"), ("€", "utf-8-sig"), ("±", "cp1252"), ("é", "cp1252"), ("≥65", "utf-16")],
)
def test_a_lone_symbol_in_the_last_row_is_read_as_written(label, encoding, rows, saved):
    table = read_table(saved(("ID,group\n" + "1,young\n" * rows + f"2,{label}\n").encode(encoding)))
    assert table["group"].iloc[-1] == label
    assert bool(table.attrs["notes"]) == (encoding == "cp1252")


def test_a_file_opened_as_text_is_not_decoded_again():
    assert read_table(io.StringIO("ID,ARM\n1,Плацебо\n"), encoding="cp1251")["ARM"].tolist() == ["Плацебо"]


def test_another_code_page_is_named(read):
    assert read("ID,ARM\n1,Плацебо\n".encode("cp1251"), encoding="cp1251").labels("ARM")[1] == ("Плацебо",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "trial.csv is empty"),
        (" \n\n", "trial.csv is empty"),
        ("ID,TIME,DV\n", "only a header"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "binary file"),
        (b"PK\x03\x04" + bytes(40), "not a workbook"),
        ("ID,TIME,DV\n1,0,5\n1,6\n1,2,7\n", "Row 3 of trial.csv has 2 values, but the header names 3"),
        ("ID,TIME,DV\n1,0,5\n1,1,5,6\n1,2,7\n1,3,7\n", "Row 3 of trial.csv has 4 values"),
        ("ID TIME DV\n1 0 5\n1 6\n1 2 7\n1 12 7\n", "Row 3 of trial.csv has 2 values"),
        ('ID,DV,note\n1,5,ok\n2,6,"late\n3,7,ok\n', "Row 3 of trial.csv opens a quote"),
        ("ID;DV\n1;999\n2;1.234\n", r"DV is 1.234 in row 3 of trial.csv, which could be 1.234 or 1234.*decimal="),
        ('ID,DV\n1,"1,234"\n', "could be 1.234 or 1234"),
        ("ID,TIME,DV\n1,0,5\n,1,6\n", "ID is missing in row 3"),
        ("ID,TIME,DV\nA,0,5\n#REF!,1,6\n", "ID is missing in row 3"),
        ("who,DV\n1,5\n", "subject=.*'who', 'DV'"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(content, message, read):
    with pytest.raises(tw.InputError, match=message):
        read(content)


def test_wrong_names_say_what_is_near(read, tmp_path):
    with pytest.raises(tw.InputError, match=r"no column 'weak'. Did you mean 'week'"):
        read("id,week,y\n1,0,5\n", time="weak")
    with pytest.raises(tw.InputError, match=r"Did you mean 'y \(column \d\)'"):
        read("id,y,y\n1,0,5\n").scores("y (column)")
    with pytest.raises(tw.InputError, match="no column 'y'"):
        read("id,y,y\n1,0,5\n").scores("y")
    with pytest.raises(tw.InputError, match=r"Cannot read .*absent.csv"):
        tw.read(tmp_path / "absent.csv")


def test_too_many_rows_are_refused_before_parsing(read):
    with pytest.raises(tw.InputError, match=r"50,000,001 rows .* limit is 50,000,000"):
        read(b"ID\n" + b"1\n" * (source.MOST_ROWS + 1))
