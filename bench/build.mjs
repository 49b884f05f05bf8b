// Times `kiln build` beside `make -j` with ccache, on generated CUDA sources, and prints a Markdown table.
//   node bench/build.mjs [SOURCES]
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

const count = Number(process.argv[2] ?? 200);
const repository = path.resolve(import.meta.dirname, '..');
const KILN = path.resolve(repository, process.env.KILN_TEST_DIST ?? 'dist', 'kiln');
const jobs = os.availableParallelism();
const base = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-bench-')));
const env = {
  ...process.env,
  PATH: `${repository}/.tools/peers/bin:${process.env.PATH}`,
  CCACHE_DIR: `${base}/ccache`,
};
const projects = [];

const cudaSource = (n) => `__global__ void scale${n}(float* data) { data[threadIdx.x] *= ${n}.5f; }
void launch${n}(float* data) { scale${n}<<<1, 32>>>(data); }\n`;
const cSource = (n) => `#include <stdio.h>\nvoid say${n}(void) { puts("${n}"); }\n`;

/** Returns a function that runs a command in a new project with its own store, and gives its output. */
function project(name, sources, ending, settings) {
  const cwd = `${base}/${name}`;
  fs.mkdirSync(`${cwd}/src`, { recursive: true });
  const source = ending === 'cu' ? cudaSource : cSource;
  for (let n = 0; n < sources; n++) fs.writeFileSync(`${cwd}/src/k${n}.${ending}`, source(n));
  const target = `kind = "shared"\nsources = ["src/*.${ending}"]\noutput = "libk.so"\n${settings}\n`;
  fs.writeFileSync(`${cwd}/kiln.toml`, `[targets.k]\n${target}`);
  const options = { cwd, env: { ...env, KILN_DIR: `${base}/store-${name}` }, encoding: 'utf8', stdio: 'pipe' };
  const run = (program, ...args) => execFileSync(program, args, options);
  projects.push(run);
  return run;
}

const MAKEFILE = `OBJECTS := $(patsubst %.cu,%.o,$(wildcard src/*.cu))
ARCH := -gencode=arch=compute_90,code=sm_90
libk.so: $(OBJECTS)
\tnvcc $(ARCH) --no-device-link -shared -o $@ $^
%.o: %.cu
\tccache nvcc -O3 -std=c++17 -Xcompiler=-fPIC $(ARCH) -MD -MF $*.d -c $< -o $@
clean:
\trm -f libk.so src/*.o src/*.d
-include $(OBJECTS:.o=.d)
`;

function wall(work) {
  const start = performance.now();
  work();
  return performance.now() - start;
}

function childCpuMs() {
  const [user, system] = fs.readFileSync('/proc/self/stat', 'latin1').split(') ')[1].split(' ').slice(13, 15);
  return (Number(user) + Number(system)) * 10;
}

/** Kiln's compilers are children of its server, so their time is asked for. */
function cold(run, ...command) {
  const before = childCpuMs();
  const ms = wall(() => run(...command));
  const own = childCpuMs() - before;
  const server = command[0] === KILN ? JSON.parse(run(KILN, 'server', 'status', '--json')) : undefined;
  return { ms, cpuMs: own + (server ? server.cpuMs + server.childCpuMs : 0) };
}

/** The median of each, taking turns so that other load falls on both alike. */
function medians(rounds, ...measures) {
  const times = Array.from({ length: rounds }, () => measures.map((measure) => measure()));
  return measures.map((_, at) => times.map((round) => round[at]).sort((a, b) => a - b)[rounds >> 1]);
}

const shown = (ms) => (ms < 2000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

function row(name, ours, theirs, target, met = ours / theirs <= target) {
  const goal = typeof target === 'number' ? `ratio at most ${target}` : target;
  const verdict = target ? (met ? 'yes' : 'no') : '';
  console.log(`| ${name} | ${shown(ours)} | ${shown(theirs)} | ${(ours / theirs).toFixed(2)} | ${goal} | ${verdict} |`);
}

try {
  const make = project('make', count, 'cu', '');
  fs.writeFileSync(`${base}/make/Makefile`, MAKEFILE);
  const kiln = project('kiln', count, 'cu', 'archs = ["sm_90"]');
  const merged = project('merged', count, 'cu', 'archs = ["sm_90"]\nmerge = "cores"');
  const [few, many] = [count, 10 * count].map((n) => project(`c${n}`, n, 'c', 'merge = "cores"'));
  const ccache = make('ccache', '--version').split('\n')[0];
  console.log(`${count} CUDA sources, ${jobs} cores, ${ccache}, load ${os.loadavg()[0].toFixed(1)} at the start\n`);
  console.log('| Case | Kiln | Compared with | Ratio | Target | Met |\n|---|---|---|---|---|---|');

  const timeKiln = (run) => wall(() => run(KILN, 'build'));
  const timeMake = () => wall(() => make('make', `-j${jobs}`));
  const theirs = cold(make, 'make', `-j${jobs}`);
  const ours = cold(kiln, KILN, 'build');
  row('Cold, against make with ccache', ours.ms, theirs.ms, 1.05);
  row('The same, in CPU time', ours.cpuMs, theirs.cpuMs, '');
  const restoreKiln = () => kiln(KILN, 'build', '--clean') && timeKiln(kiln);
  const restoreMake = () => make('make', 'clean') && timeMake();
  row('After a clean, against make with ccache', ...medians(3, restoreKiln, restoreMake), 0.3);
  const [idle, idleMake] = medians(11, () => timeKiln(kiln), timeMake);
  row('No change, against make', idle, idleMake, 'under 150 ms', idle < 150);
  const together = cold(merged, KILN, 'build');
  row('Cold and merged, against unmerged', together.ms, ours.ms, 0.5);
  for (const run of [few, many]) run(KILN, 'build');
  const scaled = medians(
    11,
    () => timeKiln(many),
    () => timeKiln(few),
  );
  row(`No change, ${10 * count} merged C sources against ${count}`, ...scaled, 12);
  console.log(`\nLoad ${os.loadavg()[0].toFixed(1)} at the end.`);
} finally {
  for (const run of projects) run(KILN, 'server', 'stop');
  fs.rmSync(base, { recursive: true, force: true });
}
