"""Makes a Python look to Jobyard like one on the system that TEST_SYSTEM names.

Only Jobyard's own modules are deceived, because libraries would load that system's compiled code.
Paths keep Linux's form.
"""

import builtins
import errno
import os
import re
import sys
import types

SYSTEM = os.environ["TEST_SYSTEM"]

_ONLY_ON_LINUX = {
    "os": r"sched_[gs]etaffinity|O_NOATIME|O_PATH|posix_fa\w+|pidfd_\w+|memfd_\w+|\w+xattr|pipe2",
    "select": r"epoll|EPOLL\w+",
    "signal": r"pidfd_\w+|SIGRT\w+|sigtimedwait|sigwaitinfo",
    "socket": r"MSG_NOSIGNAL|SO_PEERCRED|TCP_KEEPIDLE|TCP_USER_TIMEOUT",
}
_NOT_ON_WINDOWS = {
    "os": r"gete?[ug]id|uname|fork|register_at_fork|sysconf|killpg|[gs]etsid|[gs]etpg\w+|environb"
    r"|f?chown|fchmod|f?statvfs|pread|pwrite|getloadavg|mkfifo|WNOHANG"
    r"|O_(DIRECTORY|NONBLOCK|NOFOLLOW|CLOEXEC)",
    "select": r"poll|POLL\w+",
    "signal": r"SIG(?!_|INT|TERM|ABRT|SEGV|FPE|ILL)\w+|alarm|setitimer|pthread_\w+",
    "socket": r"AF_UNIX|CMSG_\w+|SCM_\w+",
}
_MODULES_NOT_ON_WINDOWS = {"fcntl", "termios", "pwd", "grp", "resource", "pty", "tty"}

_import = builtins.__import__


class _Disguised:
    """Stands for a module, without the names that the system lacks and with others replaced."""

    def __init__(self, name, **replaced):
        tables = [_ONLY_ON_LINUX, _NOT_ON_WINDOWS] if SYSTEM == "win32" else [_ONLY_ON_LINUX]
        lacks = "|".join(table.get(name, "") for table in tables)
        vars(self).update(replaced, _module=_import(name), _lacks=re.compile(lacks))

    def __getattr__(self, name):
        if self._lacks.fullmatch(name):
            raise AttributeError(f"{self._module.__name__} has no {name} on {SYSTEM}")
        return getattr(self._module, name)

    def __setattr__(self, name, value):
        setattr(self._module, name, value)


def _load_libc(name, **_):
    if SYSTEM == "win32":
        raise TypeError("Windows has no library without a name")
    libc = _import("ctypes").PyDLL(name)
    return types.SimpleNamespace(exit=libc.exit, fflush=libc.fflush)


_STAND_INS = {name: _Disguised(name) for name in _ONLY_ON_LINUX} | {
    "sys": _Disguised("sys", platform=SYSTEM),
    "ctypes": _Disguised("ctypes", CDLL=_load_libc, PyDLL=_load_libc),
}
if SYSTEM == "win32":
    _STAND_INS["subprocess"] = _Disguised("subprocess", CREATE_NEW_PROCESS_GROUP=0)
    _STAND_INS["msvcrt"] = types.SimpleNamespace(LK_LOCK=1, LK_NBLCK=2, locking=lambda *_: None)


def _is_deceived(module):
    # The packages here are Linux's, and a description as another system's would need an index.
    return module.startswith("tasks_pkg") and not module.endswith("describe_python")


def _disguising_import(name, globals=None, locals=None, fromlist=(), level=0):
    if _is_deceived((globals or {}).get("__name__", "")):
        if SYSTEM == "win32" and name in _MODULES_NOT_ON_WINDOWS:
            raise ModuleNotFoundError(f"No module named {name!r}")
        if name in _STAND_INS:
            return _STAND_INS[name]
    return _import(name, globals, locals, fromlist, level)


def _hide_proc(event, args):
    is_look = event in ("open", "os.listdir", "os.scandir") and str(args[0]).startswith("/proc")
    if is_look and _is_deceived(sys._getframe(1).f_globals.get("__name__", "")):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), args[0])


builtins.__import__ = _disguising_import
sys.addaudithook(_hide_proc)
sys.path.remove(os.path.dirname(__file__))  # Otherwise the jobs would import this too.
