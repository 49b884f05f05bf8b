// Notices the GPU compiles among a process's descendants. Those that Kiln runs are the server's, and not among them.
import fs from 'node:fs';
import path from 'node:path';
import { attempt } from '../base/errors.ts';
import { listIfPresent } from '../base/files.ts';
import { readProc, runningProcess } from '../base/processes.ts';
import { asText, type ByteString } from '../base/roots.ts';
import { parseOptions, valuesIn } from '../command/option-table.ts';
import { likelySources, listsDependencies, uncacheableOption } from '../command/options.ts';

/** The shortest GPU compile takes longer. */
const POLL_MS = 120;
const COMPILER = /nvcc|hipcc|clang/;
/** CMake identifies a compiler without its launcher. */
const CMAKE_PROBE = /\/CMakeFiles\//;

function sourceOf(pid: number): string | undefined {
  const [program = '', ...args] = asText(readProc(pid, 'cmdline') as ByteString).split('\0');
  const language = valuesIn(parseOptions(args), 'language');
  const isDeviceCode = (source: string): boolean =>
    /\.(cu|hip)$/.test(source) || /hipcc/.test(program) || language.some((name) => /^(cu|cuda|hip)$/.test(name));
  const source = likelySources(args).find(isDeviceCode);
  if (!source || listsDependencies(args) || uncacheableOption(args)?.[0] === 'does not compile') return undefined;
  // It may have ended.
  return attempt(() => path.resolve(fs.readlinkSync(`/proc/${pid}/cwd`), source));
}

/** Calls `found` with the source of each compile until the function that it returns is called. */
export function watchGpuCompiles(found: (source: string) => void): () => void {
  /** Most processes on a machine are no descendants, and need be read only once. */
  let strangers = new Set<number>();
  const poll = (): void => {
    const pids = listIfPresent('/proc').map(Number).filter(Boolean);
    strangers = new Set(pids.filter((pid) => strangers.has(pid)));
    const running = pids.flatMap((pid) => (strangers.has(pid) ? [] : (runningProcess(pid) ?? [])));
    const visit = (parent: number, inCompiler: boolean): number[] =>
      running
        .filter((child) => child.parent === parent)
        .flatMap(({ pid, name }) => {
          const source = !inCompiler && COMPILER.test(name) ? sourceOf(pid) : undefined;
          if (source && !CMAKE_PROBE.test(source)) found(source);
          return [pid, ...visit(pid, inCompiler || source !== undefined)];
        });
    const descendants = new Set(visit(process.pid, false));
    for (const { pid } of running) if (!descendants.has(pid)) strangers.add(pid);
  };
  const timer = setInterval(poll, POLL_MS);
  return () => clearInterval(timer);
}
