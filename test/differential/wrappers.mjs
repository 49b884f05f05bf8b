// Compiler wrappers that add flags from a variable. Its name follows no `$`, so reading a wrapper does not reveal it.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { NEW_GXX, NVCC } from './drivers.mjs';

export const FLAGS_VARIABLE = 'SITE_OPTIONS';

/** Relative to the project's folder. A wrapper has its compiler's name, as those of Spack and conda do. */
export const wrapperPath = (kind, compiler) => `../wrappers/${kind}/${path.basename(compiler)}`;

const script = (compiler) => `#!/bin/sh
name=${FLAGS_VARIABLE}
eval "options=\\\${$name}"
exec '${compiler}' $options "$@"
`;

const program = (compiler) => `#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv) {
  char **command = calloc(argc + 2, sizeof *command);
  command[0] = ${JSON.stringify(compiler)};
  command[1] = getenv("${FLAGS_VARIABLE}");
  memcpy(command + (command[1] ? 2 : 1), argv + 1, (argc - 1) * sizeof *argv);
  execv(command[0], command);
  return 127;
}
`;

/** Makes the wrappers that a command line names, unless they exist. */
export function installWrappers(argv, cwd) {
  for (const arg of argv.filter((word) => word.startsWith('../wrappers/'))) {
    const file = path.resolve(cwd, arg);
    if (fs.existsSync(file)) continue;
    const [kind, name] = arg.split('/').slice(2);
    const wanted = [NVCC, NEW_GXX].find((one) => path.basename(one) === name) ?? name;
    const compiler = execFileSync('sh', ['-c', 'command -v "$0"', wanted], { encoding: 'utf8' }).trim();
    fs.mkdirSync(path.dirname(file), { recursive: true });
    if (kind === 'script') fs.writeFileSync(file, script(compiler), { mode: 0o755 });
    else execFileSync('gcc', ['-x', 'c', '-', '-o', file], { input: program(compiler) });
  }
}
