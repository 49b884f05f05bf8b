// Every reason for which a call is not cached, or its result not stored: what it means, and what to do.
// A test keeps these rows in step with the source. After changing one, run scripts/cures-pages.mjs.

export interface Remedy {
  reasons: string[];
  cause: string;
  cure: string;
}

const row = (reasons: string, cause: string, cure: string): Remedy => ({ reasons: reasons.split('; '), cause, cure });

export const BYPASSES: Remedy[] = [
  row(
    'does not compile',
    '`-E`, `-M`, `--version` and the like make no object',
    'none is needed; if the build makes dependency files in calls of their own, use `-MD` in the compile',
  ),
  row(
    'links',
    'a host link is not cached, though the compiles before it are',
    'none is needed for a link alone; compile sources in calls of their own, with `-c`',
  ),
  row(
    'disabled',
    '`KILN_DISABLE` or `disable` in a settings file is on',
    'unset `KILN_DISABLE`, and remove `disable` from kiln.toml and config.toml',
  ),
  row(
    'unknown compiler',
    'the program is missing, or does not answer as nvcc, gcc or clang does',
    "check `PATH`; give a wrapper a name with the compiler's in it",
  ),
  row(
    'keeps intermediate files',
    '`--keep` or `-save-temps` asks for files between the steps',
    'drop the option, or keep it for the files that you study',
  ),
  row(
    'verbose output',
    '`-v` or `-H` prints what really runs',
    "drop the option; ptxas's report, `-Xptxas -v`, is cached",
  ),
  row(
    'reports timings',
    '`--time` or `-ftime-trace` measures a real compile',
    'drop the option; `kiln report` times each step',
  ),
  row('runs the program', "nvcc's `--run`", 'run the program in a command of its own'),
  row(
    'uses profile data',
    'profiles and coverage notes are files beside the output',
    'keep these options for the builds that need them',
  ),
  row(
    'uses C++ modules',
    'modules are read and written beside the output',
    'turn modules off; in CMake, set `CMAKE_CXX_SCAN_FOR_MODULES=OFF`',
  ),
  row(
    'uses a pipe or device; reads a pipe or device',
    'standard input, `/dev/null` or a pipe stands for a file',
    'name regular files',
  ),
  row(
    'the output is not a regular file',
    'a link, folder or device is in its place',
    'remove what is there, or name the file that the link points to',
  ),
  row(
    'writes extra files',
    'a step wrote a file that the command line does not name',
    'drop the option or variable that asks for the file',
  ),
  row(
    'a wrapper does more than start the compiler',
    "it filters nvcc's messages or works on its output",
    'end the wrapper with `exec`, or call `kiln nvcc` inside it',
  ),
  row(
    'unfamiliar plan',
    "the compiler's plan needs a shell or has an unknown step",
    'please report the command and the version of the compiler',
  ),
  row('unfamiliar dependency options', '`-odir` together with `-MD`', 'name the files with `-o` and `-MF`'),
  row('several dependency files', 'one call has several sources and `-MD`', 'compile one source in each call'),
  row(
    'response files past 16 levels or 8 MiB',
    'they are too large, or name each other in a circle',
    'flatten or shorten the files',
  ),
  row('too much output', 'a step printed more than 32 MiB', 'silence the warnings that repeat'),
  row(
    'tracing is not allowed here',
    '`ptrace` or seccomp filters are forbidden, or the server runs under a debugger',
    'allow `ptrace` and seccomp filters (in Docker, `--cap-add SYS_PTRACE`), then run `kiln server stop`',
  ),
  row('no C compiler to build the tracer', 'Kiln compiles its tracer on first use', 'install `gcc` or `clang`'),
  row('bad settings', 'a variable or a settings file has a wrong value', 'correct what the message names'),
  row(
    'an error in Kiln; the request ended',
    'Kiln met something that it did not expect, such as a full disk',
    'see `bypass.log` in the store, and please report it',
  ),
  row('response files past 100,000 arguments', 'they hold too many arguments', 'shorten the files'),
  row('a tool was killed', 'a signal ended a step, often for lack of memory', 'lower `KILN_MEMORY` or `KILN_JOBS`'),
  row('a request past 16 MiB', 'the arguments and variables are too large', 'shorten them'),
  row(
    'a request that is malformed or not UTF-8; an unknown request',
    'an argument, variable or folder name is in another encoding, or the client is of another version',
    'rename or unset it, or run `kiln server stop`',
  ),
];

export const NOT_STORED: Remedy[] = [
  row(
    'uses the date or time',
    '`__DATE__`, `__TIME__` or `__TIMESTAMP__` is expanded, or a wrapper runs `date`',
    'drop `__DATE__`, `__TIME__` and `__TIMESTAMP__`; `SOURCE_DATE_EPOCH` fixes the first two',
  ),
  row(
    "asks for this machine's GPUs",
    '`-arch=native`, or hipcc without `--offload-arch`',
    'name the architectures, as in `-arch=sm_90` or `--offload-arch=gfx942`',
  ),
  row(
    'an input changed during the compile',
    'a file was written while the compiler read it',
    'compile again; if it recurs, make the compile depend on the step that writes the file',
  ),
  row('cannot be preprocessed', 'the preprocessor alone fails on the source', 'make the command work with `-E`'),
  row(
    'connects to a socket; uses io_uring; is a 32-bit program; uses a path that cannot be read',
    'a tool does something that Kiln cannot follow',
    'take the other cache, the plug-in or the wrapper out of the chain',
  ),
  row('uses a name that is not UTF-8', 'a path is in another encoding', 'rename the file'),
  row('the compile failed', 'failures are never stored', 'correct the error'),
  row(
    'the store did not take it',
    'the store is full or read-only, or a linked file is over 1 GiB',
    'free some space, or point `KILN_DIR` at a folder that you can write',
  ),
];

export const OF_EXEC: Remedy[] = [
  row(
    'an input changed during the run; an input or a tool changed during the run',
    'the command, or something beside it, wrote to an input',
    "leave such files out with `--in '!GLOB'`",
  ),
  row(
    'an input cannot be read as a file',
    'it is unreadable, or a pipe or device',
    "correct its permissions, or leave it out with `--in '!GLOB'`",
  ),
  row(
    'a tool is missing; a tool cannot be read',
    '`--tool` names no readable program',
    'correct the name or its permissions',
  ),
  row(
    'an output is missing; the command did not write an output',
    'the command succeeded without writing it',
    'give `--out` only what the command writes',
  ),
  row(
    'an output is a pipe, socket or device; an output vanished or has a name that is not UTF-8',
    'an output folder holds something that cannot be stored',
    'give `--out` the files that matter',
  ),
  row(
    'another kind of file is in the place of an output',
    'a folder stands where a file was stored, or the reverse',
    'remove the old output',
  ),
  row(
    'the command wrote more than 32 MiB of messages',
    'messages are stored with the result',
    'send them to a file, and name that in `--out`',
  ),
  row('the server is not available', 'it did not start', 'run `kiln server start` to see why'),
];

const REMEDIES = new Map(
  [...BYPASSES, ...NOT_STORED, ...OF_EXEC].flatMap((one) => one.reasons.map((reason) => [reason, one])),
);

/** A reason may be followed by a colon and a detail. */
export function remedyFor(reason: string): Remedy | undefined {
  return REMEDIES.get(reason) ?? REMEDIES.get(reason.split(':')[0] ?? '');
}
