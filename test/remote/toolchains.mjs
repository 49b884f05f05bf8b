// Installs a second copy of a toolchain, as a colleague's machine has it under another path.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

/** gcc finds its parts from where its driver is. Returns the driver. */
export function copyGcc(prefix) {
  const ask = (option) => execFileSync('gcc', [option], { encoding: 'utf8' }).trim();
  const driver = process.env.PATH.split(':')
    .map((folder) => `${folder}/gcc`)
    .find(fs.existsSync);
  const installed = path.dirname(path.dirname(fs.realpathSync(driver)));
  for (const part of [driver, ask('-print-prog-name=cc1'), ask('-print-file-name=include')]) {
    const target = part === driver ? `${prefix}/bin/gcc` : path.join(prefix, path.relative(installed, part));
    fs.cpSync(fs.realpathSync(part), target, { recursive: true });
  }
  return `${prefix}/bin/gcc`;
}
