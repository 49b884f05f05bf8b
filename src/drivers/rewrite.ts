// The command that a call stands for, whether it is then cached or run by the plain compiler.
import { loadSettings } from '../base/config.ts';
import { InputError } from '../base/errors.ts';
import { ancestors, statOf } from '../base/files.ts';
import { DIST } from '../base/install.ts';
import { ccacheBaseFolders } from '../base/other-caches.ts';
import { Bypass } from '../engine/bypass.ts';
import type { FileCache } from '../inputs/file-cache.ts';
import { findCompiler } from '../toolchain/compiler.ts';
import { linkResolver, withoutLinks } from '../toolchain/links.ts';
import { driverFor } from './choose.ts';
import { splitDistributor } from './distributed.ts';
import { findLayout } from './layout.ts';
import { namedDepfiles } from './named-outputs.ts';
import { likelySources } from './options.ts';
import { withRelativeInputs } from './relative-inputs.ts';
import { type Command, withRelativePaths } from './relative-paths.ts';
import { expandResponseFiles } from './words.ts';

function withoutCheckout(files: FileCache, { argv, env }: Command, cwd: string): Command {
  const [name = '', ...given] = argv;
  const { relative_paths, base_dir: baseDir, disable } = loadSettings(env, cwd);
  const ccacheBases = disable ? [] : ccacheBaseFolders(env);
  if (!(relative_paths || ccacheBases.length > 0) || !driverFor(name)) return { argv, env };
  const args = expandResponseFiles(given, cwd);
  const [source] = likelySources(args);
  if (!source) return { argv, env };
  if (!relative_paths) return { argv: [name, ...withRelativeInputs(given, ccacheBases, cwd).args], env };
  const toolchain = findCompiler(name, env, cwd)?.root;
  return withRelativePaths({ argv, env }, findLayout(files, { cwd, env, source, baseDir, toolchain, args }), cwd);
}

/** CMake replaces the RUNPATH as it installs a file, and fails unless it finds the one that it asked for. */
const isCmakeRunpath = (arg: string, cwd: string): boolean =>
  arg.startsWith('-Wl,-rpath,') && [...ancestors(cwd)].some((folder) => statOf(`${folder}/CMakeCache.txt`));

/** Undefined if the command stays as it is. */
export function rewriteCommand(files: FileCache, asked: Command, cwd: string): Command | undefined {
  const resolve = linkResolver(asked.env, cwd);
  const real = asked.argv.map((arg) => (isCmakeRunpath(arg, cwd) ? arg : resolve(arg)));
  const [distributor, argv] = splitDistributor(real);
  let command: Command = { argv, env: withoutLinks(asked.env, cwd) };
  try {
    command = withoutCheckout(files, command, cwd);
  } catch (error) {
    // The call meets the same bad setting or response file, and reports it.
    if (!(error instanceof InputError || error instanceof Bypass)) throw error;
  }
  const whole = [...distributor, ...command.argv];
  const isSame = command.env === asked.env && whole.join('\0') === asked.argv.join('\0');
  return isSame ? undefined : { ...command, argv: whole };
}

/** What the client runs for a rewritten command that is not cached. */
export function plainCommand({ argv, env, renamings }: Command, cwd: string): Command {
  // Node passes on no descriptor but the standard three.
  if (!renamings || argv.some((arg) => /\/(dev|proc\/self)\/fd\//.test(arg))) return { argv, env };
  if (namedDepfiles(expandResponseFiles(argv.slice(1), cwd, true), env).length === 0) return { argv, env };
  const { NODE_OPTIONS, ...rest } = env;
  return {
    argv: [process.execPath, `${DIST}/plain.js`, JSON.stringify(renamings), ...argv],
    env: NODE_OPTIONS ? { ...rest, KILN_DEFERRED_NODE_OPTIONS: NODE_OPTIONS } : rest,
  };
}
