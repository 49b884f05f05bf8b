// C++ names, by binutils' c++filt.
import { spawnSync } from 'node:child_process';
import { findProgram } from '../base/programs.ts';

/** Substitutions let a 300-byte symbol stand for terabytes, and c++filt has no limit of its own: 256 MiB and 2 s. */
const WITH_LIMITS = ['-c', 'ulimit -c 0; ulimit -v 262144; ulimit -t 2; exec "$@"', 'sh'];
const MAX_GROWTH = 200;
/** With one more name, this stays below the least room that Linux gives to arguments. */
const BATCH_BYTES = 48 << 10;

/** Under -rdc, nvcc names a static kernel `__nv_static_LENGTH_ID_SYMBOL`, with an id that changes between builds. */
function withoutModuleId(symbol: string): string {
  const prefix = /^__nv_static_(\d+)_/.exec(symbol);
  return (prefix && symbol.slice(prefix[0].length + Number(prefix[1]) + 1)) || symbol;
}

const INTEGERS: Record<string, string> = {
  u: 'unsigned int',
  l: 'long',
  ul: 'unsigned long',
  ll: 'long long',
  ull: 'unsigned long long',
};

/** Reports and users' patterns spell names this way: with no return type, and with a cast in place of a suffix. */
function respell(full: string, withoutParameters: string): string {
  return full
    .slice(Math.max(0, full.indexOf(`${withoutParameters}(`)))
    .replace(/(?<![\w$])(-?\d+)(u?ll?|u)\b/g, (_, value, suffix) => `(${INTEGERS[suffix]})${value}`)
    .replaceAll('decltype(nullptr)', 'std::nullptr_t')
    .replace(/^(vtable|VTT) for (.*)/, (_, table, type) => `{${table.toLowerCase()}(${type})}`);
}

export class Demangler {
  /** Why the remaining names stay mangled, with the cure. */
  failure: string | undefined;
  readonly #names = new Map<string, string>();

  /** A symbol that cannot be demangled stands for itself. Each call may start a process, so pass many. */
  namesOf(symbols: readonly string[]): string[] {
    const mangled = symbols.map(withoutModuleId);
    const unknown = [...new Set(mangled)].filter((symbol) => /^_Z[^\0\n]+$/.test(symbol) && !this.#names.has(symbol));
    while (unknown.length > 0 && !this.failure) {
      let bytes = 0;
      const count = unknown.findIndex((symbol) => {
        bytes += Buffer.byteLength(symbol) + 9;
        return bytes > BATCH_BYTES;
      });
      this.#run(unknown.splice(0, count + 1 || unknown.length));
    }
    return mangled.map((symbol) => this.#names.get(symbol) ?? symbol);
  }

  #run(symbols: string[]): void {
    const program = findProgram('c++filt', process.env, process.cwd());
    if (!program) {
      this.failure = 'c++filt is not on PATH; install binutils';
      return;
    }
    const names = this.#filter(program, symbols);
    // Only a template's name has a return type. Without parameters it is printed without that too.
    const starts = names.some((name) => name.includes('>('))
      ? this.#filter(program, ['--no-params', ...symbols])
      : names;
    for (const [index, symbol] of symbols.entries()) {
      const [name, start] = [names[index], starts[index]];
      if (name && start)
        this.#names.set(symbol, name.length > MAX_GROWTH * symbol.length ? symbol : respell(name, start));
    }
  }

  #filter(program: string, args: string[]): string[] {
    const run = (...flags: string[]) =>
      spawnSync('/bin/sh', [...WITH_LIMITS, program, '--no-verbose', ...flags, ...args], {
        encoding: 'utf8',
        maxBuffer: 64 << 20,
      });
    // Without this flag, symbols over 1 KiB are passed over. Older binutils have neither the limit nor the flag.
    let result = run('--no-recurse-limit');
    if (result.status === 1) result = run();
    if (result.status !== 0) this.failure = `${program} failed, or ran out of time or memory; try it on the symbols`;
    return result.stdout?.split('\n').slice(0, -1) ?? [];
  }
}
