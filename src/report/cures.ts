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

function cured(reasons: string, cause: string, cure: string, advice?: string): Remedy {
  return { reasons: reasons.split('; '), cause, cure, advice };
}

function advised(reasons: string, cause: string, advice: string): Remedy {
  return { reasons: reasons.split('; '), cause, advice };
}

export const TRACING_ADVICE =
  "allow ptrace and seccomp filters, as Docker does by default; Yama's `kernel.yama.ptrace_scope` must be 0 or 1, " +
  'or 2 for a user with `CAP_SYS_PTRACE`, and 3 lasts until a reboot';

export const BYPASSES: Remedy[] = [
  advised(
    'does not compile',
    '`-E`, `-M`, `--version` and the like make no object',
    'if the build makes dependency files in calls of their own, use `-MD` in the compile instead',
  ),
  advised(
    'links',
    'a host link is not cached, though the compiles before it are',
    'a host link always runs; if the call also names sources, compile those first with `-c`',
  ),
  advised(
    'called by nvcc',
    'an nvcc that runs without Kiln reached it through a link named like the host compiler',
    'put `kiln` in front of that nvcc',
  ),
  cured(
    'disabled',
    '`KILN_DISABLE` or `disable` in a settings file is on',
    'unset `KILN_DISABLE`, and remove `disable` from kiln.toml and config.toml',
  ),
  cured(
    'unknown compiler',
    'the program is missing, or does not answer as nvcc, gcc or clang does',
    "name nvcc, hipcc, gcc or clang directly after `kiln`, or a wrapper with that compiler's name in its own",
  ),
  cured(
    'keeps intermediate files',
    '`--keep` or `-save-temps` asks for files between the steps',
    'drop the option, and any other that keeps these files',
  ),
  cured('verbose output', "`-v` prints what really runs; ptxas's report, `-Xptxas -v`, is cached", 'drop the option'),
  cured(
    'reports timings',
    '`--time` or `-ftime-trace` measures a real compile',
    'drop the option',
    '`kiln report` times each step',
  ),
  cured(
    'runs the program',
    "nvcc's `--run`",
    'drop the option and compile with `-c`; link and run the program in commands of their own',
  ),
  cured(
    'uses profile data',
    'profiles and coverage notes are cached, but not if nvcc also links or has `-frandom-seed` for its host compiler, or if gcc has that and a folder for the counts',
    'drop the option, and any other for profiles or coverage, from builds that do not need them',
  ),
  cured(
    'uses C++ modules',
    "gcc's modules and clang's `-fmodule-file` are cached, but not clang's other options for them, or any under nvcc",
    'drop the option, and any other for modules, if the source uses none',
    'CMake adds them unless `CMAKE_CXX_SCAN_FOR_MODULES` is `OFF`',
  ),
  cured(
    'uses a pipe or device',
    'standard input, `/dev/null` or a pipe stands for a file, in the command or in a source',
    'name regular files',
  ),
  cured(
    'the output is not a regular file',
    'a link, folder or device is in its place',
    'remove what is there, or name the file that the link points to',
  ),
  cured(
    'writes extra files',
    'a step of nvcc or HIP wrote a file that its plan does not name, or a compiler appended to one',
    'drop the option or variable that asks for the file',
  ),
  cured(
    'a wrapper does more than start the compiler',
    "it filters nvcc's messages or works on its output",
    'call the wrapper without `kiln`, and put `kiln` before nvcc inside it',
  ),
  advised(
    'the output records its command line',
    "an option writes a step's command into the output, where Kiln's own file names would show",
    'drop the option, such as `-frecord-command-line` or `-grecord-command-line`, and please report it',
  ),
  advised(
    'unfamiliar plan',
    "the compiler's plan needs a shell or has an unknown step",
    'please report the command and the version of the compiler',
  ),
  cured(
    'unfamiliar dependency options',
    "nvcc's `-MD` together with `-odir` or `-MMD`",
    'name the files with `-o` and `-MF` in place of `-odir`, and give only one of `-MD` and `-MMD`',
  ),
  cured('several dependency files', 'one call has several sources and `-MD`', 'compile one source in each call'),
  cured(
    'response files past 16 levels or 8 MiB; response files past 100,000 arguments',
    'they are too large, or name each other in a circle',
    'flatten or shorten the files',
  ),
  cured('too much output', 'a step printed more than 32 MiB', 'silence the messages that repeat'),
  advised(
    'tracing is not allowed here',
    '`ptrace` or seccomp filters are forbidden, or the server runs under a debugger',
    `${TRACING_ADVICE}; then run \`kiln server stop\``,
  ),
  advised('the tracer is missing', 'a part of the installation has been removed', 'install Kiln again'),
  cured('bad settings', 'a variable or a settings file has a wrong value', 'correct what the message names'),
  advised(
    'an error in Kiln; the request ended',
    'Kiln met something that it did not expect, such as a full disk',
    'see `bypass.log` in the store, and please report it',
  ),
  advised('a tool was killed', 'a signal ended a step', 'if memory ran out, lower `KILN_MEMORY` or `KILN_JOBS`'),
  advised('a request past 16 MiB', 'the arguments and variables are too large', 'shorten them'),
  advised(
    'a request that is malformed or not UTF-8; an unknown request',
    'an argument, variable or folder name is in another encoding',
    'rename or unset it',
  ),
];

export const NOT_STORED: Remedy[] = [
  cured(
    'uses the date or time',
    '`__DATE__`, `__TIME__` or `__TIMESTAMP__` is expanded, or a wrapper runs `date`',
    'remove `__DATE__`, `__TIME__` and `__TIMESTAMP__` from the source, and `date` from any wrapper',
    'gcc, and clang from version 16, take the first two from `SOURCE_DATE_EPOCH` if it is set',
  ),
  cured(
    "asks for this machine's GPUs",
    '`-arch=native`, `--offload-arch=native`, or hipcc without `--offload-arch`',
    'name the architectures in place of `native`, as in `-arch=sm_90` for nvcc or `--offload-arch=gfx90a` for HIP',
  ),
  cured(
    'an input changed during the compile',
    'a file was written while the compiler read it',
    'compile again once the file is written; if the build writes it, make the compile depend on that step',
  ),
  cured(
    'a file cannot be read',
    'an input, such as an execute-only compiler, has no read permission, so it has no digest',
    'give this user permission to read the file',
  ),
  cured(
    'reads a pipe or device',
    'the source or a wrapper reads a device, or a file by way of another process in `/proc`',
    'make the source and any wrapper read only regular files',
  ),
  advised(
    'cannot be preprocessed',
    'the preprocessor alone fails on the source',
    'run the command with `-E` to see why',
  ),
  cured(
    'connects to a socket; uses io_uring; is a 32-bit program; uses a path that cannot be read',
    'a tool does something that Kiln cannot follow',
    'take the other cache, the plug-in or the wrapper that does so out of the command',
  ),
  cured('uses a name that is not UTF-8', 'a path is in another encoding', 'rename the file'),
  advised('the compile failed', 'failures are never stored', 'correct the error'),
  cured(
    'the store did not take it',
    'the store is full or read-only, or a linked file is over 1 GiB',
    'for a result under 1 GiB, point `KILN_DIR` at a folder that you can write and that has room',
  ),
];

export const OF_EXEC: Remedy[] = [
  cured(
    'an input changed during the run; an input or a tool changed during the run',
    'the command, or something beside it, wrote to a file that it had read or that `--in` names',
    "leave the files that the command writes out with `--in '!GLOB'`, and change no other while it runs",
  ),
  cured(
    'an input cannot be read as a file',
    'it is unreadable, or a pipe or device',
    "correct its permissions, or leave it out with `--in '!GLOB'`",
  ),
  cured(
    'a tool is missing; a tool cannot be read',
    '`--tool` names no readable program',
    'correct the name or its permissions',
  ),
  cured(
    'an output is missing; the command did not write an output',
    'the command succeeded without writing it',
    'give `--out` only what the command writes',
  ),
  cured(
    'an output is a pipe, socket or device; an output vanished or has a name that is not UTF-8',
    'an output folder holds something that cannot be stored',
    'give `--out` the files that matter',
  ),
  cured(
    'another kind of file is in the place of an output',
    'a folder stands where a file was stored, or the reverse',
    'remove the old output',
  ),
  cured(
    'the command wrote more than 32 MiB of messages',
    'messages are stored with the result',
    'send them to a file, and name that in `--out`',
  ),
  advised(
    'the command cannot be watched',
    'it uses a debugger, a GPU, a daemon or another thing that [no trace can follow](exec.md#what-cannot-be-watched)',
    'move that part out of the command',
  ),
  advised(
    'the command removed a file outside its outputs',
    'a hit removes only outputs',
    'name the file, or its folder, in `--out`',
  ),
  advised(
    'another process changed an output',
    'a step that ran beside the command wrote to its outputs',
    'give `--out` only what the command writes',
  ),
  advised('the server is not available', 'it did not start', 'run `kiln server start` to see why'),
];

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
