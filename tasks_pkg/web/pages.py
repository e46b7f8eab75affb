"""Serves the dashboard's own files, and Plotly from its installed package."""

from importlib import metadata, resources
from pathlib import Path

from litestar import MediaType, Router, get
from litestar.datastructures import CacheControlHeader
from litestar.params import FromPath
from litestar.response import File
from litestar.static_files import create_static_files_router

_STATIC = Path(__file__).with_name("static")
_A_YEAR = 365 * 24 * 3600


@get(["/", "/compare", "/pool", "/jobs/{job:str}"], media_type=MediaType.HTML)
async def page(job: FromPath[str] = "") -> str:
    """Return the one page, which shows the screen that its address names."""
    html = (_STATIC / "index.html").read_text(encoding="utf-8")
    return html.replace("PLOTLY_VERSION", metadata.version("plotly"))


@get(
    "/plotly.js",
    cache_control=CacheControlHeader(private=True, max_age=_A_YEAR, immutable=True),
    sync_to_thread=True,
)
def plotly() -> File:
    """Return the plotting library. The page names its version, so a browser may keep it."""
    path = resources.files("plotly") / "package_data" / "plotly.min.js"
    return File(str(path), media_type="text/javascript", content_disposition_type="inline")


def routes() -> Router:
    revalidated = CacheControlHeader(private=True, no_cache=True)
    static = create_static_files_router("/static", [_STATIC], cache_control=revalidated)
    return Router("/", route_handlers=[page, plotly, static], include_in_schema=False)
