import math
import statistics

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from tasks_pkg import InvalidInput, log_uniform, random_points, uniform
from tasks_pkg.model.sweeps.axis_text import parse_axis
from tasks_pkg.model.sweeps.points import grid


@pytest.mark.parametrize(
    "text",
    [
        "range(1,4)",
        "range(3)",
        "range(0,1,0.25)",
        "range(10, 0, -3)",
        "range(0.5,3)",
        "range(1,-1,-0.5)",
        "choice(a,1,[2,3])",
    ],
)
def test_a_function_gives_what_it_gives_in_hydra(text):
    override = OverridesParser.create().parse_override(f"x={text}")
    assert repr(list(parse_axis(text))) == repr(list(override.sweep_iterator()))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("range(0,0.4,0.1)", [0.0, 0.1, 0.2, 0.3]),
        ("range(0,0.9,0.3)", [0.0, 0.3, 0.6]),
        ("range(2),10", [0, 1, 10]),
        ("""'"range(1,4)"',"a(b" """, ['"range(1,4)"', "a(b"]),
        ("resnet (large),it's", ["resnet (large)", "it's"]),
    ],
)
def test_an_axis_has_these_values(text, values):
    assert list(parse_axis(text)) == values


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("range(1,4", r"lacks a closing \)"),
        ("1,2]", "] that closes nothing"),
        ("a[1,2", "lacks a closing ]"),
        ("[1,2)", "closes nothing"),
        ("rnage(1,4)", "Did you mean 'range'"),
        ("glob(*)", r"no glob\(\)"),
        ("np.linspace(0,1,5)", "no np.linspace"),
        ("range(1,4)x", "not one value"),
        ("(1,2)", "not one value"),
        ("{1,2,3}", "drop the braces"),
        ("1..5", "not a range"),
        ("range(a,b)", "with numbers"),
        ("range(1,4,0)", "never ends"),
        ("range(0,1,1e-12)", "over 1,000,000 values"),
        ("range(1000000000000),1", "over 1,000,000 values"),
        ("uniform(1)", r"uniform\(LOW,HIGH\)"),
        ("uniform(2,1)", "lower first"),
        ("log_uniform(-5,-2)", "above 0"),
        ("uniform(0,1),5", "mixes a distribution"),
        ("choice(" * 5000, "nested"),
    ],
    ids=lambda text: text[:20],
)
def test_syntax_that_we_do_not_know_is_refused(text, said):
    with pytest.raises(InvalidInput, match=said):
        parse_axis(text)


def test_a_grid_refuses_a_distribution_and_an_empty_range():
    with pytest.raises(InvalidInput, match=r"lr is a distribution.*--samples"):
        grid({"lr": uniform(0, 1)})
    with pytest.raises(InvalidInput, match="seed is empty"):
        grid({"seed": parse_axis("range(4,1)")})


AXES = {"lr": log_uniform(1e-5, 1e-1), "dropout": uniform(0, 0.5), "depth": [2, 4, 8], "data": "x"}


def test_more_samples_and_other_axes_keep_the_earlier_draws():
    first = random_points(AXES, 5)
    assert random_points(AXES, 50)[:5] == first
    assert random_points(AXES, 5, seed=1) != first
    wider = random_points({"extra": uniform(0, 1), **AXES}, 5)
    assert [{name: point[name] for name in AXES} for point in wider] == first


def test_the_draws_are_the_same_in_every_version():
    """Cached results depend on it."""
    assert random_points(AXES, 2) == [
        {"lr": 0.00631134, "dropout": 0.338854, "depth": 8, "data": "x"},
        {"lr": 0.00294772, "dropout": 0.033558, "depth": 2, "data": "x"},
    ]


def test_the_draws_have_their_distributions():
    points = random_points(AXES, 4000)
    exponents = [math.log10(point["lr"]) for point in points]
    dropouts = [point["dropout"] for point in points]
    assert statistics.quantiles(exponents, n=4) == pytest.approx([-4, -3, -2], abs=0.12)
    assert statistics.quantiles(dropouts, n=4) == pytest.approx([0.125, 0.25, 0.375], abs=0.015)
    assert abs(statistics.correlation(exponents, dropouts)) < 0.05
    assert sum(point["depth"] == 8 for point in points) == pytest.approx(4000 / 3, rel=0.08)


def test_a_narrow_distribution_is_not_rounded_to_one_value():
    values = [point["beta"] for point in random_points({"beta": uniform(0.9999999, 1)}, 20)]
    assert len(set(values)) == 20
    assert all(0.9999999 <= value <= 1 for value in values)


def test_a_huge_range_can_be_sampled():
    [point] = random_points({"seed": parse_axis("range(1000000000000)")}, 1)
    assert 0 <= point["seed"] < 10**12
