import pytest

from tasks_pkg.tables.export import show_spread, to_latex, to_markdown
from tests.support.fakes.records import record, table_of


def table(text):
    records = [record({"a_b": text, "seed": seed}, {"acc": seed / 8}) for seed in range(3)]
    return table_of(records, over="seed")


def test_markdown_has_each_deviation_beside_its_mean_and_no_markup_of_the_users():
    assert to_markdown(table("x|y\n*z* <b>[l](u)\\")).splitlines() == [
        r"| a\_b | n | acc |",
        "| --- | ---: | ---: |",
        r"| x\|y \*z\* \<b\>\[l\](u)\\ | 3 | 0.12 ± 0.12 |",
    ]


def test_latex_runs_none_of_the_users_text():
    assert to_latex(table("[50%] & $x_1^2$ \\input{a} ~#--")).splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\hline",
        r"a\_b & n & acc \\",
        r"\hline",
        r"{[}50\%] \& \$x\_1\textasciicircum{}2\$ \textbackslash{}input\{a\} "
        r"\textasciitilde{}\#-{}- & 3 & 0.12 $\pm$ 0.12 \\",
        r"\hline",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(
    ("mean", "deviation", "text"),
    [
        (0.912345, 0.012345, "0.912 ± 0.012"),
        (1234.5, 321.0, "1234 ± 321"),
        (0.5, 0.0, "0.5 ± 0"),
        (0.5, None, "0.5"),
        (3e-9, 1e-9, "3e-09 ± 1e-09"),
    ],
)
def test_a_mean_is_as_precise_as_its_deviation(mean, deviation, text):
    assert show_spread(mean, deviation) == text
