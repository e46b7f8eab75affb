import math
import subprocess

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import example, given
from hypothesis import strategies as st

from tasks_pkg import InvalidInput
from tasks_pkg.model.targets.commands import build_argv, without_placeholders

TEXT = st.text("ab01 ,=:'\"\\[](){}*+-_./eé") | st.sampled_from(
    ["true", "NULL", "inf", "1e3", "0_1"]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT
KEYS = st.text("ab,:= ", min_size=1).filter(lambda key: key == key.strip())
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(VALUES)
@example("epoch=3-step=40.ckpt")
@example(-math.inf)
def test_hydra_reads_back_the_value_that_was_given(value):
    _, word = build_argv(("run",), {"+model.x": value}, flags="hydra")
    override = OverridesParser.create().parse_override(word)
    assert (override.get_key_element(), repr(override.value())) == ("+model.x", repr(value))


@pytest.mark.parametrize(
    ("style", "words"),
    [
        ("hydra", ["lr=0.001", "net=resnet", "amp=false", "seed=null", "layers=[1,2]"]),
        ("equals", ["--lr=0.001", "--net=resnet", "--amp=False", "--seed=None", "--layers=[1, 2]"]),
    ],
)
def test_a_style_appends_the_parameters_that_have_no_placeholder(style, words):
    params = {"data": "x", "lr": 1e-3, "net": "resnet", "amp": False, "seed": None}
    argv = build_argv(("run", "{data}"), params | {"layers": [1, 2]}, flags=style)
    assert argv == ["run", "x", *words]


@pytest.mark.parametrize(
    "line", ["printf '<%s>' first {layers*} last", ("printf", "<%s>", "first", "{layers*}", "last")]
)
@pytest.mark.parametrize(
    ("value", "printed"),
    [([64, "a b", "$(id)"], "<64><a b><$(id)>"), ([], ""), (7, "<7>"), ([[1, 2]], "<[1, 2]>")],
)
def test_a_list_is_spread_over_words(line, value, printed):
    argv = build_argv(line, {"layers": value}, flags=True)
    assert subprocess.check_output(argv, text=True) == f"<first>{printed}<last>"


def test_a_word_with_more_in_it_is_repeated_for_each_item():
    argv = build_argv(("run", "--tag={tags*}", "{other*}"), {"tags": ["a", "b"]}, flags=True)
    assert argv == ["run", "--tag=a", "--tag=b", "{other*}"]


def test_one_word_cannot_spread_two_lists():
    with pytest.raises(InvalidInput, match="spreads two lists"):
        build_argv(("run", "{a*}{b*}"), {"a": [1, 2], "b": [3, 4]}, flags=True)


def test_an_empty_cell_spreads_to_nothing():
    assert without_placeholders(("run", "{layers*}"), ["layers"]) == ("run",)
