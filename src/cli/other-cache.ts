// What Kiln's answers as `ccache` and as `sccache` have in common.
import { type ParseArgsConfig, parseArgs } from 'node:util';
import { loadSettings } from '../base/config.ts';
import { errorMessage, InputError } from '../base/errors.ts';
import { readStatistics } from '../server/statistics.ts';
import { Store } from '../store/store.ts';
import { measure } from '../store/upkeep.ts';

/** The long name of each flag, with its letter if it has one, and `=` if it takes a value. */
export type Flags = Record<string, string>;

/** The flags in the order in which they were given. */
export function parseFlags(tool: string, flags: Flags, args: string[]): [name: string, value: string][] {
  const options: ParseArgsConfig['options'] = {};
  for (const [name, form] of Object.entries(flags)) {
    const short = form.replace('=', '');
    options[name] = { type: form.endsWith('=') ? 'string' : 'boolean', ...(short && { short }) };
  }
  try {
    const { tokens } = parseArgs({ args: args.length > 0 ? args : ['--help'], options, tokens: true });
    return tokens.flatMap((token) => (token.kind === 'option' ? [[token.name, token.value ?? '']] : []));
  } catch (error) {
    throw new InputError(
      `${errorMessage(error).split('. ')[0]}; ${tool} --help lists what Kiln answers under that name`,
    );
  }
}

export function helpFor(tool: string, flags: Flags): string {
  const rows = Object.entries(flags).map(([name, form]) => {
    const short = form.replace('=', '');
    return `    ${short ? `-${short},` : '   '} --${name}${form.endsWith('=') ? ' VALUE' : ''}`;
  });
  const usage = ['Usage:', `    ${tool} COMPILER ARGS…`, `    ${tool} OPTIONS`];
  return [`This is Kernel Kiln, called as ${tool}.`, '', ...usage, '', 'Options:', ...rows].join('\n');
}

const sum = (counts: Record<string, number>): number => Object.values(counts).reduce((all, one) => all + one, 0);

/** Kiln's counters in the other caches' terms. A partial hit is a miss there, since a compiler ran. */
export async function readTotals() {
  const { dir, max_size: maxBytes } = loadSettings(process.env, process.cwd());
  const store = new Store(dir);
  const { hits, partialHits, misses, failures, bypasses, remote, events } = await readStatistics(store, false);
  const { links = 0, 'does not compile': preprocessed = 0, disabled = 0, ...others } = bypasses;
  return {
    ...{ dir, maxBytes, ...(await measure(store)) },
    ...{ hits, partialHits, misses: misses + partialHits, failures, links, preprocessed, disabled },
    ...{ unsupported: sum(others), reasons: others, uncacheable: sum(bypasses) + failures },
    ...{ remote, remoteErrors: sum(remote.errors), storeErrors: events['store errors'] ?? 0 },
  };
}

export type Totals = Awaited<ReturnType<typeof readTotals>>;

export async function zeroTotals(): Promise<void> {
  await readStatistics(new Store(loadSettings(process.env, process.cwd()).dir), true);
}

export const percent = (part: number, whole: number): string => (whole > 0 ? (100 * part) / whole : 0).toFixed(2);
