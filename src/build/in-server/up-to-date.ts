// An up-to-date record ties a checked output to the facts of all its actions, less those about the files that
// passed between them. While they hold, the output needs no action: it is right as it is, or comes straight from
// the store. A header that a thousand sources include is then one `stat`, where a look-up of each compile needs a thousand.
import fs from 'node:fs';
import path from 'node:path';
import { type Digest, digestOfRecord } from '../../base/digest.ts';
import { BUILD } from '../../base/install.ts';
import { processorId } from '../../base/machine.ts';
import { NO_ROOTS, type RootFolders, Roots } from '../../base/roots.ts';
import { optimisationsIn } from '../../compile/call-key.ts';
import { type Artifact, isOnDisk, publish } from '../../engine/artifact.ts';
import { recall, remember } from '../../engine/memo.ts';
import type { LookupScope } from '../../engine/results.ts';
import { extraFileContents } from '../../engine/step-key.ts';
import type { Call, Reply } from '../../engine/types.ts';
import { keyedVariables } from '../../inputs/environment.ts';
import { addFact, eachFact, type Fact, type Facts, factsFrom, InputResolver } from '../../inputs/facts.ts';
import { watcherOf } from '../../inputs/watch-report.ts';
import { type ActionRecord, BUILD_TOOL, type BuildRpc, type Freshness, type Wanted } from '../rpc.ts';
import { commonAndOwn, listUses, markUsed } from './action-records.ts';

type Caller = Pick<Call, 'engine' | 'request' | 'settings'>;

/** The key of a stored result that has nothing but facts. */
interface Part {
  roots: RootFolders;
  key: Digest;
}

interface UpToDateRecord {
  parts: Part[];
  artifact: Artifact;
  cpuMs: number;
  /** See `listUses`. */
  uses: Digest;
}

const MAX_RECORDS = 6;
const MAX_PARTS = 20_000;
const DONE: Reply = { status: 0, stdout: '', stderr: '' };

function scopeOf(caller: Caller, roots: Roots): Caller & LookupScope {
  const { cwd, env } = caller.request;
  return { ...caller, resolver: new InputResolver(caller.engine.files, cwd, env, roots), conditionalInputs: {} };
}

/** The key holds all that an action's has besides its command. Kiln's own version is in it for the release rules' code. */
function keyMaker(caller: Caller): (wanted: Wanted) => Digest {
  const { request, settings } = caller;
  const variables = keyedVariables(request.env, NO_ROOTS, true);
  const extra = extraFileContents(scopeOf(caller, NO_ROOTS).resolver, settings);
  const place = digestOfRecord([
    'up to date',
    BUILD.id,
    [request.cwd, request.env.PWD],
    variables,
    processorId(),
    extra,
    optimisationsIn(settings),
  ]);
  return ({ plan, output }) => digestOfRecord([place, plan, output]);
}

export async function checkUpToDate(
  caller: Caller,
  { wanted, restore }: BuildRpc['checkUpToDate']['ask'],
): Promise<Freshness[]> {
  const { engine, request, settings } = caller;
  // Inside `kiln exec`, each action must report its inputs.
  if (settings.recache || settings.verify || settings.disable || watcherOf(request.pid))
    return wanted.map(() => 'stale');
  const keyOf = keyMaker(caller);
  const verdicts = new Map<Digest, boolean>();
  const recordHit = async (output: string, savedMs: number): Promise<void> => {
    const observer = engine.observe(request, 'output', settings, BUILD_TOOL);
    observer.name({ outputs: [output] });
    observer.hit(savedMs);
    if (restore) await observer.finish(DONE);
  };
  const holds = async ({ parts }: UpToDateRecord): Promise<boolean> => {
    for (const { roots, key } of parts) {
      if (!verdicts.has(key)) verdicts.set(key, (await recall(scopeOf(caller, new Roots(roots)), key)) !== undefined);
      if (!verdicts.get(key)) return false;
    }
    return true;
  };
  const judge = async (one: Wanted): Promise<Freshness> => {
    for (const record of engine.store.readEntry<UpToDateRecord[]>(keyOf(one)) ?? []) {
      if (!(await holds(record))) continue;
      await markUsed(engine.store, record.uses);
      const isStored = engine.store.touch(record.artifact.digest);
      if (isOnDisk(engine.files, one.output, record.artifact)) {
        await recordHit(one.output, 0);
        return 'unchanged';
      }
      if (!restore || !isStored) continue;
      request.signal.throwIfAborted();
      fs.mkdirSync(path.dirname(one.output), { recursive: true });
      await publish(engine.store, [{ path: one.output, content: record.artifact }], request.umask);
      // Any verdict so far may have been about the file that was there.
      verdicts.clear();
      engine.counters.add('hits');
      await recordHit(one.output, record.cpuMs);
      return 'restored';
    }
    return 'stale';
  };
  const states = new Map<string, Freshness>();
  for (const one of wanted) {
    const waits = one.needs.some((output) => (states.get(output) ?? 'stale') === 'stale');
    // A damaged blob or a folder that cannot be written is left for the steps to mend or report.
    states.set(one.output, waits ? 'stale' : await judge(one).catch(() => 'stale' as const));
  }
  return [...states.values()];
}

/** Undefined when the steps did not all see the same files. */
async function gather(caller: Caller, actionRecords: ActionRecord[]): Promise<Map<Roots, Facts> | undefined> {
  const passed = new Map(actionRecords.map(({ output, digest }) => [output, digest]));
  const groups = new Map<string, { resolver: InputResolver; facts: Facts; blobs: Set<Digest> }>();
  for (const actionRecord of actionRecords) {
    const roots = new Roots(actionRecord.roots);
    const { resolver } = scopeOf(caller, roots);
    const group = groups.get(roots.id) ?? { resolver, facts: new Map(), blobs: new Set() };
    groups.set(roots.id, group);
    for (const blob of actionRecord.facts.filter((digest) => !group.blobs.has(digest))) {
      group.blobs.add(blob);
      const bytes = await caller.engine.store.readBytes(blob);
      if (!bytes) return undefined;
      for (const [kind, subject, value] of JSON.parse(bytes.toString()) as Fact[]) {
        const made = passed.get(path.resolve(resolver.locate(subject)));
        const differs = made
          ? /^(file|stat)$/.test(kind) && !value.startsWith(made)
          : !addFact(group.facts, [kind, subject, value]);
        if (differs) return undefined;
      }
    }
  }
  return new Map([...groups.values()].map(({ resolver, facts }) => [resolver.roots, facts]));
}

export async function markUpToDate(
  caller: Caller,
  { wanted, actionRecords, cpuMs }: BuildRpc['markUpToDate']['ask'],
): Promise<boolean> {
  const { engine, request, settings } = caller;
  // This record lets `kiln why` get from a product to its actions.
  const observer = engine.observe(request, 'product', settings, BUILD_TOOL);
  observer.name({ outputs: [wanted.output], parts: actionRecords.slice(-MAX_PARTS).map(({ output }) => output) });
  await observer.finish(DONE);
  const published = engine.files.content(wanted.output);
  const digest = actionRecords.at(-1)?.digest;
  const groups = digest && published.startsWith(digest) ? await gather(caller, actionRecords) : undefined;
  if (!digest || !groups) return false;
  const parts: Part[] = [];
  for (const [{ list }, facts] of groups) {
    // A project's own facts are the likeliest to have changed, so they are looked at first.
    for (const some of commonAndOwn(eachFact(facts)).reverse()) {
      const named = [...factsFrom(some)];
      const key = digestOfRecord(['seal part', list, named.sort(([a], [b]) => (a < b ? -1 : 1))]);
      await remember(scopeOf(caller, NO_ROOTS), key, new Map(named), true);
      parts.push({ roots: Object.fromEntries(list), key });
    }
  }
  const key = keyMaker(caller)(wanted);
  const uses = await listUses(engine.store, actionRecords);
  const fresh: UpToDateRecord = { parts, cpuMs, uses, artifact: { digest, executable: published.endsWith('x') } };
  const others = (engine.store.readEntry<UpToDateRecord[]>(key) ?? []).filter(
    (other) => JSON.stringify(other.parts) !== JSON.stringify(parts),
  );
  engine.store.writeEntry(key, [fresh, ...others].slice(0, MAX_RECORDS));
  return true;
}
