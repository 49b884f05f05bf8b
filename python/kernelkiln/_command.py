"""Calls the `kiln` command that was installed with this module."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

StrPath = Union[str, "os.PathLike[str]"]


class Error(Exception):
    """Kiln could not do what was asked."""


class InputError(Error):
    """Bad usage or input. The message names the place and the cure."""


def _program() -> str:
    folders = Path(__file__).resolve().parents
    # Beside python/ in the npm package and the tarball, and above site-packages/ from a wheel.
    places = [folder / "dist/kiln" for folder in list(folders)[2:3]]
    places += [folder / "libexec/kernelkiln/dist/kiln" for folder in list(folders)[1:5]]
    return next((str(place) for place in places if place.is_file()), "kiln")


def words(given: StrPath | Iterable[StrPath]) -> list[str]:
    """Takes one text or path as a list of one."""
    items = [given] if isinstance(given, (str, os.PathLike)) else given
    return [os.fspath(item) if isinstance(item, os.PathLike) else str(item) for item in items]


def flags(**options: object) -> list[str]:
    """Spells keyword arguments as flags. A list repeats its flag; None and False leave it out."""
    spelled = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            spelled.append(flag)
        elif value is not None and value is not False:
            values = words(value) if isinstance(value, (Iterable, os.PathLike)) else [str(value)]
            spelled += [f"{flag}={one}" for one in values]
    return spelled


def call(
    args: Sequence[str], cwd: StrPath | None = None, request: object = None, env: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Returns the JSON that the command prints. Any `request` is its standard input."""
    if cwd is not None and not os.path.isdir(cwd):
        raise InputError(f"{os.fspath(cwd)} is not a folder; name one as cwd")
    text = "" if request is None else json.dumps(request, default=os.fspath)
    try:
        ended = subprocess.run(
            [_program(), *args],
            cwd=cwd,
            env=env,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise Error(f"kiln cannot be run ({error}); install it again") from error
    message = ended.stderr.strip().removeprefix("kiln: ")
    if ended.returncode == 2:
        raise InputError(message)
    try:
        reply: dict[str, Any] = json.loads(ended.stdout)
    except ValueError:
        raise Error(message or f"kiln ended with status {ended.returncode}") from None
    return reply
