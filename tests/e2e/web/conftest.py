import pytest

from tests.support.web.browser import Page, start_firefox
from tests.support.web.dashboard import Dashboard


@pytest.fixture(scope="module")
def _shared_dashboard(_shared_cluster):
    dashboard = Dashboard(_shared_cluster)
    yield dashboard
    dashboard.stop()


@pytest.fixture
def ui(shared, _shared_dashboard):
    """The dashboard of the shared pool."""
    yield _shared_dashboard
    assert "Traceback" not in _shared_dashboard.process.log.read_text()


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    driver = start_firefox(tmp_path_factory.mktemp("firefox") / "log")
    yield driver
    driver.quit()


@pytest.fixture
def new_page(firefox):
    """Opens tabs, in which any error on the console fails the test."""
    pages = []

    def open_tab(dashboard):
        pages.append(Page(firefox, dashboard))
        return pages[-1]

    yield open_tab
    errors = []
    for page in reversed(pages):
        errors += page.take_errors()
        page.close()
    assert errors == []


@pytest.fixture
def page(ui, new_page):
    return new_page(ui)
