import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workers.output.masking import Mask, MaskedStream


def through_stream(secrets, pieces):
    stream = MaskedStream(Mask(secrets))
    return b"".join([*map(stream.feed, pieces), stream.close()])


@given(
    st.lists(st.text("ab", min_size=4, max_size=7), min_size=1, max_size=3),
    st.lists(st.text("abc", max_size=9).map(str.encode)),
)
def test_output_is_masked_alike_however_it_is_cut_into_pieces(secrets, pieces):
    assert through_stream(secrets, pieces) == Mask(secrets).hide(b"".join(pieces))


def test_only_what_may_begin_a_secret_is_held_back():
    stream = MaskedStream(Mask(["hunter2"]))
    assert stream.feed(b"key: hun") == b"key: "
    assert stream.feed(b"gry\n") == b"hungry\n"


@pytest.mark.parametrize("written", [r"a b'\"\\/c", r"""a b\'"\\/c""", "a%20b%27%22%5C%2Fc"])
def test_a_secret_is_masked_as_json_python_and_urls_write_it(written):
    assert Mask(["a b'\"\\/c"]).hide_in_text(f"<{written}>") == "<***>"


def test_a_secret_is_masked_in_a_url_that_keeps_its_slashes():
    assert Mask(["ab/cd+ef"]).hide_in_text("GET /ab/cd%2Bef") == "GET /***"


def test_each_line_of_a_key_is_masked():
    mask = Mask(['{\n  "key": "0123456789"\n}\n'])
    assert mask.hide_in_text('{} and "key": "0123456789"') == "{} and ***"


def test_json_stays_valid_if_a_number_is_secret():
    text = json.dumps({"pin": 123456, "text": 'say "123456"', "ok": True, "other": 1e-05})
    assert json.loads(Mask(["123456"]).hide_in_json(text)) == {
        "pin": "***",
        "text": 'say "***"',
        "ok": True,
        "other": 1e-05,
    }
