"""Ranges of time and lists of channels, typed or in a file."""

import numpy as np
import pytest

from anysize import InvalidInput
from anysize.spikes._text import to_numbers, to_ranges


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2\n10 11.25",
        "\ufeff1.5,2\r\n\r\n10,11.25,\r\n,,\r\n",
        "Stimuli of mouse 12\nStart (s);End (s)\n1,5;2\n10;11,25\n",
        'start,end,label\n"1,5","2",laser 1\n"10","11,25",shock\n',
        "# laser\n1.5s - 2s  # first\n1e1\u201311.25\r",
        "1,5\t2\n10\t11,25\n",
    ],
)
def test_files_of_ranges(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())

    assert to_ranges(str(tmp_path / "a.txt")) == [(1.5, 2), (10, 11.25)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2\n3\n", "Line 2"),
        ("0,1.5,2", "Line 1"),
        ("-1 2", "Line 1"),
        ("1,5,2,5", "Line 1"),
        ("10 20 ms", "Line 1"),
        ("2 1", "from 2 to 1"),
        ("1,200;1,300", "decimals or thousands"),
        ('"1,200","1,300"', "decimals or thousands"),
        ("onset,duration\n1,2", "duration"),
        ("start_ms end_ms\n1 2", "'ms'"),
        ("laser 1 2", "No line"),
        ("", "No line"),
        ("start,end\nNaN,2\n3,4", "Line 2"),
        ("#N/A,2\n3,4", "Line 1"),
        ("1\0 \0002\0", "not UTF-8"),
    ],
)
def test_unclear_files_of_ranges(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text)

    with pytest.raises(InvalidInput, match=cause):
        to_ranges(tmp_path / "a.txt")


def test_typed_lists():
    for value in (
        "1.5-2,10:11",
        ["1.5 2", "10,11"],
        [(1.5, 2), "10-11"],
        np.array([[1.5, 2], [10, 11]]),
    ):
        assert to_ranges(value) == [(1.5, 2), (10, 11)]
    assert (
        to_numbers("3, 7;10 - 12", "--x")
        == to_numbers({7, 3, 10, 11, 12}, "--x")
        == [3, 7, 10, 11, 12]
    )
    for value in "1.5", [1, 2, 3], (2, None):
        with pytest.raises(InvalidInput, match="exclude="):
            to_ranges(value)
    for value in "-1", "5-3", "a", [1.5]:
        with pytest.raises(InvalidInput, match="x="):
            to_numbers(value, "--x")
