// Runs the plain compiler on inputs that KILN_RELATIVE_PATHS made relative, then mends its dependency file.
// Usage: plain.js RENAMINGS COMPILER ARGS…
import { statOf, under } from '../base/files.ts';
import { namedDepfiles } from '../drivers/named-outputs.ts';
import { expandResponseFiles } from '../drivers/words.ts';
import { restoreGivenNames } from '../engine/given-names.ts';
import { runPlain, usersEnvironment } from './launch.ts';

const [renamings = '', ...argv] = process.argv.slice(2);
const [env, cwd] = [usersEnvironment(), process.cwd()];
const depfiles = namedDepfiles(expandResponseFiles(argv.slice(1), cwd, true), env).map((file) => under(cwd, file));
const before = depfiles.map((file) => statOf(file)?.ctimeMs);
process.exitCode = await runPlain({ argv, env });
for (const [at, file] of depfiles.entries()) {
  const now = statOf(file);
  if (now?.isFile() && now.ctimeMs !== before[at]) restoreGivenNames(file, JSON.parse(renamings));
}
