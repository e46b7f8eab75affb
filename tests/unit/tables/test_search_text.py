import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.tables.search_text import conditions_in


@pytest.mark.parametrize(
    ("search", "accepted", "refused"),
    [
        ("acc>0.9 lr=0.1", {"acc": 0.95, "lr": 0.1}, {"acc": 0.9, "lr": 0.2}),
        (" acc >= 0.9 AND lr != 0.1 ", {"acc": 0.9, "lr": 0.2}, {"acc": 0.8, "lr": 0.1}),
        ("acc>0.9, lr=1e-3", {"acc": 1, "lr": 0.001}, {"acc": 0, "lr": 1}),
        ("'train loss'<1 val/acc:max>0", {"train loss": 0, "val/acc:max": 1}, {}),
        ('note~"two words"', {"note": "Two words here"}, {"note": "two"}),
        ("layers=[1, 2]", {"layers": [1, 2]}, {"layers": [1]}),
        ("resnet", {"name": "big-ResNet"}, {"name": "vgg"}),
        ("2024", {"name": "run-2024"}, {"name": "run"}),
        ('"my run"', {"name": "my run 2"}, {"name": "my"}),
        ("3f2a", {"id": "3f2a00000000"}, {"id": "3f2b00000000"}),
        ("", {}, {}),
    ],
)
def test_a_search_is_split_into_its_conditions(search, accepted, refused):
    tests = {condition.name: condition.test_at(None) for condition in conditions_in(search)}
    assert tests.keys() == accepted.keys()
    assert all(tests[name](value) for name, value in accepted.items())
    assert not any(tests[name](value) for name, value in refused.items())


@pytest.mark.parametrize(
    "search", ["acc>", ">1", "a=1 or a=2", "--where acc>1", "a=>1", "x" * 3000]
)
def test_a_search_that_cannot_be_meant_says_how_to_write_one(search):
    with pytest.raises(InvalidInput, match=r"acc>0\.9"):
        conditions_in(search)
