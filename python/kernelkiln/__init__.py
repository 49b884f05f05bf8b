"""Kernel Kiln from Python: cache a generator's work, build from a manifest, and examine binaries."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from ._command import Error, InputError, StrPath, call, flags, words
from ._step import Step

__all__ = ["Error", "InputError", "Step", "build", "check", "inspect"]


def build(
    manifest: Mapping[str, Any] | StrPath | None = None,
    *,
    targets: str | Iterable[str] = (),
    vars: Mapping[str, object] | None = None,
    cwd: StrPath | None = None,
    build_dir: StrPath | None = None,
    jobs: int | None = None,
    keep_going: bool = False,
    dry_run: bool = False,
    cache: bool = True,
    timeout: float | None = None,
) -> dict[str, Any]:
    """Returns what `kiln build --json` prints. After a failed step its "ok" is False.

    `manifest` is the manifest itself or its file; by default, the nearest kiln.toml. `timeout` is in seconds.
    """
    given = dict(manifest) if isinstance(manifest, Mapping) else None
    settings = [
        f"{name}={';'.join(words(value)) if isinstance(value, (Iterable, os.PathLike)) else value}"
        for name, value in (vars or {}).items()
    ]
    options = flags(
        file=manifest if given is None else "-",
        set=settings,
        build_dir=build_dir,
        jobs=jobs,
        keep_going=keep_going,
        dry_run=dry_run,
        no_cache=not cache,
        timeout=timeout,
    )
    return call(["build", "--json", *options, "--", *words(targets)], cwd, given)


def inspect(
    files: StrPath | Iterable[StrPath],
    *,
    kernels: bool = False,
    extract: StrPath | None = None,
    cwd: StrPath | None = None,
) -> dict[str, Any]:
    """Returns what `kiln inspect --json` prints."""
    return call(["inspect", "--json", *flags(kernels=kernels, extract=extract), "--", *words(files)], cwd)


def check(
    files: StrPath | Iterable[StrPath],
    *,
    arch: str | Iterable[str] = (),
    runs_on: str | Iterable[str] = (),
    forbid_lib: str | Iterable[str] = (),
    forbid_symbol: str | Iterable[str] = (),
    runpath: str | None = None,
    self_contained: bool = False,
    allow_lib: str | Iterable[str] = (),
    max_size: int | str | None = None,
    max_registers: int | None = None,
    max_spills: int | None = None,
    no_exec_stack: bool = False,
    cwd: StrPath | None = None,
) -> dict[str, Any]:
    """Returns what `kiln check --json` prints. If a rule is broken, its "ok" is False."""
    rules = dict(locals())
    del rules["files"], rules["cwd"]
    return call(["check", "--json", *flags(**rules), "--", *words(files)], cwd)
