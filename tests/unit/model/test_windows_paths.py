"""Paths as Windows has them, judged by `ntpath` and `PureWindowsPath`."""

import ntpath
from pathlib import PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import parsers
from tasks_pkg.model.places import systems
from tasks_pkg.model.places.file_names import fit_for_here
from tasks_pkg.model.places.paths import below, path_in_url, relative_to, to_native, to_posix
from tasks_pkg.model.spec import Origin


@pytest.fixture(autouse=True, scope="module")
def _on_windows():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(systems, "IS_WINDOWS", True)
        yield


@pytest.mark.parametrize(
    ("native", "posix"),
    [
        (r"C:\Users\me\my project", "/C/Users/me/my project"),
        ("D:\\", "/D"),
        (r"\\server\share\x", "/UNC/server/share/x"),
        ("/data/x", "/data/x"),
        ("src/x.py", "src/x.py"),
    ],
)
def test_a_path_goes_to_the_pool_and_back(native, posix):
    assert (to_posix(native), to_native(posix)) == (posix, native)


@pytest.mark.parametrize("path", [r"c:\x", "C:/x", r"\\?\C:\x", "/C/x"])
def test_every_spelling_of_a_drive_has_one_form(path):
    assert to_posix(path) == "/C/x"


def test_linux_keeps_its_paths(monkeypatch):
    monkeypatch.setattr(systems, "IS_WINDOWS", False)
    for path in (r"C:\x", "/C/x", "nul", "a:b."):
        assert to_posix(path) == to_native(path) == fit_for_here(path) == path
    assert relative_to("/C/X/a", "/C/x") is None


@pytest.mark.parametrize(
    ("path", "relative"),
    [
        (r"c:\PROJECT\Src\x.py", "Src/x.py"),
        ("/C/project/x", "x"),
        ("C:/project", "."),
        (r"C:\project2\x", None),
        (r"D:\project\x", None),
    ],
)
def test_a_path_is_found_in_a_folder_in_any_spelling(path, relative):
    assert relative_to(path, r"C:\project") == relative


@pytest.mark.parametrize(
    ("url", "path"),
    [("file:///C:/my%20lib", "C:/my lib"), ("file://server/share/x", "//server/share/x")],
)
def test_a_file_url_names_a_path(url, path):
    assert path_in_url(url) == path


def test_a_worker_gets_an_origin_in_its_own_form():
    origin = Origin(
        r"C:\p",
        r"C:\v\Scripts\python.exe",
        folder=r"a\b",
        paths=(".", r"D:\lib"),
        inputs=(r"D:\data",),
        outside={r"D:\data": "digest"},
        modules={"m": r"D:\lib\m"},
        editables=(r"D:\lib",),
        copied_links={"link": r"D:\real"},
    ).with_paths(to_posix)
    assert (origin.root, origin.folder, origin.paths) == ("/C/p", "a/b", (".", "/D/lib"))
    assert "\\" not in repr(origin)


_PIECES = ["..", ".", " ", "\\", "/", "C:", ":", "x", "nul", "COM1", "?", "\n"]


@given(st.lists(st.sampled_from(_PIECES), max_size=6).map("".join))
def test_no_name_leads_out_of_its_folder(name):
    folder = PureWindowsPath(r"D:\target")
    try:
        path = below(folder, name)
    except InvalidInput:
        return
    assert ntpath.normpath(path) == str(path)
    assert path.parts[:2] == folder.parts
    assert len(path.parts[2:]) == len(name.split("/"))
    for part in path.parts[2:]:
        assert ":" not in part
        assert part == part.rstrip(". ")
        assert part.partition(".")[0].rstrip(" ").upper() not in ("NUL", "COM1")


@pytest.mark.parametrize("name", ["null.txt", "a/console/.hidden", "lr=0.1,seed=2/é 100%.pt"])
def test_an_ordinary_name_is_kept(name):
    assert fit_for_here(name) == name


def test_a_pattern_may_have_backslashes():
    assert parsers.file_patterns(r".\out\*.pt", "outputs") == ("out/*.pt",)
    with pytest.raises(InvalidInput, match="is absolute"):
        parsers.file_patterns(r"C:\out\*.pt", "outputs")
