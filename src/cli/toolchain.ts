import type { Command } from 'commander';
import { loadSettings } from '../base/config.ts';
import { errorMessage, InputError } from '../base/errors.ts';
import { findProgram } from '../base/programs.ts';
import { type Fingerprint, fingerprintOf } from '../compile/fingerprint.ts';
import { standaloneEngine } from '../server/wiring.ts';
import { USUAL_COMPILERS } from '../toolchain/compiler.ts';
import { type JsonOption, report, reportingCommand } from './print.ts';

/** Without a compiler, each usual one on PATH that works. */
export async function fingerprints(compiler?: string, compilerOptions: string[] = []): Promise<Fingerprint[]> {
  const { env } = process;
  const cwd = process.cwd();
  const settings = loadSettings(env, cwd);
  const engine = standaloneEngine(settings.dir);
  const { signal } = new AbortController();
  const request = { argv: [], cwd, env, umask: 0, columns: undefined, pid: process.pid, signal };
  const toolchains: Fingerprint[] = [];
  for (const name of compiler ? [compiler] : USUAL_COMPILERS.filter((usual) => findProgram(usual, env, cwd))) {
    try {
      const found = await fingerprintOf({ engine, request, settings }, [name, ...compilerOptions]);
      toolchains.push({ compiler: found.compiler, fingerprint: found.fingerprint, parts: found.parts });
    } catch (error) {
      if (compiler) throw error;
      console.error(`kiln: ${errorMessage(error)}`);
    }
  }
  return toolchains;
}

async function toolchain(compiler: string | undefined, compilerOptions: string[], options: JsonOption): Promise<void> {
  const toolchains = await fingerprints(compiler, compilerOptions);
  if (toolchains.length === 0)
    throw new InputError(`none of ${USUAL_COMPILERS.join(', ')} works from PATH; name a compiler`);
  report(options, { toolchains }, () =>
    toolchains.flatMap(({ compiler: file, fingerprint, parts }) => [
      `${file}  ${fingerprint}`,
      ...parts.map(({ kind, digest, path }) => `  ${kind.padEnd(7)}  ${digest.slice(0, 12)}  ${path}`),
    ]),
  );
}

export function register(program: Command): void {
  reportingCommand(program, 'toolchain', 'kiln toolchain nvcc -- -ccbin g++-12')
    .description("show a toolchain's fingerprint and its parts")
    .argument('[compiler]', 'by default, each usual one on PATH')
    .argument('[options...]', 'options that choose parts of the toolchain, after --')
    .action(toolchain);
}
