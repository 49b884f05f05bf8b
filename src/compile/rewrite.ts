// The command that a call stands for, whether it is then cached or run by the plain compiler.
import { loadSettings } from '../base/config.ts';
import { InputError } from '../base/errors.ts';
import { ancestors, statOf } from '../base/files.ts';
import { DIST } from '../base/install.ts';
import { ccacheBaseFolders } from '../base/other-caches.ts';
import { findLayout } from '../command/layout.ts';
import { likelySources } from '../command/options.ts';
import { withRelativeInputs } from '../command/relative-inputs.ts';
import { type Command, withRelativePaths } from '../command/relative-paths.ts';
import { expandResponseFiles } from '../command/words.ts';
import { splitDistributor } from '../drivers/host/distributed.ts';
import { Bypass } from '../engine/bypass.ts';
import type { FileCache } from '../inputs/file-cache.ts';
import { USES_STREAM } from '../inputs/streams.ts';
import { findCompiler } from '../toolchain/compiler.ts';
import { linkResolver, withoutLinks } from '../toolchain/links.ts';
import { driverFor } from './choose.ts';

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

const areSame = (a: Command, b: Command): boolean => a.env === b.env && a.argv.join('\0') === b.argv.join('\0');

export interface Rewritten extends Command {
  /** The user's own command, if this one has other options or paths. */
  own: Command | undefined;
}

/** Undefined if the command stays as it is. */
export function rewriteCommand(files: FileCache, asked: Command, cwd: string): Rewritten | undefined {
  const resolve = linkResolver(asked.env, cwd);
  const own = {
    argv: asked.argv.map((arg) => (isCmakeRunpath(arg, cwd) ? arg : resolve(arg))),
    env: withoutLinks(asked.env, cwd),
  };
  const [distributor, argv] = splitDistributor(own.argv);
  let command: Command = own;
  try {
    const relative = withoutCheckout(files, { argv, env: own.env }, cwd);
    command = { ...relative, argv: [...distributor, ...relative.argv] };
  } catch (error) {
    // The call meets the same bad setting or response file, and reports it.
    if (!(error instanceof InputError || error instanceof Bypass)) throw error;
  }
  return areSame(command, asked) ? undefined : { ...command, own: areSame(command, own) ? undefined : own };
}

/** What cli/plain.ts needs besides the rewritten arguments. */
export interface FallBack {
  own: string[];
  /** The rewritten command's `PWD`. */
  folderName: string | undefined;
  renamings: Command['renamings'];
}

/** The rewritten command has failed already, or a second run would not find the same input. */
const NEEDS_OWN_COMMAND = ['the compile failed', USES_STREAM, 'runs the program'];
/** Linux takes no longer argument. */
const MAX_ARGUMENT_BYTES = 128 << 10;

/** What the client runs for a rewritten command that is not cached. */
export function plainCommand({ argv, env, renamings, own }: Rewritten, reason: string): Command {
  if (!own) return { argv, env };
  const fallBack = JSON.stringify({ own: own.argv, folderName: env.PWD, renamings } satisfies FallBack);
  // Node passes on no descriptor but the standard three.
  const usesStream = argv.some((arg) => /^-$|\/dev\/stdin|\/(dev|proc\/self)\/fd\//.test(arg));
  if (usesStream || NEEDS_OWN_COMMAND.includes(reason) || Buffer.byteLength(fallBack) >= MAX_ARGUMENT_BYTES) return own;
  const { NODE_OPTIONS, ...rest } = own.env;
  return {
    argv: [process.execPath, `${DIST}/plain.js`, fallBack, ...argv],
    env: NODE_OPTIONS ? { ...rest, KILN_DEFERRED_NODE_OPTIONS: NODE_OPTIONS } : rest,
  };
}
