"""Has this process traced by native/watch.c while any step's work runs."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import weakref

_PR_SET_PTRACER = 0x59616D61

_lock = threading.RLock()
_windows: weakref.WeakSet[Window] = weakref.WeakSet()
_users = 0
_tracer: subprocess.Popen[bytes] | None = None


def _present_tracer() -> int | None:
    """Kiln's tracer of this process: its own, or that of a `kiln exec` around it."""
    with open("/proc/thread-self/status", "rb") as status:
        pid = next(int(line.split()[1]) for line in status if line.startswith(b"TracerPid:"))
    with contextlib.suppress(OSError), open(f"/proc/{pid}/comm", "rb") as name:
        return pid if name.read() == b"kiln-watch\n" else None
    return None


def _start_tracer(program: str, dist: str) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    with tempfile.NamedTemporaryFile(prefix="kiln-step-") as report:
        command = [program, report.name, dist, "attach", str(os.getpid())]
        tracer = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        # Yama lets only an ancestor trace a process, unless the process names another.
        with contextlib.suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(tracer.pid), 0, 0, 0)
        assert tracer.stdin and tracer.stdout
        with tracer.stdin, tracer.stdout:
            tracer.stdin.close()
            tracer.stdout.read()
    return tracer


def _release(owner: int) -> None:
    global _tracer, _users
    with _lock:
        _users -= 1
        if _users == 0 and _tracer and owner == os.getpid():
            _tracer.send_signal(signal.SIGKILL)
            _tracer.wait()
            _tracer = None


class Window:
    """The stretch of the tracer's report that holds one step's work."""

    def __init__(self, program: str, dist: str) -> None:
        global _tracer, _users
        self._tracer: int | None = None
        with _lock:
            _users += 1
            self._release = weakref.finalize(self, _release, os.getpid())
            self._is_shared = bool(_windows)
            for other in _windows:
                other._is_shared = True
            _windows.add(self)
            # Work that cannot be traced is not stored.
            with contextlib.suppress(OSError):
                if _present_tracer() is None:
                    _tracer = _start_tracer(program, dist)
                tracer = _present_tracer()
                self._start = os.stat(f"/proc/{tracer}/fd/3").st_size
                self._tracer = tracer

    def describe(self) -> dict[str, object] | None:
        if self._tracer is None:
            return None
        with contextlib.suppress(OSError):
            end = os.stat(f"/proc/{self._tracer}/fd/3").st_size
            return {"tracer": self._tracer, "start": self._start, "end": end, "isShared": self._is_shared}
        return None

    def close(self) -> None:
        with _lock:
            _windows.discard(self)
            self._release()
