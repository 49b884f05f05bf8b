"""Caches work that a Python program does in its own process."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ._command import Error, InputError, StrPath, call, words
from ._program import describe_program
from ._watch import Window


class Step:
    """A piece of work, named by what it writes. Kiln watches what it reads. The options are those of `kiln exec`.

    Call `restore`. If it returns None, do the work, and call `store` once it has succeeded.
    """

    def __init__(
        self,
        *,
        outputs: StrPath | Iterable[StrPath],
        inputs: StrPath | Iterable[StrPath] = (),
        tools: StrPath | Iterable[StrPath] = (),
        variables: str | Iterable[str] = (),
        keys: str | Iterable[str] = (),
        cwd: StrPath | None = None,
    ) -> None:
        lists = {"inputs": inputs, "outputs": outputs, "tools": tools, "variables": variables, "keys": keys}
        self._cwd = os.path.abspath(os.curdir if cwd is None else cwd)
        self._options = {name: words(given) for name, given in lists.items()}
        self._restored: dict[str, Any] | None = None
        self._program: dict[str, Any] = {}
        self._env: dict[str, str] = {}
        self._window: Window | None = None

    def restore(self) -> list[Path] | None:
        """Puts the stored outputs in place and returns their files. None means that the work must run."""
        self._program, self._env, self._window = describe_program(), dict(os.environ), None
        self._restored = self._ask()
        if "watch" in self._restored:
            self._window = Window(*self._restored["watch"])
        files = self._restored.get("files")
        return None if files is None else [Path(file) for file in files]

    def store(self) -> bool:
        """Stores the outputs, unless an input has changed since `restore`. Returns whether it did."""
        if self._restored is None:
            raise InputError("store() was called before restore(), which notes the inputs; call that before the work")
        ticket = self._restored.pop("ticket", None)
        window, self._window = self._window, None
        try:
            reply = {} if ticket is None else self._ask(ticket=ticket, watched=window and window.describe())
        except InputError as error:
            reply = {"notStored": str(error)}
        finally:
            if window:
                window.close()
        if "difference" in reply:
            raise Error(reply["difference"])
        if "notStored" in reply:
            print(f"kiln: the result was not stored: {reply['notStored']}", file=sys.stderr)
        return bool(reply.get("stored"))

    def _ask(self, **more: object) -> dict[str, Any]:
        try:
            request = {"options": self._options, "program": self._program, **more}
            return call(["_python-step"], self._cwd, request, self._env)
        except InputError:
            raise
        except Error as error:
            # Trouble with the cache never fails the work.
            return {"notStored": str(error)}
