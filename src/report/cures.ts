// Every reason for which a call is not cached, or its result not stored: what it means, and what to do.
// A test keeps these rows in step with the source. After changing one, run scripts/cures-pages.mjs.

export interface Treatment {
  /** A change after which the result is stored and the next call hits. test/report/applied-cures.test.ts tests each. */
  cure?: string | undefined;
  /** Worth knowing or trying, but not guaranteed to give a hit. */
  advice?: string | undefined;
}

export interface Remedy extends Treatment {
  reasons: string[];
  cause: string;
}

/** Semicolons separate the reasons that share a row. */
function remedies(rows: Record<string, Omit<Remedy, 'reasons'>>): Remedy[] {
  return Object.entries(rows).map(([reasons, row]) => ({ reasons: reasons.split('; '), ...row }));
}

export const TRACING_ADVICE =
  "allow ptrace and seccomp filters, as Docker does by default; Yama's `kernel.yama.ptrace_scope` must be 0 or 1, " +
  'or 2 for a user with `CAP_SYS_PTRACE`, and 3 lasts until a reboot';

export const BYPASSES = remedies({
  'does not compile': {
    cause: '`-E`, `--version` and the like make no object',
    advice: 'if the build preprocesses only to make dependency files, use `-M`, or `-MD` in the compile',
  },
  links: {
    cause: 'a host link is not cached, though the compiles before it are',
    advice: 'a host link always runs; if the call also names sources, compile those first with `-c`',
  },
  'called by nvcc': {
    cause: 'an nvcc that runs without Kiln reached it through a link named like the host compiler',
    advice: 'put `kiln` in front of that nvcc',
  },
  disabled: {
    cause: '`KILN_DISABLE` or `disable` in a settings file is on',
    cure: 'unset `KILN_DISABLE`, and remove `disable` from kiln.toml and config.toml',
  },
  'unknown compiler': {
    cause: 'the program is missing, or does not answer as nvcc, gcc or clang does',
    cure: "name nvcc, hipcc, gcc or clang directly after `kiln`, or a wrapper with that compiler's name in its own",
  },
  'keeps intermediate files': {
    cause: '`--keep` or `-save-temps` asks for files between the steps',
    cure: 'drop the option, and any other that keeps these files',
  },
  'verbose output': {
    cause: "`-v` prints what really runs; ptxas's report, `-Xptxas -v`, is cached",
    cure: 'drop the option',
  },
  'reports timings': {
    cause: '`--time` or `-ftime-trace` measures a real compile',
    cure: 'drop the option',
    advice: '`kiln report` times each step',
  },
  'runs the program': {
    cause: "nvcc's `--run`",
    cure: 'drop the option and compile with `-c`; link and run the program in commands of their own',
  },
  'uses profile data': {
    cause:
      'profiles and coverage notes are cached, but not if nvcc also links or has `-frandom-seed` for its host compiler, or if gcc has that and a folder for the counts',
    cure: 'drop the option, and any other for profiles or coverage, from builds that do not need them',
  },
  'uses C++ modules': {
    cause:
      "gcc's modules and clang's `-fmodule-file` are cached, but not clang's other options for them, or any under nvcc",
    cure: 'drop the option, and any other for modules, if the source uses none',
    advice: 'CMake adds them unless `CMAKE_CXX_SCAN_FOR_MODULES` is `OFF`',
  },
  'uses a pipe or device': {
    cause: 'standard input, `/dev/null` or a pipe stands for a file, in the command or in a source',
    cure: 'name regular files',
  },
  'the output is not a regular file': {
    cause: 'a link, folder or device is in its place',
    cure: 'remove what is there, or name the file that the link points to',
  },
  'writes extra files': {
    cause:
      'a step of HIP, or of an nvcc call that links, wrote a file that its plan does not name, or a compiler appended to one',
    cure: 'drop the option or variable that asks for the file',
  },
  'the output records its command line': {
    cause: "an option writes a step's command into the output, where Kiln's own file names would show",
    advice: 'drop the option, such as `-frecord-command-line` or `-grecord-command-line`, and please report it',
  },
  'unfamiliar plan': {
    cause: "a step did not make or read what the compiler's plan says",
    advice: 'please report the command and the version of the compiler',
  },
  'response files past 16 levels or 8 MiB; response files past 100,000 arguments': {
    cause: 'they are too large, or name each other in a circle',
    cure: 'flatten or shorten the files',
  },
  'too much output': { cause: 'a step printed more than 32 MiB', cure: 'silence the messages that repeat' },
  'tracing is not allowed here': {
    cause: '`ptrace` or seccomp filters are forbidden, or the server runs under a debugger',
    advice: `${TRACING_ADVICE}; then run \`kiln server stop\``,
  },
  'the tracer is missing': { cause: 'a part of the installation has been removed', advice: 'install Kiln again' },
  'bad settings': { cause: 'a variable or a settings file has a wrong value', cure: 'correct what the message names' },
  'an error in Kiln; the request ended': {
    cause: 'Kiln met something that it did not expect, such as a full disk',
    advice: 'see `bypass.log` in the store, and please report it',
  },
  'a tool was killed': {
    cause: 'a signal ended a step',
    advice: 'if memory ran out, lower `KILN_MEMORY` or `KILN_JOBS`',
  },
  'a request past 16 MiB': { cause: 'the arguments and variables are too large', advice: 'shorten them' },
  'a request that is malformed or not UTF-8; an unknown request': {
    cause: 'an argument, variable or folder name is in another encoding',
    advice: 'rename or unset it',
  },
});

export const NOT_STORED = remedies({
  'uses the date or time': {
    cause:
      '`__TIME__` or `__TIMESTAMP__` is expanded, or `__DATE__` under a `TZ` other than UTC, or a wrapper runs `date`',
    cure: 'remove `__DATE__`, `__TIME__` and `__TIMESTAMP__` from the source, and `date` from any wrapper',
    advice: 'gcc, and clang from version 16, take the first two from `SOURCE_DATE_EPOCH` if it is set',
  },
  "asks for this machine's GPUs": {
    cause: '`-arch=native`, `--offload-arch=native`, or hipcc without `--offload-arch`',
    cure: 'name the architectures in place of `native`, as in `-arch=sm_90` for nvcc or `--offload-arch=gfx90a` for HIP',
  },
  'an input changed during the compile': {
    cause: 'a file was written while the compiler read it',
    cure: 'compile again once the file is written; if the build writes it, make the compile depend on that step',
  },
  'a file cannot be read': {
    cause: 'an input, such as an execute-only compiler, has no read permission, so it has no digest',
    cure: 'give this user permission to read the file',
  },
  'reads a pipe or device': {
    cause: 'the source or a wrapper reads a device, or a file by way of another process in `/proc`',
    cure: 'make the source and any wrapper read only regular files',
  },
  'cannot be preprocessed': {
    cause: 'the preprocessor alone fails on the source',
    advice: 'run the command with `-E` to see why',
  },
  'connects to a socket; uses io_uring; is a 32-bit program; uses a path that cannot be read': {
    cause: 'a tool does something that Kiln cannot follow',
    cure: 'take the other cache, the plug-in or the wrapper that does so out of the command',
  },
  'uses a name that is not UTF-8': { cause: 'a path is in another encoding', cure: 'rename the file' },
  'the compile failed': { cause: 'failures are never stored', advice: 'correct the error' },
  'the store did not take it': {
    cause: 'the store is full or read-only, or a linked file is over 1 GiB',
    cure: 'for a result under 1 GiB, point `KILN_DIR` at a folder that you can write and that has room',
  },
});

export const OF_EXEC = remedies({
  'an input changed during the run; an input or a tool changed during the run': {
    cause: 'the command, or something beside it, wrote to a file that it had read or that `--in` names',
    cure: "leave the files that the command writes out with `--in '!GLOB'`, and change no other while it runs",
  },
  'an input cannot be read as a file': {
    cause: 'it is unreadable, or a pipe or device',
    cure: "correct its permissions, or leave it out with `--in '!GLOB'`",
  },
  'a tool is missing; a tool cannot be read': {
    cause: '`--tool` names no readable program',
    cure: 'correct the name or its permissions',
  },
  'an output is missing; the command did not write an output': {
    cause: 'the command succeeded without writing it',
    cure: 'give `--out` only what the command writes',
  },
  'an output is a pipe, socket or device; an output vanished or has a name that is not UTF-8': {
    cause: 'an output folder holds something that cannot be stored',
    cure: 'give `--out` the files that matter',
  },
  'another kind of file is in the place of an output': {
    cause: 'a folder stands where a file was stored, or the reverse',
    cure: 'remove the old output',
  },
  'the command wrote more than 32 MiB of messages': {
    cause: 'messages are stored with the result',
    cure: 'send them to a file, and name that in `--out`',
  },
  'the command cannot be watched': {
    cause:
      'it uses a debugger, a GPU, a daemon or another thing that [no trace can follow](exec.md#what-cannot-be-watched)',
    advice: 'move that part out of the command',
  },
  'the command removed a file outside its outputs': {
    cause: 'a hit removes only outputs',
    advice: 'name the file, or its folder, in `--out`',
  },
  'another process changed an output': {
    cause: 'a step that ran beside the command wrote to its outputs',
    advice: 'give `--out` only what the command writes',
  },
  'the server is not available': { cause: 'it did not start', advice: 'run `kiln server start` to see why' },
});

/** For a miss, by the kind of its cause. checkout-cures.ts finds cures for `path` and `unit` in the command. */
export const OF_MISSES: Record<string, Treatment> = {
  evicted: { cure: 'if you did not clear the store, raise `KILN_MAX_SIZE` or `KILN_MAX_AGE`' },
  display: { cure: 'correct the warnings, or build with the same locale and terminal' },
  processor: { advice: 'machines share results only for a processor that is named in place of `native`' },
  path: { advice: 'build at the same path each time' },
  unit: { advice: 'build at the same path and with the same output name each time' },
};

const REMEDIES = new Map(
  [...BYPASSES, ...NOT_STORED, ...OF_EXEC].flatMap((one) => one.reasons.map((reason) => [reason, one])),
);

/** A reason may be followed by a colon and a detail. */
export function remedyFor(reason: string): Remedy | undefined {
  return REMEDIES.get(reason) ?? REMEDIES.get(reason.split(':')[0] ?? '');
}
