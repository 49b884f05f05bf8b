// For each cure in src/report/cures.ts: a call that provokes its reason, and the call once the cure is applied.
import fs from 'node:fs';
import { TINY_HIP } from '../support/compilers.mjs';

export const FILES = {
  'k.c': '#include "k.h"\nint k = K;\n',
  'k.h': '#define K 1\n',
  'k.cu': '__global__ void k() {}\nint main() {}\n',
};

const GCC = 'gcc -c k.c -o k.o';
const WRAPPED = './my-gcc -c k.c -o k.o';
const NVCC = 'nvcc -ptx k.cu';
const HIPCC = 'hipcc -nogpuinc -nogpulib -c k.hip';
const COPY = '-- cp k.c out';
/** Root reads any file until it gives up these capabilities. */
const UNPRIVILEGED = process.getuid() === 0 ? 'setpriv --bounding-set=-dac_override,-dac_read_search kiln' : 'kiln';
const FLOOD = "head -c 34000000 /dev/zero | tr '\\0' x";

const wrapper = (first) => ({ 'my-gcc': `#!/bin/sh\n${first}\nexec gcc "$@"\n` });
/** The first piece of the cure in backticks that matches. */
const quoted = (cure, pattern) => cure.split('`').find((part, at) => at % 2 === 1 && pattern.test(part));
/** `kiln why` names the option in brackets after the reason. */
const dropsOption = ({ text, command }) => ({ command: command.replace(` ${/\((.*)\)$/m.exec(text)[1]}`, '') });
const uses = (command) => () => ({ command });
const writes =
  (files) =>
  ({ p }) =>
    p.write(files);
const removes =
  (file) =>
  ({ p }) =>
    fs.rmSync(p.path(file), { recursive: true });
const leavesOut =
  (file) =>
  ({ cure, command }) => ({
    command: command.replace(' -- ', ` ${quoted(cure, /^--in/).replace("'!GLOB'", `!${file}`)} -- `),
  });
const withOption = (reason, option, rest = GCC) => ({ reason, command: `${rest} ${option}`, apply: dropsOption });

/**
 * `reason` is a reason or the kind of a cause. `before` prepares the project, and may return a function that is called
 * when the provoking call has ended. `apply` gets what `kiln why` printed, and may return a new `command` or `env`.
 */
export const CASES = [
  {
    reason: 'disabled',
    files: { '../config/kiln/config.toml': 'disable = true\n' },
    command: GCC,
    apply: writes({ '../config/kiln/config.toml': '' }),
  },
  {
    reason: 'unknown compiler',
    files: { compile: wrapper('')['my-gcc'], ...wrapper('') },
    command: './compile -c k.c',
    apply: uses(WRAPPED),
  },
  withOption('keeps intermediate files', '-save-temps'),
  { reason: 'keeps intermediate files', command: `${NVCC} --keep`, apply: dropsOption },
  withOption('verbose output', '-v'),
  withOption('reports timings', '-ftime-report'),
  withOption('uses profile data', '-fprofile-generate=counts', `${GCC} -frandom-seed=1`),
  withOption('uses C++ modules', '-fmodules', 'clang-19 -c k.c'),
  {
    reason: 'runs the program',
    command: 'nvcc main.c --run',
    files: { 'main.c': 'int main(void) { return 0; }\n' },
    apply: (said) => ({ command: `${dropsOption(said).command} ${quoted(said.cure, /^-/)}` }),
  },
  { reason: 'uses a pipe or device', command: 'gcc -c k.c -o /dev/null', apply: uses(GCC) },
  {
    reason: 'the output is not a regular file',
    command: NVCC,
    before: (p) => fs.symlinkSync('elsewhere', p.path('k.ptx')),
    apply: removes('k.ptx'),
  },
  {
    reason: 'writes extra files',
    command: GCC,
    env: { DEPENDENCIES_OUTPUT: 'k.d' },
    apply: ({ text }) => ({ env: { [/\((\w+)\)$/m.exec(text)[1]]: undefined } }),
  },
  {
    reason: 'response files past 16 levels or 8 MiB',
    files: Object.fromEntries(Array.from({ length: 20 }, (_, at) => [`r${at}`, at < 19 ? `@r${at + 1}` : '-O1'])),
    command: `${GCC} @r0`,
    apply: writes({ r0: '-O1' }),
  },
  { reason: 'too much output', files: wrapper(FLOOD), command: WRAPPED, apply: writes(wrapper('')) },
  {
    reason: 'bad settings',
    command: GCC,
    env: { KILN_JOBS: 'many' },
    apply: ({ text }) => ({ env: { [/KILN_\w+/.exec(text)[0]]: '2' } }),
  },
  {
    reason: 'uses the date or time',
    files: { 'k.c': 'const char *when = __DATE__ __TIME__;\n', ...wrapper('date >/dev/null') },
    command: WRAPPED,
    env: { SOURCE_DATE_EPOCH: undefined },
    apply: writes({ 'k.c': 'const char *when = "";\n', ...wrapper('') }),
  },
  {
    reason: "asks for this machine's GPUs",
    command: 'nvcc -cubin k.cu -arch=native',
    apply: ({ cure }) => ({ command: `nvcc -cubin k.cu ${quoted(cure, /^-arch/)}` }),
  },
  {
    reason: "asks for this machine's GPUs",
    files: { 'k.hip': `${TINY_HIP.replace('#pragma once', '')}__global__ void k() {}\n` },
    command: HIPCC,
    apply: ({ cure }) => ({ command: `${HIPCC} ${quoted(cure, /^--offload-arch/)}` }),
  },
  {
    reason: 'an input changed during the compile',
    // The compiler starts once the header has grown.
    files: wrapper('size=$(wc -c <k.h); while [ -e writing ] && [ "$(wc -c <k.h)" = "$size" ]; do :; done'),
    command: WRAPPED,
    before(p) {
      p.write({ writing: '' });
      const writer = setInterval(() => fs.appendFileSync(p.path('k.h'), '\n'), 5);
      return () => clearInterval(writer);
    },
    apply: removes('writing'),
  },
  {
    reason: 'a file cannot be read',
    files: wrapper('./tool'),
    launcher: UNPRIVILEGED,
    command: WRAPPED,
    before(p) {
      fs.copyFileSync('/bin/true', p.path('tool'));
      fs.chmodSync(p.path('tool'), 0o111);
    },
    apply: ({ p }) => fs.chmodSync(p.path('tool'), 0o755),
  },
  {
    reason: 'reads a pipe or device',
    files: wrapper('head -c 1 /proc/$$/cwd/k.h >/dev/null'),
    command: WRAPPED,
    apply: writes(wrapper('head -c 1 k.h >/dev/null')),
  },
  {
    reason: 'connects to a socket',
    files: wrapper(`perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => "absent.sock")'`),
    command: WRAPPED,
    apply: uses(GCC),
  },
  {
    reason: 'uses a name that is not UTF-8',
    files: { 'k.c': Buffer.from('#include "\xe9.h"\n', 'latin1') },
    command: GCC,
    before: (p) => fs.writeFileSync(Buffer.from(p.path('\xe9.h'), 'latin1'), 'int k;\n'),
    apply({ p }) {
      fs.renameSync(Buffer.from(p.path('\xe9.h'), 'latin1'), p.path('e.h'));
      p.write({ 'k.c': '#include "e.h"\n' });
    },
  },
  {
    reason: 'the store did not take it',
    command: GCC,
    before(p) {
      p.forgetToolDigests();
      p.write({ '../store/v1/entries': 'a file in the place of a folder' });
    },
    async apply({ p, cure }) {
      await p.kiln('server stop');
      p.env[quoted(cure, /^KILN_/)] = `${p.base}/other-store`;
    },
  },
  {
    reason: 'an input changed during the run',
    files: { 'in/log': '', make: '#!/bin/sh\necho ran >>in/log\ncp k.c out\n' },
    command: 'exec --in in --in k.c --out out -- ./make',
    apply: leavesOut('in/log'),
  },
  {
    reason: 'an input cannot be read as a file',
    command: `exec --in k.* --out out ${COPY}`,
    before: async (p) => void (await p.run('mkfifo k.pipe')),
    apply: leavesOut('k.pipe'),
  },
  {
    reason: 'a tool cannot be read',
    files: { tool: '#!/bin/sh\n' },
    launcher: UNPRIVILEGED,
    command: `exec --in k.c --tool ./tool --out out ${COPY}`,
    before: (p) => fs.chmodSync(p.path('tool'), 0o111),
    apply: ({ p }) => fs.chmodSync(p.path('tool'), 0o755),
  },
  {
    reason: 'an output is missing',
    command: `exec --in k.c --out out --out never ${COPY}`,
    apply: uses(`exec --in k.c --out out ${COPY}`),
  },
  {
    reason: 'an output is a pipe, socket or device',
    files: { make: '#!/bin/sh\nrm -rf out && mkdir out && mkfifo out/pipe && cp k.c out\n' },
    command: 'exec --in k.c --out out -- ./make',
    apply: uses('exec --in k.c --out out/k.c -- ./make'),
  },
  {
    reason: 'another kind of file is in the place of an output',
    command: `exec --in k.c --out out ${COPY}`,
    async before(p) {
      await p.kiln(`exec --in k.c --out out ${COPY}`);
      fs.rmSync(p.path('out'));
      fs.mkdirSync(p.path('out'));
    },
    apply: removes('out'),
  },
  {
    reason: 'the command wrote more than 32 MiB of messages',
    files: { make: `#!/bin/sh\ncp k.c out\n${FLOOD}\n` },
    command: 'exec --in k.c --out out -- ./make',
    apply({ p }) {
      p.edit('make', FLOOD, `${FLOOD} >log`);
      return { command: 'exec --in k.c --out out --out log -- ./make' };
    },
  },
  {
    reason: 'evicted',
    command: GCC,
    async before(p) {
      await p.kiln(GCC);
      await p.kiln('cache clean', { env: { KILN_MAX_SIZE: '1' } });
    },
    async apply({ p, cure }) {
      const env = { [quoted(cure, /SIZE/)]: '1GiB' };
      await p.kiln('cache clean', { env });
      return { env };
    },
  },
  {
    reason: 'display',
    files: { 'k.h': '#warning old\n#define K 1\n' },
    command: GCC,
    env: { LC_ALL: 'C' },
    before: async (p) => void (await p.kiln(GCC, { env: { LC_ALL: 'C.UTF-8' } })),
    async apply({ p }) {
      p.write({ 'k.h': FILES['k.h'] });
      await p.kiln(GCC, { env: { LC_ALL: 'C.UTF-8' } });
    },
    alreadyStored: true,
  },
];
