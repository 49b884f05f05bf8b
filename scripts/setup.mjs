// Installs what a script needs and is missing, saying so first. Needs only Node to start.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

export const root = path.resolve(import.meta.dirname, '..');

export function run(program, args, options = {}) {
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: ['ignore', 2, 2], ...options });
  if (status === 0) return;
  console.error(`\n${[program, ...args].join(' ')} failed${error ? `: ${error.message}` : ''}`);
  process.exit(status ?? 1);
}

const works = (program, ...args) => spawnSync(program, args, { stdio: 'ignore' }).status === 0;

function stop(message) {
  console.error(message);
  process.exit(1);
}

function installApt(packages) {
  const installed = (name) => /^Status: .* installed$/m.test(spawnSync('dpkg-query', ['-s', name]).stdout ?? '');
  const missing = [...new Set(packages)].filter((name) => !installed(name));
  if (missing.length === 0) return;
  if (!works('apt-get', '--version')) stop(`This needs Debian 12's packages: ${missing.join(' ')}`);
  console.error(`Installing with apt: ${missing.join(' ')}`);
  const [program, ...apt] = [
    ...(process.getuid() === 0 ? [] : ['sudo']),
    'env',
    'DEBIAN_FRONTEND=noninteractive',
    'apt-get',
    '-qq',
  ];
  run(program, [...apt, 'update']);
  run(program, [...apt, 'install', '-y', '--no-install-recommends', ...missing]);
}

/** Returns the folder that holds the packages. */
export function installConda(name, specs) {
  const folder = path.join(root, '.tools', name);
  const stamp = path.join(folder, 'installed.txt');
  if (fs.existsSync(stamp) && fs.readFileSync(stamp, 'utf8') === specs.join(' ')) return folder;
  if (!works('micromamba', '--version'))
    stop(`This needs ${specs.join(' ')} from conda-forge: install micromamba first.`);
  console.error(`Installing from conda-forge into .tools/${name}: ${specs.join(' ')}`);
  fs.rmSync(folder, { recursive: true, force: true });
  run('micromamba', ['create', '-y', '-q', '-p', folder, '-c', 'conda-forge', ...specs]);
  fs.writeFileSync(stamp, specs.join(' '));
  return folder;
}

export function installNodePackages() {
  const changed = (file) => fs.statSync(path.join(root, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (changed('node_modules/esbuild') && changed('node_modules/.package-lock.json') >= changed('package-lock.json'))
    return;
  console.error('Installing the npm packages of package-lock.json into node_modules');
  // `npm install -g` from a git URL runs `prepare` with these settings reversed.
  run('npm', [
    'ci',
    '--global=false',
    '--prefix',
    root,
    '--include=dev',
    '--ignore-scripts',
    '--no-audit',
    '--no-fund',
  ]);
}

/** Installs nvcc and each set of tools, in the form that tools.mjs gives them, then builds Kiln. */
export function setUp(...tools) {
  installNodePackages();
  installApt(tools.flatMap(({ apt = [] }) => apt));
  const conda = Object.assign({}, ...tools.map(({ conda }) => conda));
  for (const [name, specs] of Object.entries(conda)) installConda(name, specs);
  if (!works('nvcc', '--version')) {
    process.env.PATH += `:${installConda('cuda', ['cuda-nvcc=13.0', 'cuda-cudart-static=13.0'])}/bin`;
  }
  run(process.execPath, ['scripts/build.mjs']);
}
