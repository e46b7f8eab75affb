import pytest

from tasks_pkg.model.logs.ranks import of_first_rank


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (b"[rank0]: a\n[rank1]: b\n[default0]:c\n[default12]:d\ne", b"a\n\nc\n\ne"),
        (b"[rank0]: 50%|##[rank1]: loss 3", b"50%|##"),
        (b'{"worst": "[rank1]: slow"}', b'{"worst": "[rank1]: slow"}'),
    ],
)
def test_only_labels_at_the_start_of_a_line_or_after_a_bar_count(text, first):
    assert of_first_rank(text) == first
