"""Describes the running program's own code, for src/exec/python-program.ts."""

from __future__ import annotations

import os
import sys
import threading
import time
from types import CodeType, FrameType
from typing import Any


def _text_of(value: object) -> str:
    """Spells code the same way in every run, so that variables' names stay whole words."""
    if isinstance(value, CodeType):
        return _text_of((value.co_code.hex(), value.co_names, value.co_varnames, value.co_consts))
    if isinstance(value, frozenset):
        return repr(sorted(map(_text_of, value)))
    if isinstance(value, tuple):
        return f"({', '.join(map(_text_of, value))})"
    return repr(value)


def _started_at() -> float:
    """In milliseconds, and at most one clock tick late."""
    with open("/proc/self/stat", "rb") as stat:
        ticks = int(stat.read().rpartition(b") ")[2].split()[19]) + 1
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return (time.time() - age) * 1000


def _files(names: list[object]) -> list[str]:
    return sorted({os.path.abspath(name) for name in names if isinstance(name, str) and os.path.isfile(name)})


def _attribute(module: object, name: str) -> Any:
    # An ordinary look-up would load a lazy module.
    try:
        return object.__getattribute__(module, "__dict__").get(name)
    except AttributeError:
        return None


def _origin(module: object) -> object:
    """A module in a zip file counts by that file."""
    return getattr(_attribute(module, "__loader__"), "archive", None) or _attribute(module, "__file__")


def describe_program() -> dict[str, Any]:
    codes = []
    frame: FrameType | None = sys._getframe()
    while frame:
        codes.append(frame.f_code)
        frame = frame.f_back
    main = sys.modules.get("__main__")
    # The functions of a program given with -c are constants of its first frame, which another thread does not have.
    first = sys._current_frames().get(threading.main_thread().ident or 0)
    while first and first.f_back:
        first = first.f_back
    without_file = [
        code
        for code in codes + ([first.f_code] if first else [])
        if not code.co_filename.startswith("<frozen") and not os.path.isfile(code.co_filename)
    ]
    is_interactive = hasattr(sys, "ps1") or hasattr(main, "get_ipython")
    modules = list(sys.modules.values())
    compiled = [_files([_origin(module)]) + _files([_attribute(module, "__cached__")]) for module in modules]
    return {
        "pid": os.getpid(),
        "startedAt": _started_at(),
        "interpreter": os.path.realpath("/proc/self/exe"),
        "callers": _files([_origin(main), *(code.co_filename for code in codes)]),
        "inline": None if is_interactive else _text_of(tuple(without_file)),
        "modules": _files([_origin(module) for module in modules]),
        "compiled": [pair for pair in compiled if len(pair) == 2],
        "cwd": os.getcwd(),
        "searchPath": [os.path.abspath(folder) for folder in sys.path],
    }
