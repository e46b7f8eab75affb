"""Notes what a job's Python asks about its project without reading it, and which code it uses.

Access times show what a job read and listed, in any language. They miss a look for a file that is
not there, and they take Python's own search for modules for a listing of the whole folder.

Like `sitecustomize`, which imports it, this must suit any Python from 3.8 on, and import little.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ROOT_VARIABLE = "JOBYARD_ROOT"  # the job's copy of the project
LIVE_VARIABLE = "JOBYARD_LIVE_ROOT"  # the project that it was copied from
ALIASES_VARIABLE = "JOBYARD_LIVE_ALIASES"  # other paths of that project, through links
TRACE_VARIABLE = "JOBYARD_TRACE"  # the file of notes
BRIEF_VARIABLE = "JOBYARD_TRACE_BRIEFLY"  # set unless the cache needs to know of every read
OUTSIDE_VARIABLE = "JOBYARD_OUTSIDE_CODE"  # the folders of code that is not shipped or installed
LINKED_VARIABLE = "JOBYARD_LINKED_CODE"  # the originals of the links that were shipped as copies

# A note of the trace is one of these letters, a path, and a zero byte.
PROBED, OPENED, IMPORTED, OVERWRITTEN = "P", "O", "I", "W"
GLOBBED, REMOVED, OUTSIDE = "G", "R", "X"
# In place of a path, these have a command line and a phrase for the user.
STARTED, UNTRACED = "S", "U"

_LONGEST_NOTE = 20_000
_PACKAGE_FINDERS = ("importlib.metadata", "importlib_metadata", "pkg_resources")
_CODE_SUFFIXES = (".py", ".pyc", ".so")
_HERE = os.path.dirname(os.path.abspath(__file__))
_JOBYARD = _HERE.rpartition("/tasks_pkg/")[0]
_INSTALLED = (
    "/site-packages/",
    "/dist-packages/",
    os.path.dirname(os.__file__) + "/",
    *(f"{top}/{name}/" for top in (sys.prefix, sys.base_exec_prefix) for name in ("lib", "lib64")),
    *(f"{_JOBYARD}/{name}/" for name in ("tasks_pkg", "workers", "scheduler", "hydra_plugins")),
)
# Libraries keep code that they have generated or downloaded here, unless a variable moves it.
_CACHES = ("/.cache/", "/.triton/", "/torchinductor_")
_MOVED_CACHES = (
    *(f"$XDG_CACHE_HOME/{name}/" for name in ("torch", "torch_extensions", "huggingface")),
    *("$TORCHINDUCTOR_CACHE_DIR/", "$TRITON_CACHE_DIR/"),
    *("$TORCH_EXTENSIONS_DIR/", "$TORCH_HOME/hub/", "$HF_HOME/modules/", "$HF_MODULES_CACHE/"),
)
# Libraries start these with an environment of their own.
_NOT_PYTHON = ("ldconfig", "gcc", "cc", "ld", "objdump", "git", "uname", "lscpu", "nvidia-smi")
_COMPILERS = ("torch._inductor", "triton.")  # They start Pythons that run none of the job's code.
_stat, _listdir, _access = os.stat, os.listdir, os.access


class Tracer:
    """Notes in a file which of the project's paths this process opens, probes and imports.

    Making one is separate from starting it, so that a fork server can make one for all its jobs.
    """

    def __init__(self) -> None:
        self._seen: set[tuple[str, str]] = set()
        self._probes = {name: _Probe(name, self) for name in ("stat", "lstat", "access", "listdir")}
        self._root = self._live = self._trace = ""
        self._is_brief = False
        self._outside: tuple[str, ...] = ()
        self._linked: tuple[str, ...] = ()
        self._aliases: tuple[str, ...] = ()
        self._packages: dict[str, bool] = {}
        self._handlers: dict[str, Any] = {
            "open": self._on_open,
            "import": self._on_import,
            "ctypes.dlopen": self._on_library,
            "os.listdir": self._on_listing,
            "os.scandir": self._on_listing,
            "os.mkdir": self._on_mkdir,
            "os.remove": self._on_removal,
            "os.rename": self._on_removal,
            "glob.glob": self._on_glob,
            "pathlib.Path.glob": self._on_path_glob,
            "pathlib.Path.rglob": lambda folder, glob: self._on_path_glob(f"{folder}/**", glob),
            "subprocess.Popen": self._on_start,
            "os.exec": lambda program, words, env: self._on_start(program, words, None, env),
            "os.posix_spawn": lambda program, words, env: self._on_start(program, words, None, env),
            "os.system": lambda line: self._on_start("sh", [line], None, None),
            "os.putenv": self._on_variable,
            "os.unsetenv": self._on_variable,
        }
        # No public hook shows where an import looks, or lets it list a folder unseen. On a Python
        # without these internals such folders count as listed, which costs only cache misses.
        self._machinery: Any = sys.modules.get("_frozen_importlib_external")
        self._system_for_imports: Any = None
        system = getattr(self._machinery, "_os", None)
        if system is not None and hasattr(self._machinery, "FileFinder"):
            self._system_for_imports = type(sys)(system.__name__)
            vars(self._system_for_imports).update(
                vars(system), listdir=self.list_unseen, stat=self._probes["stat"]
            )

    def start(self) -> None:
        """Begin to trace this process, with the paths that the environment gives."""
        self._root = os.environ[ROOT_VARIABLE] + "/"
        self._live = os.environ[LIVE_VARIABLE] + "/"
        self._trace = os.environ[TRACE_VARIABLE]
        self._is_brief = bool(os.environ.get(BRIEF_VARIABLE))
        self._outside, self._linked = _folders_in(OUTSIDE_VARIABLE), _folders_in(LINKED_VARIABLE)
        self._aliases = _folders_in(ALIASES_VARIABLE)
        handlers = self._handlers

        # Python calls this for each `id()`, among others. A method would cost three times as much.
        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](*args)

        sys.addaudithook(audit)
        vars(os).update(self._probes)
        if self._system_for_imports is not None:
            self._trace_imports()

    def _trace_imports(self) -> None:
        find_spec = self._machinery.FileFinder.find_spec

        def noting_find_spec(finder: Any, name: str, target: Any = None) -> Any:
            self.note(IMPORTED, os.path.join(finder.path, name.rpartition(".")[2]))
            return find_spec(finder, name, target)

        self._machinery.FileFinder.find_spec = noting_find_spec
        self._machinery._os = self._system_for_imports

    def inside(self, path: Any, *, or_live: bool = False) -> str | None:
        """Return an absolute path if it is in the copy, or with `or_live` in the original."""
        full = _absolute(path)
        if or_live and not (full + "/").startswith(self._root):
            for alias in filter(full.startswith, self._aliases):
                return self._live + full.removeprefix(alias)
        roots = (self._root, self._live) if or_live else self._root
        return full if (full + "/").startswith(roots) else None

    def note(self, kind: str, path: Any) -> None:
        """Note a path if it is the project's, unless the trace is brief and can do without it."""
        full = self.inside(path, or_live=kind == OPENED)
        if full and not (self._is_brief and kind in (PROBED, OPENED) and self._is_routine(full)):
            self._write(kind, full)
        elif self._linked and not full and kind in (PROBED, OPENED):
            full = _absolute(path)
            if (full + "/").startswith(self._linked):
                self._write(kind, full)

    def _is_routine(self, full: str) -> bool:
        """Return whether a path is data, and the job finds it where its submitter would."""
        if full.endswith(_CODE_SUFFIXES):
            return False
        if (full + "/").startswith(self._root):
            return _access(full, os.F_OK)
        return not _access(self._root + full[len(self._live) :], os.F_OK)

    def _write(self, kind: str, full: str) -> None:
        """Append a note to the trace, once for each kind and path."""
        if (kind, full) not in self._seen and full != self._trace:
            self._seen.add((kind, full))
            try:
                descriptor = os.open(self._trace, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            except OSError:
                if self._is_brief:  # Only a warning is lost, and that is not worth a failure.
                    return
                raise
            try:
                os.write(descriptor, os.fsencode(kind + full + "\0"))
            except OSError:  # The disk is full. This marks the trace as incomplete.
                os.fchmod(descriptor, 0o700)
            finally:
                os.close(descriptor)

    def _on_open(self, path: Any, _mode: Any = None, flags: int = 0) -> None:
        if flags & os.O_TRUNC:
            self._overwrites(path)
            return
        self.note(OPENED, path)
        may_be_code = self._outside or str(path).endswith(_CODE_SUFFIXES)
        if may_be_code and not flags & os.O_CREAT and self._is_outside_code(_absolute(path)):
            self._write(OUTSIDE, _absolute(path))

    def _on_library(self, path: Any) -> None:
        """Note a compiled library, unless it is the system's."""
        folders = self._root, self._live, *self._aliases, *self._outside, *self._linked
        if _absolute(path).startswith(folders):
            self._on_open(path)

    def _on_import(self, _name: str, compiled_file: str | None, *_: Any) -> None:
        if compiled_file:
            self._on_open(compiled_file)

    def _on_listing(self, path: Any) -> None:
        self.note(OPENED, path)

    def _on_mkdir(self, path: Any, *_: Any) -> None:
        """Spare the trace any later looks for the job's own folder."""
        self._seen.add((PROBED, self.inside(path) or ""))

    def _on_removal(self, path: Any, *_: Any) -> None:
        """Note that a file which the job has looked for was there, before it goes."""
        full = self.inside(path) or ""
        was_sought = (PROBED, full) in self._seen or (OPENED, full) in self._seen
        if was_sought and _access(full, os.F_OK):
            self._write(REMOVED, full)

    def _on_start(self, program: Any, words: Any, cwd: Any, variables: Any) -> None:
        """Note the files that another program is given, and whether a Python in it is traced."""
        if any(_caller(depth).startswith(_COMPILERS) for depth in range(3, 10)):
            return
        try:
            words = [words] if isinstance(words, (str, bytes)) else words
            words = [os.fsdecode(word) for word in words]
            name = os.path.basename(os.fsdecode(program))
            if variables is not None and name not in _NOT_PYTHON:
                given = {os.fsdecode(key): value for key, value in variables.items()}
                if not (_leads_here(given.get("PYTHONPATH")) and TRACE_VARIABLE in given):
                    self._write(UNTRACED, f"the env that it gave to {name}")
            paths = [os.path.join(os.fsdecode(cwd or "."), word) for word in words]
        except (TypeError, ValueError, AttributeError):  # The call itself reports a bad argument.
            return
        if name.endswith("sh") or any("python" in word.lower() for word in words):
            self._write(STARTED, " ".join(words).replace("\0", "")[:_LONGEST_NOTE])
        for path in map(_absolute, paths):
            if _access(path, os.F_OK) and not _access(path + "/", os.F_OK):
                self.note(OPENED, path)

    def _on_variable(self, name: Any, value: Any = None) -> None:
        if os.fsdecode(name) == "PYTHONPATH" and not _leads_here(value):
            self._write(UNTRACED, "its change to os.environ")

    def _on_glob(self, pattern: Any, *_: Any) -> None:
        self.note(GLOBBED, pattern)

    def _on_path_glob(self, folder: Any, pattern: Any) -> None:
        self.note(GLOBBED, f"{folder}/{pattern}")

    def _is_outside_code(self, full: str) -> bool:
        """Return whether a file is a module or a package's file, neither copied nor installed."""
        is_listed, is_module = full.startswith(self._outside), full.endswith(_CODE_SUFFIXES)
        if not (is_listed or is_module) or full.startswith(self._root):
            return False
        if any(part in full for part in _INSTALLED):
            return False
        if not is_listed:
            return not _is_in_a_cache(full)
        top = max(filter(full.startswith, (*self._outside, self._live)), key=len)
        if is_module or top == self._live or "/__pycache__/" in full:
            return is_module
        return self._is_in_package(os.path.dirname(full), top)

    def _is_in_package(self, folder: str, top: str) -> bool:
        if folder not in self._packages:
            self._packages[folder] = _access(f"{folder}/__init__.py", os.F_OK) or (
                len(folder) > len(top) and self._is_in_package(os.path.dirname(folder), top)
            )
        return self._packages[folder]

    def list_unseen(self, path: Any) -> list[Any]:
        """List a folder without leaving an access time on it."""
        if not self.inside(path):
            return _listdir(path)
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOATIME)
        except PermissionError:  # A link leads to a folder of another user.
            return _listdir(path)
        try:
            return _listdir(descriptor)
        finally:
            os.close(descriptor)

    def _overwrites(self, path: Any) -> None:
        """Treat a file as the job's own from now on, whatever the snapshot had there."""
        full = self.inside(path)
        if full:
            self._seen.update([(PROBED, full), (OPENED, full)])
            try:
                unread = _stat(full).st_atime_ns == 0
            except OSError:
                return
            if unread:
                self.note(OVERWRITTEN, full)
        elif _absolute(path).endswith(".py"):
            self._write(OVERWRITTEN, _absolute(path))


class _Probe:
    """Stands in for a function of `os`, and notes the paths that it is asked about.

    It is an object because a Python function, unlike a built-in one, would bind as a method.
    """

    def __init__(self, name: str, tracer: Tracer) -> None:
        self.__name__ = name
        self.__wrapped__ = getattr(os, name)
        self._tracer = tracer
        for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if self.__wrapped__ in abilities:
                abilities.add(self)

    def __call__(self, path: Any = ".", *args: Any, **kwargs: Any) -> Any:
        if self.__name__ != "listdir":
            # Pillow looks for a picture before saving it, only to clean up if the saving fails.
            if _caller(2) != "PIL.Image":
                self._tracer.note(PROBED, path)
        elif _caller(1).startswith(_PACKAGE_FINDERS):
            return self._tracer.list_unseen(path)
        return self.__wrapped__(path, *args, **kwargs)

    def __reduce__(self) -> Any:
        return getattr, (_Os(), self.__name__)


def _absolute(path: Any) -> str:
    """Return a path in its absolute form, or "" for a descriptor or anything else that is none."""
    try:
        full = os.path.abspath(os.fsdecode(path))
    except (TypeError, ValueError, OSError):
        return ""
    return "" if "\0" in full else full


def _is_in_a_cache(full: str) -> bool:
    moved = tuple(_absolute(os.path.expandvars(folder)) + "/" for folder in _MOVED_CACHES)
    return full.startswith(moved) or any(part in full for part in _CACHES)


def _folders_in(variable: str) -> tuple[str, ...]:
    folders = os.environ.get(variable, "").split(os.pathsep)
    return tuple(f"{folder}/" for folder in folders if folder)


def _leads_here(python_path: Any) -> bool:
    """Return whether a value of PYTHONPATH has the folder of any Jobyard's `sitecustomize`."""
    return "/tasks_pkg/runtime/tracing" in os.fsdecode(python_path or "")


def _caller(depth: int) -> str:
    """Return the name of the module that is `depth` calls above the caller, or "" if none is."""
    # `inspect.currentframe` would be plainer, but `inspect` is slow to import.
    try:
        raise RuntimeError
    except RuntimeError as error:
        frame = error.__traceback__.tb_frame if error.__traceback__ else None
    for _ in range(depth + 1):
        frame = frame.f_back if frame else None
    return str(frame.f_globals.get("__name__")) if frame else ""


class _Os:
    """Pickles as the module `os`, so that a probe unpickles as the function of its name."""

    def __reduce__(self) -> Any:
        return __import__, ("os",)
