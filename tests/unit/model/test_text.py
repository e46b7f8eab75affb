import codecs

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.model.values.text import decode_text

TEXT = "name: Zoë\r\nprice: 5 €\r\nnote: \u201cdéjà vu\u201d\r\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8"),
        TEXT.encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + TEXT.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("cp1252"),
    ],
    ids=["utf-8", "utf-8 with a mark", "utf-16-le", "utf-16-be", "windows-1252"],
)
def test_a_file_gives_its_text_however_it_was_saved(data):
    assert decode_text(data, "a.csv") == TEXT


@pytest.mark.parametrize("data", [b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE])
def test_an_empty_file_is_empty_text(data):
    assert decode_text(data, "a.csv") == ""


def test_a_damaged_file_is_refused_by_name():
    with pytest.raises(InvalidInput, match=r"a\.csv is not valid utf-16"):
        decode_text(TEXT.encode("utf-16") + b"x", "a.csv")
