// Bundles src/ into dist/, or into the folder named by the first argument.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';

const root = path.resolve(import.meta.dirname, '..');
const dist = path.resolve(root, process.argv[2] ?? 'dist');
const read = (file) => fs.readFileSync(path.join(root, file), 'utf8');
const { version, dependencies } = JSON.parse(read('package.json'));

// Any change to the code makes a new id, so that a running server of the old code is replaced.
const sources = ['src', 'native', 'bin'].flatMap((folder) =>
  fs.readdirSync(path.join(root, folder), { recursive: true }).map((file) => path.join(folder, file)),
);
const code = sources
  .filter((file) => /\.(ts|c|h|sh)$/.test(file))
  .sort()
  .map(read);
const id = createHash('sha256')
  .update(JSON.stringify([version, code]))
  .digest('hex')
  .slice(0, 12);

// Every build loads these, and finding and reading their many files is much of the time of one with nothing to do.
const BUNDLED = ['birpc', 'lru-cache', 'p-limit', 'smol-toml', 'tinyglobby', 'valibot'];

fs.rmSync(dist, { recursive: true, force: true });
await build({
  absWorkingDir: root,
  entryPoints: {
    index: 'src/index.ts',
    cli: 'src/cli/main.ts',
    prepare: 'src/cli/prepare.ts',
    server: 'src/server/main.ts',
    worker: 'src/server/worker.ts',
    bzip2: 'src/miopen/bzip2-worker.ts',
  },
  outdir: dist,
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
  define: { KILN_BUILD: JSON.stringify({ id, version }) },
});

// The script and the style that `kiln report` puts into its page.
await build({
  absWorkingDir: root,
  entryPoints: ['src/report/page/main.ts', 'src/report/page/style.css'].map((file) => ({
    in: file,
    out: 'report-page',
  })),
  outdir: dist,
  bundle: true,
  minify: true,
  target: 'es2022',
});

// `npm run lint` checks the types; this only writes them out for the library's users.
const declare = [
  '--noCheck',
  '--noEmit',
  'false',
  '--declaration',
  '--emitDeclarationOnly',
  '--outDir',
  `${dist}/types`,
];
execFileSync(process.execPath, [`${root}/node_modules/typescript/bin/tsc`, '-p', root, ...declare], {
  stdio: 'inherit',
});

const commands = [...read('src/cli/commands.ts').matchAll(/\['([\w-]+)', \(\) =>/g)].map(([, name]) => name);
const launcher = read('bin/kiln.sh')
  .replace('@COMMANDS@', ['help', ...commands].join(' | '))
  .replace('@BUILD_ID@', id);
fs.writeFileSync(path.join(dist, 'kiln'), launcher, { mode: 0o755 });
