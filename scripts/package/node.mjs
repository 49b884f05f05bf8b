// Puts the pinned Node into a package: the program as runtime/node, and its shared libraries in runtime/lib, where
// its RPATH finds them. It then needs only glibc from the machine.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { installConda, run } from '../setup.mjs';
import { PACKAGING } from '../tools.mjs';

/** OpenSSL's settings are then looked for in /etc/ssl, as by the Node project's own builds. */
const OPENSSL_PREFIX = '/etc';

/** The real paths of the libraries under `prefix` that the loader maps for `program`, by the names that it asks for. */
function librariesOf(program, prefix) {
  const lines = execFileSync('ldd', [program], { encoding: 'utf8' }).matchAll(/^\s*(\S+) => (\/.*) \(0x/gm);
  const libraries = [...lines].map(([, name, file]) => [name, fs.realpathSync(file)]);
  return libraries.filter(([, file]) => file.startsWith(`${prefix}/`));
}

/**
 * conda writes the folder of installation into libcrypto's strings. A package must not read settings from that
 * folder on another machine, where anybody may own it. Each string keeps its place, and is padded with NULs.
 */
function removePrefix(file, prefix) {
  const old = Buffer.from(prefix).toString('latin1');
  const strings = fs.readFileSync(file, 'latin1');
  if (!strings.includes(old)) return;
  const moved = strings.split('\0').map((text) => text.replaceAll(old, OPENSSL_PREFIX).padEnd(text.length, '\0'));
  fs.writeFileSync(file, moved.join('\0'), 'latin1');
}

/** The name, version and licence texts of each conda package that holds one of `files`. */
function licencesOf(files, prefix) {
  const records = fs.readdirSync(`${prefix}/conda-meta`).filter((name) => name.endsWith('.json'));
  const packages = records.map((name) => JSON.parse(fs.readFileSync(`${prefix}/conda-meta/${name}`, 'utf8')));
  const shipped = packages.filter((one) => one.files.some((file) => files.includes(`${prefix}/${file}`)));
  return shipped.map(({ name, version, build, license, link, files: own }) => {
    if (!fs.existsSync(link.source))
      throw new Error(`${link.source}, which holds ${name}'s licence, is gone; delete ${prefix} and try again`);
    const folder = `${link.source}/info/licenses`;
    const texts = [
      ...(fs.existsSync(folder) ? fs.readdirSync(folder, { recursive: true }).map((file) => `${folder}/${file}`) : []),
      ...own.filter((file) => file.startsWith('share/licenses/')).map((file) => `${prefix}/${file}`),
    ].filter((file) => fs.statSync(file).isFile());
    const title = `${name} ${version} (${license}), conda-forge's build ${build}\n`;
    return [title, ...texts.map((file) => fs.readFileSync(file, 'utf8'))].join('\n');
  });
}

/** conda-forge builds Node without its start-up snapshot, which doubles the time that every command takes to start. */
function writeSnapshot(runtime) {
  const args = ['--snapshot-blob', 'snapshot', '--build-snapshot', '/dev/null'];
  run(`${runtime}/node`, args, { cwd: runtime, env: {} });
}

export function copyNode(runtime) {
  const prefix = fs.realpathSync(installConda('node', PACKAGING.conda.node));
  const node = `${prefix}/bin/node`;
  const libraries = librariesOf(node, prefix);
  const copies = [['node', node], ...libraries.map(([name, file]) => [`lib/${name}`, file])];
  for (const [name, file] of copies) {
    const copy = `${runtime}/${name}`;
    fs.mkdirSync(path.dirname(copy), { recursive: true });
    // Debug information is nine tenths of libstdc++.
    run('strip', ['--strip-unneeded', '-o', copy, file]);
    removePrefix(copy, prefix);
  }
  writeSnapshot(runtime);
  const licences = licencesOf(
    copies.map(([, file]) => file),
    prefix,
  );
  fs.writeFileSync(`${runtime}/LICENSE-node`, licences.join('\n\n'));
}
