import json
import os
import sys
import threading

import numpy as np
import pytest

from trialwright import InputError
from trialwright.output.figures import label, panels
from trialwright.output.files import whole_file
from trialwright.output.text import Printed, number, printable, to_json


def test_control_characters_are_spelt_out():
    assert printable("a\x1b[31m\rb\né") == "a\\x1b[31m\\rb\né"


@pytest.mark.parametrize(
    ("value", "text"), [(0.123456, "0.1235"), (123456.7, "123457"), (-0.0, "0"), (float("nan"), "-"), (2e-9, "2e-09")]
)
def test_numbers(value, text):
    assert number(value) == text


def test_a_notebook_gets_escaped_text():
    class Result(Printed):
        def __str__(self):
            return "<b>"

    assert "&lt;b&gt;" in Result()._repr_html_()


def test_json_is_strict():
    assert json.loads(to_json({"a": np.array([1.0, np.nan]), "b": np.True_})) == {"a": [1.0, None], "b": True}


def test_labels_are_neither_formulas_nor_hidden():
    figure, (panel,) = panels()
    panel.plot([0, 1], label=label(r"_$\unknown$"))
    assert len(panel.legend().get_texts()) == 1
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write_half():
        with whole_file(tmp_path / "a.txt") as scratch:
            scratch.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(InputError, match="No space"):
        write_half()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


FIT, PAGE, PNG = b'{\n "format": "trialwright fit",\n "version": 1}', b"<!doctype html>\n<html>", b"\x89PNG\r\n"
ROWS = b"ID,TIME,DV\n1,0,3\n"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links, modes and pipes")


def write(path, content):
    with whole_file(path) as scratch:
        scratch.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("trial.csv", ROWS, FIT),
        ("trial.XPT", b"HEADER RECORD", PAGE),
        ("trial", ROWS, FIT),
        ("model.py", b"import numpy", PAGE),
        ("trial.json", b'[{"ID": 1}]', FIT),
        ("settings.json", b'{"format": "other"}', FIT),
        ("study.json", b'{"format": "trialwright checkpoint"}', FIT),
        ("fit.json", FIT, PAGE),
        ("report.html", PAGE, FIT),
        ("figure.png", PNG, FIT),
    ],
)
def test_another_kind_of_file_is_not_replaced(tmp_path, name, old, new):
    (path := tmp_path / name).write_bytes(old)
    with pytest.raises(InputError, match="left as it is"):
        write(path, new)
    assert [own.read_bytes() for own in tmp_path.iterdir()] == [old]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("fit.json", b"old", FIT), ("fit.bak", FIT + b" ", FIT), ("empty", b"", FIT), ("a.HTML", PAGE + b" ", PAGE)],
)
def test_a_file_of_the_same_kind_is_replaced(tmp_path, name, old, new):
    (path := tmp_path / name).write_bytes(old)
    write(path, new)
    assert [own.read_bytes() for own in tmp_path.iterdir()] == [new]


@posix
def test_permissions_and_links_are_kept(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    link.symlink_to(real)
    write(link, FIT + b" ")
    real.chmod(0o600)
    os.utime(real, (0, 0))
    with whole_file(link) as scratch:
        assert scratch.parent.stat().st_mode & 0o077 == 0
        scratch.write_bytes(FIT)
    assert link.is_symlink()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (FIT, 0o600)
    assert real.stat().st_mtime > 0


@posix
def test_a_link_does_not_disguise_data(tmp_path):
    (data := tmp_path / "trial.csv").write_bytes(ROWS)
    (tmp_path / "plot.png").symlink_to(data)
    with pytest.raises(InputError, match=r"a link to .*trial\.csv"):
        write(tmp_path / "plot.png", PNG)
    assert data.read_bytes() == ROWS


@posix
def test_a_pipe_is_written_to_and_a_folder_is_refused(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    (reader := threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)).start()
    write(pipe, FIT)
    reader.join(10)
    assert received == [FIT]
    assert pipe.is_fifo()
    for path, message in ((tmp_path, "folder"), (tmp_path / "absent" / "a.json", "No such"), (None, "text or a path")):
        with pytest.raises(InputError, match=message):
            write(path, FIT)
