"""No thread of Arrow's may hold an object of Python's once a file is read, or the process can abort as it ends."""

import sys
import threading
import weakref

import pytest

from trialwright.data.files.delimited import read_delimited
from trialwright.data.files.loans import Loan
from trialwright.errors import InputError


def test_a_loan_ends_only_once_another_thread_has_let_go():
    with Loan() as loan:
        held = [loan.of(memoryview(b"1,2"))]
        watch = weakref.ref(held[0])
        threading.Timer(0.05, held.clear).start()
    assert watch() is None


def test_nothing_holds_a_files_bytes_once_it_is_read():
    content = b"ID,TIME,DV,NOTE\n" + b"1,0,2,a\n1,1,3\n" * 5
    before = sys.getrefcount(content)
    for _ in range(50):
        read_delimited("trial.csv", content, ",", None, None)
        assert sys.getrefcount(content) == before


def test_an_error_of_arrows_passes_through_the_loan():
    content = b"ID,TIME,DV\n" + b"1,0,2\n" * 50_000 + b'1,1,"3\n' + b"1,2,3\n" * 500_000
    with pytest.raises(InputError, match="quote left open"):
        read_delimited("trial.csv", content, ",", None, None)
