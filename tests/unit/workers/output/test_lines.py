import pytest
from hypothesis import given
from hypothesis import strategies as st

from workers.output.lines import LastLine, Lines


def cleaned(*pieces):
    lines = Lines()
    return b"".join(map(lines.feed, pieces)) + lines.close()


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        (b"a\r\nb\r\n\r\n", b"a\nb\n\n"),
        (b"\r 1%\r 2%\r100%\ndone\n", b"100%\ndone\n"),
        (b"load 1%\rload 2%\r   \r", b"load 2%\n"),
        (b"1%\r2%\rError: full\n", b"2%\nError: full\n"),
        (b"top\n\rin 1\x1b[A\n\rin 2\x1b[A\n\rin 3\n", b"top\nin 3\n"),
    ],
)
def test_bars_settle_the_same_wherever_the_output_is_cut(raw, clean):
    assert {cleaned(raw[:at], raw[at:]) for at in range(len(raw))} == {clean}


@given(st.lists(st.text("ab \n").map(str.encode)))
def test_plain_text_passes_whole_and_its_last_line_is_known(pieces):
    whole = b"".join(pieces)
    assert cleaned(*pieces).removesuffix(b"\n") == whole.removesuffix(b"\n")
    last = LastLine()
    for piece in pieces:
        last.feed(piece)
    assert last.text.strip() == whole.strip().rpartition(b"\n")[2].strip()
