// A call that comes from inside `kiln exec` or a Python `Step` runs in the server, where their tracer cannot see it.
// So the server adds the call's inputs and outputs to the tracer's report, before it replies.
import { findProgram } from '../base/programs.ts';
import type { MaskedPath } from '../base/roots.ts';
import type { Fact } from '../inputs/facts.ts';
import { EVENT, EventList, watcherOf } from '../inputs/watch-report.ts';
import type { CallKey, Context, Request } from './types.ts';

const NOT_STORED = 'a call of Kiln inside it was not stored';

function addSearch(list: EventList, { resolver, request }: Context, name: string): void {
  for (const place of name.includes('/') ? [name] : resolver.searchPath.map((folder) => `${folder}/${name}`)) {
    list.add(EVENT.read, place);
    if (findProgram(place, request.env, request.cwd)) return;
  }
}

function addFact(list: EventList, context: Context, [kind, subject]: Fact): void {
  const spelled = (name: MaskedPath): string => context.resolver.roots.text.expand(name);
  if (kind === 'file' || kind === 'device' || kind === 'names') list.add(EVENT.read, spelled(subject));
  else if (kind === 'stat' || kind === 'stamp') list.add(EVENT.stat, spelled(subject));
  else if (/^(kind|link|canonical|shape)$/.test(kind)) list.add(EVENT.probe, spelled(subject));
  else if (kind === 'list') list.add(EVENT.list, spelled(subject));
  else if (kind === 'entries') list.add(EVENT.list, JSON.parse(subject)[0]);
  else if (kind === 'modules') list.add(EVENT.findModules, JSON.parse(subject)[0]);
  else if (kind === 'which') addSearch(list, context, subject);
  else if (kind === 'env' || kind === 'variable') list.remark(EVENT.variable, subject);
  else if (kind === 'processor') list.add(EVENT.read, '/proc/cpuinfo');
  else if (kind === 'today') list.remark(EVENT.unknown, NOT_STORED);
}

/** Does nothing unless the client is traced. It throws if the report cannot be written, and the client then does the work itself. */
export function reportToWatcher({ pid, cwd }: Request, fill: (list: EventList) => void): void {
  const watcher = watcherOf(pid);
  if (!watcher) return;
  const list = new EventList(-pid, cwd);
  fill(list);
  list.appendTo(watcher);
}

/** What is in the call's key need not be among its facts. `facts` is undefined if they are not all known. */
export function addInputs(list: EventList, context: Context, key: CallKey, facts: Iterable<Fact> | undefined): void {
  const { argv } = context.request;
  if (!facts) list.remark(EVENT.unknown, NOT_STORED);
  if (argv[0]) addSearch(list, context, argv[0]);
  for (const word of argv) if (word.startsWith('@')) list.add(EVENT.read, word.slice(1));
  if (argv.some((word) => word.includes('=native'))) list.add(EVENT.read, '/proc/cpuinfo');
  for (const [kind, subject] of key.breakdown().parts) {
    if (kind === 'source' || kind === 'input') addFact(list, context, ['file', subject as MaskedPath, '']);
    if (kind === 'variable') list.remark(EVENT.variable, subject);
  }
  for (const fact of facts ?? []) addFact(list, context, fact);
}

export function reportNestedCall(
  context: Context,
  key: CallKey,
  facts: Iterable<Fact> | undefined,
  outputs: readonly { path: string }[],
): void {
  reportToWatcher(context.request, (list) => {
    addInputs(list, context, key, facts);
    for (const { path } of outputs) list.add(EVENT.overwrite, path);
  });
}
