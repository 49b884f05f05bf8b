// A seal ties a checked output to the facts of all its steps, less those about the files that passed
// between them. While they hold, the output needs no step: it is right as it is, or comes straight
// from the store. A header that a thousand sources include is one fact, and so one `stat`.
import fs from 'node:fs';
import path from 'node:path';
import { loadSettings } from '../../base/config.ts';
import { type Digest, digestOfRecord } from '../../base/digest.ts';
import { BUILD } from '../../base/install.ts';
import { processorId } from '../../base/machine.ts';
import { type RootFolders, Roots } from '../../base/roots.ts';
import { type Artifact, publish } from '../../engine/artifact.ts';
import type { Engine } from '../../engine/engine.ts';
import type { Request } from '../../engine/session.ts';
import { extraFileContents } from '../../engine/step-key.ts';
import { keyedVariables } from '../../inputs/environment.ts';
import { eachFact, type Fact, type Facts, InputResolver } from '../../inputs/facts.ts';
import type { ActionRecord, BuildRpc, Freshness, Wanted } from '../rpc.ts';
import { commonAndOwn, isOnDisk, NO_ROOTS } from './action-records.ts';
import { listUses, markUsed } from './uses.ts';

/** The key of a stored result that has nothing but facts. */
interface Part {
  roots: RootFolders;
  key: Digest;
}

interface UpToDateRecord {
  parts: Part[];
  artifact: Artifact;
  cpuMs: number;
  /** See uses.ts. */
  uses: Digest;
}

const MAX_RECORDS = 6;
/** Whoever turns a kind of reuse off must not be left with an output that it made. */
const OPTIMISATIONS = ['token_keys', 'arch_reuse', 'detach_host', 'cut_off', 'snapshots', 'device_link'] as const;

/** Holds all that a step's key has besides its command. The version of Kiln stands for the release rules' code. */
function keyMaker(engine: Engine, { cwd, env }: Request): (wanted: Wanted) => Digest {
  const settings = loadSettings(env, cwd);
  const extra = extraFileContents(new InputResolver(engine.files, cwd, env, NO_ROOTS), settings);
  const levers = OPTIMISATIONS.map((name) => settings[name]);
  const place = digestOfRecord([
    'seal',
    BUILD.id,
    cwd,
    keyedVariables(env, NO_ROOTS, true),
    processorId(),
    extra,
    levers,
  ]);
  return ({ plan, output }) => digestOfRecord([place, plan, output]);
}

export async function checkUpToDate(
  engine: Engine,
  request: Request,
  { wanted, restore }: BuildRpc['checkUpToDate']['ask'],
  settled: (output: string, savedMs: number) => void,
): Promise<Freshness[]> {
  const { recache, verify } = loadSettings(request.env, request.cwd);
  if (recache || verify) return wanted.map(() => 'stale');
  const keyOf = keyMaker(engine, request);
  const verdicts = new Map<Digest, boolean>();
  const holds = async ({ parts }: UpToDateRecord): Promise<boolean> => {
    for (const { roots, key } of parts) {
      if (!verdicts.has(key)) {
        const resolver = new InputResolver(engine.files, request.cwd, request.env, new Roots(roots));
        verdicts.set(key, (await engine.results.find(key, resolver, {}, () => true, 'local')) !== undefined);
      }
      if (!verdicts.get(key)) return false;
    }
    return true;
  };
  const judge = async (one: Wanted): Promise<Freshness> => {
    for (const markUpToDate of engine.store.readEntry<UpToDateRecord[]>(keyOf(one)) ?? []) {
      if (!(await holds(markUpToDate))) continue;
      await markUsed(engine.store, markUpToDate.uses);
      const isStored = engine.store.touch(markUpToDate.artifact.digest);
      if (isOnDisk(engine, one.output, markUpToDate.artifact)) {
        settled(one.output, 0);
        return 'unchanged';
      }
      if (!restore || !isStored) continue;
      request.signal.throwIfAborted();
      fs.mkdirSync(path.dirname(one.output), { recursive: true });
      await publish(engine.store, [{ path: one.output, content: markUpToDate.artifact }], request.umask);
      // Any verdict so far may have been about the file that was there.
      verdicts.clear();
      engine.counters.add('hits');
      settled(one.output, markUpToDate.cpuMs);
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
async function gather(
  engine: Engine,
  request: Request,
  actionRecords: ActionRecord[],
): Promise<Map<Roots, Facts> | undefined> {
  const passed = new Map(actionRecords.map(({ output, digest }) => [output, digest]));
  const groups = new Map<string, { resolver: InputResolver; facts: Facts; blobs: Set<Digest> }>();
  for (const actionRecord of actionRecords) {
    const roots = new Roots(actionRecord.roots);
    const resolver = new InputResolver(engine.files, request.cwd, request.env, roots);
    const group = groups.get(roots.id) ?? { resolver, facts: new Map(), blobs: new Set() };
    groups.set(roots.id, group);
    for (const blob of actionRecord.facts.filter((digest) => !group.blobs.has(digest))) {
      group.blobs.add(blob);
      const bytes = await engine.store.readBytes(blob);
      if (!bytes) return undefined;
      for (const [kind, subject, value] of JSON.parse(bytes.toString()) as Fact[]) {
        const made = passed.get(path.resolve(resolver.locate(subject)));
        const name = `${kind}:${subject}`;
        if (made ? /^(file|stat)$/.test(kind) && !value.startsWith(made) : (group.facts.get(name) ?? value) !== value)
          return undefined;
        if (!made) group.facts.set(name, value);
      }
    }
  }
  return new Map([...groups.values()].map(({ resolver, facts }) => [resolver.roots, facts]));
}

export async function markUpToDate(
  engine: Engine,
  request: Request,
  { wanted, actionRecords, cpuMs }: BuildRpc['markUpToDate']['ask'],
): Promise<boolean> {
  const published = engine.files.content(wanted.output);
  const digest = actionRecords.at(-1)?.digest;
  const groups = digest && published.startsWith(digest) ? await gather(engine, request, actionRecords) : undefined;
  if (!digest || !groups) return false;
  const parts: Part[] = [];
  for (const [{ list }, facts] of groups) {
    // A project's own facts are the likeliest to have changed, so they are looked at first.
    for (const some of commonAndOwn(eachFact(facts)).reverse()) {
      const named = some.map(([kind, subject, value]) => [`${kind}:${subject}`, value] as const);
      const key = digestOfRecord(['seal part', list, named.sort(([a], [b]) => (a < b ? -1 : 1))]);
      await engine.results.save(key, 'local', new Map(named), true);
      parts.push({ roots: Object.fromEntries(list), key });
    }
  }
  const key = keyMaker(engine, request)(wanted);
  const uses = await listUses(engine.store, actionRecords);
  const fresh: UpToDateRecord = { parts, cpuMs, uses, artifact: { digest, executable: published.endsWith('x') } };
  const others = (engine.store.readEntry<UpToDateRecord[]>(key) ?? []).filter(
    (other) => JSON.stringify(other.parts) !== JSON.stringify(parts),
  );
  engine.store.writeEntry(key, [fresh, ...others].slice(0, MAX_RECORDS));
  return true;
}
