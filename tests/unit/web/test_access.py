import pytest

from tasks_pkg.web.access import Access


@pytest.mark.parametrize(
    ("host", "is_allowed"),
    [("192.0.2.1:8765", True), ("[2001:db8::1]", True), ("lab", True), ("other.invalid", False)],
)
def test_a_public_server_answers_to_any_address_but_only_to_known_names(host, is_allowed):
    assert Access("token", ["lab"], is_public=True).allows_host(host) == is_allowed


def test_two_servers_on_one_host_keep_their_own_cookies():
    first, second = (Access(token, [], is_public=False) for token in ("one", "two"))
    assert first.cookie_name != second.cookie_name
