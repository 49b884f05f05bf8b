// `npm run package`: makes a Python wheel and a relocatable tarball in packages/, or in the folder that the first
// argument names. Both hold a pinned Node and the C programs, so they need neither on the user's machine.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { glibcNeededBy, stage } from './package/stage.mjs';
import { installNodePackages, root, run } from './setup.mjs';

const MAX_PACKED_MIB = 55;

installNodePackages();
const { writeWheel } = await import('./package/wheel.mjs');
const output = path.resolve(process.argv[2] ?? `${root}/packages`);
const project = JSON.parse(fs.readFileSync(`${root}/package.json`, 'utf8'));
const name = `${project.name}-${project.version}`;
const scratch = fs.mkdtempSync(`${os.tmpdir()}/kiln-package-`);
process.on('exit', () => fs.rmSync(scratch, { recursive: true, force: true }));

const folder = `${scratch}/${name}`;
await stage(folder, project);
fs.mkdirSync(output, { recursive: true });
const platform = `manylinux_2_${glibcNeededBy(folder)}_${os.machine()}`;
const [wheel, tarball] = [
  `${output}/${name}-py3-none-${platform}.whl`,
  `${output}/${name}-linux-${os.machine()}.tar.gz`,
];
await writeWheel(wheel, folder, project, platform);
fs.mkdirSync(`${folder}/bin`);
fs.symlinkSync('../dist/kiln', `${folder}/bin/kiln`);
run('tar', ['--owner=0', '--group=0', '--sort=name', '-czf', tarball, '-C', scratch, name]);

for (const file of [wheel, tarball]) {
  const mib = fs.statSync(file).size / 2 ** 20;
  console.log(`${file}  ${mib.toFixed(1)} MiB`);
  if (mib >= MAX_PACKED_MIB)
    throw new Error(`${file} must be under ${MAX_PACKED_MIB} MiB; leave more out in stage.mjs`);
}
