import pytest

from tasks_pkg.environments.credentials import (
    passwords_in,
    variables_without_credentials,
    without_credentials,
)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://ada:p@ss@lab.test/simple", "https://lab.test/simple"),
        ("git+https://token@lab.test/a.git@v1", "git+https://lab.test/a.git@v1"),
        ("git+ssh://git@lab.test/a.git@v1", "git+ssh://git@lab.test/a.git@v1"),
        ("git+ssh://git:word@lab.test/a.git", "git+ssh://lab.test/a.git"),
        (
            "https://lab.test/t/token/channel/noarch/a.conda",
            "https://lab.test/channel/noarch/a.conda",
        ),
        ("a=http://x:y@one.test b=http://z@two.test", "a=http://one.test b=http://two.test"),
    ],
)
def test_logins_are_removed_from_urls(url, expected):
    assert without_credentials(url) == expected


def test_only_the_installers_variables_lose_their_credentials():
    variables = {
        "UV_INDEX_LAB_USERNAME": "ada",
        "UV_INDEX_LAB_PASSWORD": "first",
        "PIP_INDEX_URL": "https://ada:sec%2Fond@lab.test",
        "DATABASE_URL": "postgres://ada:third@lab.test",
    }
    assert variables_without_credentials(variables) == {
        "PIP_INDEX_URL": "https://lab.test",
        "DATABASE_URL": "postgres://ada:third@lab.test",
    }
    assert list(passwords_in(variables)) == ["first", "sec/ond"]
