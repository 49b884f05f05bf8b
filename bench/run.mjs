// `npm run bench [-- CASE… --tools kiln,ccache --rounds N --no-setup]`: prints Markdown tables.
import { execFileSync } from 'node:child_process';
import os from 'node:os';
import { parseArgs } from 'node:util';
import { root, setUp } from '../scripts/setup.mjs';
import { BUILD_TOOLS, COMPILERS, HIPCC } from '../scripts/tools.mjs';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    tools: { type: 'string', default: 'ccache,sccache,kiln' },
    rounds: { type: 'string', default: '3' },
    'no-setup': { type: 'boolean' },
  },
});
if (!values['no-setup'])
  setUp(COMPILERS, HIPCC, BUILD_TOOLS, {
    apt: ['sqlite3', 'bzip2', 'librocprim-dev', 'python3-dev'],
    conda: {
      peers: ['ccache', 'sccache'],
      cutlass: ['--no-deps', 'cutlass=4.3.5'],
      torch: ['--no-deps', 'libtorch=2.13.0=cpu_generic*', 'pybind11-global'],
    },
  });

// These look for the compilers as they load.
const { editsOf, sharedHeader, twelveFiles } = await import('./launcher/compiles.mjs');
const { editLoop } = await import('./launcher/edit-loop.mjs');
const { engineCosts } = await import('./launcher/engine.mjs');
const { memoryLimit } = await import('./launcher/memory-limit.mjs');
const { PEERS } = await import('./launcher/rig.mjs');
const { largeStore, manyClients } = await import('./launcher/scale.mjs');
const { timeSaved } = await import('./launcher/time-saved.mjs');
const { subjects, torchExtension } = await import('./launcher/subjects.mjs');
// The heavy file is for the farm's benchmark.
const { 'cub-heavy': _, ...files } = subjects(`${root}/.tools/cutlass/include`);
const python = execFileSync('python3', ['-c', 'import sysconfig; print(sysconfig.get_path("include"))']);
const edited = {
  torch: torchExtension(`${root}/.tools/torch/include`, String(python).trim()),
  cub: files.cub,
  cutlass: files.cutlass,
};

const tools = values.tools.split(',');
const cases = {
  ...Object.fromEntries(
    Object.entries(files).map(([name, subject]) => [
      name,
      () =>
        name.endsWith('small')
          ? twelveFiles(name, subject, tools, Number(values.rounds))
          : editsOf(name, subject, tools, Number(values.rounds)),
    ]),
  ),
  ...Object.fromEntries(
    Object.entries(edited).map(([name, subject]) => [
      `${name}-loop`,
      () => editLoop(name, subject, Number(values.rounds)),
    ]),
  ),
  'shared-header': () => sharedHeader('nvcc-unrolled', files['nvcc-unrolled'], tools),
  'hip-shared-header': () => sharedHeader('hip-unrolled', files['hip-unrolled'], tools),
  engine: () => engineCosts(files['nvcc-small'], Number(values.rounds)),
  'time-saved': () => timeSaved(files, Number(values.rounds)),
  store: largeStore,
  clients: manyClients,
};
const optional = { 'memory-limit': () => memoryLimit(files.cub) };

const version = (program) =>
  execFileSync(program, ['--version'], { encoding: 'utf8' }).match(/.*(version|release|sccache).*/)[0];
const peers = tools.filter((tool) => tool !== 'kiln').map((tool) => version(`${PEERS}/${tool}`));
console.log([os.cpus()[0].model, `Node ${process.version}`, version('nvcc'), ...peers].join('; '));
for (const name of positionals.length > 0 ? positionals : Object.keys(cases)) {
  const run = cases[name] ?? optional[name];
  if (!run)
    throw new Error(`no case is named ${name}; choose from ${Object.keys({ ...cases, ...optional }).join(', ')}`);
  await run();
}
