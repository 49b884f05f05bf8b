// Lists a large real library with kiln and with cuobjdump, in turns, and prints a Markdown table.
//
//   node bench/inspect.mjs [LIBRARY]
//
// The default is cuBLASLt 12.9, installed from conda-forge into .tools/ on first use. Exits 1 if a target is missed.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

const RUNS = 3;
const MIN_LIBRARY_MB = 500;
const MAX_MEMORY_MB = 150;
const root = path.resolve(import.meta.dirname, '..');

function installed(folder, spec, file) {
  const prefix = path.join(root, '.tools', folder);
  if (!fs.existsSync(path.join(prefix, file))) {
    execFileSync('micromamba', ['create', '-y', '-q', '-p', prefix, '-c', 'conda-forge', spec], { stdio: [0, 2, 2] });
  }
  return path.join(prefix, file);
}

function measure(command) {
  const start = performance.now();
  const run = spawnSync('/usr/bin/time', ['-f', '%M', ...command], { encoding: 'utf8', maxBuffer: 2 ** 30 });
  const seconds = (performance.now() - start) / 1000;
  if (run.status !== 0) throw new Error(`${command.join(' ')} failed: ${run.error ?? run.stderr}`);
  return { seconds, megabytes: (Number(run.stderr.trim().split('\n').at(-1)) * 1024) / 1e6, output: run.stdout };
}

const library = process.argv[2] ?? installed('cublas', 'libcublas=12.9.2.10', 'lib/libcublasLt.so.12');
const cuobjdump = installed('cuobjdump', 'cuda-cuobjdump=13.2', 'bin/cuobjdump');
const kiln = path.join(root, 'dist/kiln');
const libraryMb = fs.statSync(library).size / 1e6;
if (libraryMb < MIN_LIBRARY_MB) throw new Error(`${library} is under ${MIN_LIBRARY_MB} MB. Name a larger library.`);

const rows = [
  { name: 'kiln inspect', command: [kiln, 'inspect', library], runs: [] },
  { name: 'kiln inspect --json', command: [kiln, 'inspect', '--json', library], runs: [] },
  { name: 'cuobjdump -lelf', command: [cuobjdump, '-lelf', library], runs: [] },
];
// The first round only fills the page cache.
for (let round = 0; round <= RUNS; round++) {
  for (const { command, runs } of rows) {
    const run = measure(command);
    if (round > 0) runs.push(run);
  }
}

const [table, json, peer] = rows.map(({ name, runs }) => ({
  name,
  seconds: runs.map((run) => run.seconds).sort((a, b) => a - b)[RUNS >> 1],
  megabytes: Math.max(...runs.map((run) => run.megabytes)),
  output: runs[0].output,
}));
const images = JSON.parse(json.output).files[0].units.flatMap((unit) => unit.images);
const cubins = images.filter((image) => image.kind === 'cubin').length;
const peerCubins = peer.output.match(/^ELF file/gm)?.length ?? 0;

console.log(
  `${path.basename(library)}, ${libraryMb.toFixed(0)} MB: ${cubins} cubins by kiln, ${peerCubins} by cuobjdump.`,
);
console.log(`${os.availableParallelism()} cores of ${os.cpus()[0].model}, Node ${process.versions.node}.\n`);
console.log(`| Command | Median of ${RUNS} runs | Peak memory |\n|---|---:|---:|`);
for (const { name, seconds, megabytes } of [table, json, peer]) {
  console.log(`| \`${name}\` | ${seconds.toFixed(2)} s | ${megabytes.toFixed(0)} MB |`);
}
if (cubins !== peerCubins || table.seconds >= peer.seconds || table.megabytes >= MAX_MEMORY_MB) {
  console.error(`Missed: the same cubins as cuobjdump, sooner, in under ${MAX_MEMORY_MB} MB.`);
  process.exitCode = 1;
}
