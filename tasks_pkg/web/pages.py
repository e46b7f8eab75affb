"""Serves the dashboard's own files, and Plotly from its installed package."""

import hashlib
from importlib import resources
from pathlib import Path, PurePosixPath

import jinja2
from litestar import MediaType, Response, Router, get
from litestar.exceptions import NotFoundException
from litestar.params import FromPath

_FOLDER = Path(__file__).parent
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_KEEP_FOR_EVER = {"Cache-Control": "private, max-age=31536000, immutable"}


def routes() -> Router:
    """Return the routes. The files are read now, so that an upgrade cannot mix two versions."""
    files = _read_files()
    # The version is in each file's address, so a browser never has to ask for one twice.
    version = hashlib.sha256(b"".join(files.values())).hexdigest()[:12]
    template = jinja2.Template((_FOLDER / "page.html").read_text("utf-8"), autoescape=True)
    modules = [name for name in files if name.endswith(".js") and name != "plotly.js"]
    html: str = template.render(static=f"/static/{version}", modules=modules)

    @get(["/", "/compare", "/pool", "/jobs/{job:str}"], media_type=MediaType.HTML)
    async def page(job: FromPath[str] = "") -> str:
        """Return the one page, which shows the screen that its address names."""
        return html

    @get("/static/{any_version:str}/{path:path}")
    async def static_file(any_version: FromPath[str], path: FromPath[str]) -> Response[bytes]:
        """Return a file. A page that was opened before an upgrade may yet ask for Plotly."""
        if (content := files.get(path.removeprefix("/"))) is None:
            raise NotFoundException
        media_type = _TYPES[PurePosixPath(path).suffix]
        return Response(content, media_type=media_type, headers=_KEEP_FOR_EVER)

    return Router("/", route_handlers=[page, static_file], include_in_schema=False)


def _read_files() -> dict[str, bytes]:
    static = _FOLDER / "static"
    paths = sorted(path for path in static.rglob("*") if path.suffix in _TYPES)
    files = {path.relative_to(static).as_posix(): path.read_bytes() for path in paths}
    plotly = resources.files("plotly") / "package_data" / "plotly.min.js"
    return files | {"plotly.js": plotly.read_bytes()}
