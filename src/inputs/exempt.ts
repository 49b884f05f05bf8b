// The only accesses that are not inputs: those to the kernel's own file systems, and the files that the
// loader and the C library read by themselves. They differ from machine to machine and reach no output.
// Nothing is exempt for its name alone: each pattern starts at the root.
import { ABSENT, FOLDER } from './file-cache.ts';
import type { Access } from './trace.ts';

const LIB = String.raw`/(usr/)?lib(64|/[\w-]+-linux-gnu)?`;
const OF_THE_C_LIBRARY = new RegExp(
  `^(${[
    // The libraries that the loader finds through these are inputs.
    String.raw`/etc/ld\.so\.(cache|preload|nohwcap)`,
    String.raw`/etc/(localtime|passwd|group|nsswitch\.conf)`,
    String.raw`(/etc|/usr/share/locale)/locale\.alias`,
    `${LIB}/locale/(locale-archive|[^/]+/LC_[A-Z]+(/SYS_LC_MESSAGES)?)`,
    String.raw`/usr/share/locale(-langpack)?/[^/]+/LC_MESSAGES/[^/]+\.mo`,
    String.raw`${LIB}/gconv/gconv-modules(\.cache|\.d(/[^/]+\.conf)?)?`,
  ].join('|')})$`,
);

/** These lead out of /proc, to ordinary files. */
const THROUGH_PROC = /^\/proc\/[^/]+\/(task\/\d+\/)?(cwd|root|fd\/\d+)\/./;

export function isExempt({ kind, path, state }: Access): boolean {
  if (/^\/(proc|sys)(\/|$)/.test(path)) return !THROUGH_PROC.test(path);
  // Other file systems, such as /dev/shm, are mounted below /dev.
  if (/^\/dev(\/[^/]+|\/(pts|fd)\/\d+)?$/.test(path))
    return 'wld'.includes(kind) || [ABSENT, FOLDER, '?'].includes(state);
  return kind !== 'w' && OF_THE_C_LIBRARY.test(path);
}

/** The path without a start that leads through the process's own folder in /proc, as Bazel's paths do. */
export function withoutProcSelf(path: string): string {
  return path.replace(/^\/proc\/self\/(cwd\/+(?=.)|root(?=\/))/, '');
}
