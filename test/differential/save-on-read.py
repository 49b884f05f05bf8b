"""Usage: save-on-read.py FILE TEXT READS COMMAND...

Runs COMMAND, and saves TEXT to FILE as soon as FILE has been read and closed READS times.
Ends when COMMAND does, with its status, whether or not FILE was ever opened.
"""
import ctypes
import os
import subprocess
import sys
import threading

IN_CLOSE_NOWRITE = 0x10
# An event on a watched file carries no name, so this reads exactly one.
EVENT_BYTES = 16

file, text, reads, *command = sys.argv[1:]
libc = ctypes.CDLL(None, use_errno=True)
events = libc.inotify_init1(os.O_CLOEXEC)
if events < 0 or libc.inotify_add_watch(events, os.fsencode(file), IN_CLOSE_NOWRITE) < 0:
    sys.exit(f"cannot watch {file}: {os.strerror(ctypes.get_errno())}")


def save():
    for _ in range(int(reads)):
        os.read(events, EVENT_BYTES)
    # Never truncated to nothing, so that every reader sees a header that compiles.
    with open(file, "r+") as out:
        out.write(text.ljust(os.path.getsize(file)))


threading.Thread(target=save, daemon=True).start()
sys.exit(subprocess.call(command))
