// Bundles src/ and compiles native/ into dist/, or into the folder named by the first argument.
// `--no-native` leaves the C programs to the caller.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { build } from 'esbuild';
import { buildNative } from '../native/build.mjs';

const root = path.resolve(import.meta.dirname, '..');
const { values, positionals } = parseArgs({ options: { 'no-native': { type: 'boolean' } }, allowPositionals: true });
const dist = path.resolve(root, positionals[0] ?? 'dist');
const read = (file) => fs.readFileSync(path.join(root, file), 'utf8');
const { version, dependencies } = JSON.parse(read('package.json'));

// Any change to the code makes a new id, and so a new address for the server.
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
const BUNDLED = [
  '@msgpack/msgpack',
  'birpc',
  'lru-cache',
  'escape-string-regexp',
  'p-limit',
  'picomatch',
  'smol-toml',
  'tinyglobby',
  'valibot',
];

// libsql calls `require`, so it gets a CommonJS file of its own. As a dependency, it would install its 9 MB
// addon twice, for glibc and for musl; package.json names the glibc addons alone, at libsql's version.
const COMMONJS = ['libsql'];
const toCommonJsFiles = {
  name: 'commonjs-files',
  setup: ({ onResolve }) =>
    onResolve({ filter: new RegExp(`^(${COMMONJS.join('|')})$`) }, (it) => ({
      path: `./${it.path}.cjs`,
      external: true,
    })),
};
// npm installs without the lock file, and the SDK's packages ask for the latest of each other, which may drop Node 20.
// src/store/remote/aws-credentials.ts loads this bundle of the locked versions.
const AWS_SDK = '@aws-sdk/credential-provider-node';
const forNode = { absWorkingDir: root, outdir: dist, bundle: true, platform: 'node', target: 'node20', metafile: true };

fs.mkdirSync(dist, { recursive: true });
for (const name of fs.readdirSync(dist)) if (name !== 'native') fs.rmSync(`${dist}/${name}`, { recursive: true });
const failure = !values['no-native'] && (await buildNative(`${dist}/native`, { flags: ['-Werror'] }));
if (failure) throw new Error(failure);

const libraries = await build({
  ...forNode,
  entryPoints: [...COMMONJS, AWS_SDK].map((name) => ({ in: name, out: name })),
  outExtension: { '.js': '.cjs' },
  format: 'cjs',
});
const ofKiln = {
  ...forNode,
  plugins: [toCommonJsFiles],
  external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
  define: { KILN_BUILD: JSON.stringify({ id, version }) },
};
const main = await build({
  ...ofKiln,
  entryPoints: {
    index: 'src/index.ts',
    cli: 'src/cli/main.ts',
    plain: 'src/cli/plain.ts',
    bzip2: 'src/miopen/bzip2-worker.ts',
  },
  splitting: true,
  format: 'esm',
});

// The server's code is one function, which src/server/start/code-cache.ts calls. It loads packages with `require`.
const server = await build({
  ...ofKiln,
  entryPoints: { 'server-bundle': 'src/server/start/bundle.ts' },
  format: 'cjs',
  supported: { 'dynamic-import': false },
  define: { ...ofKiln.define, 'import.meta.url': 'moduleUrl' },
  banner: { js: '(function (require, moduleUrl, module) {' },
  footer: { js: 'return module.exports; })' },
});
await build({
  ...forNode,
  entryPoints: ['server', 'worker', 'write-code-cache'].map((name) => `src/server/start/${name}.ts`),
  format: 'esm',
});
await import(pathToFileURL(`${dist}/write-code-cache.js`));

const inputs = [libraries, main, server].flatMap(({ metafile }) => Object.keys(metafile.inputs));
const packages = new Set(inputs.flatMap((file) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []));
const notices = [...packages].sort().map((folder) => {
  const { name, license } = JSON.parse(read(`${folder}/package.json`));
  const texts = fs.readdirSync(path.join(root, folder)).filter((file) => /^licen[cs]e/i.test(file));
  return [`${name} (${license})\n`, ...texts.map((file) => read(`${folder}/${file}`))].join('\n');
});
fs.writeFileSync(path.join(dist, 'BUNDLED-LICENSES.txt'), notices.join('\n\n'));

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
