// Lists of facts, kept as blobs so that a build can refer to them by digest.
import { Roots } from '../../base/roots.ts';
import type { Artifact } from '../../engine/artifact.ts';
import type { Engine } from '../../engine/engine.ts';
import type { Request } from '../../engine/session.ts';
import { type Fact, InputResolver } from '../../inputs/facts.ts';
import type { ActionRecord } from '../rpc.ts';

export const NO_ROOTS = new Roots({});

export function rootlessResolver({ files }: Engine, { cwd, env }: Request): InputResolver {
  return new InputResolver(files, cwd, env, NO_ROOTS);
}

/** Whether a file is this artifact. It costs one `stat` for as long as the file stays as it is. */
export function isOnDisk({ files }: Engine, file: string, { digest, executable }: Artifact): boolean {
  return files.content(file) === digest + (executable ? 'x' : '');
}

/** The facts about the system and the toolchain, which many steps and outputs have in common, then the rest. */
export function commonAndOwn(facts: Iterable<Fact>): [Fact[], Fact[]] {
  const lists: [Fact[], Fact[]] = [[], []];
  for (const fact of facts) {
    const [kind, subject] = fact;
    // These say where else a result may be used, and a seal is used only where it was made.
    if (kind === 'given' || kind === 'root' || kind === 'env') continue;
    lists[subject[0] === '/' || subject.startsWith('\0T') ? 0 : 1].push(fact);
  }
  return lists;
}

export async function recordAction(
  engine: Engine,
  resolver: InputResolver,
  facts: Iterable<Fact>,
  made: Omit<ActionRecord, 'roots' | 'facts'>,
): Promise<ActionRecord | undefined> {
  let actionRecord: ActionRecord | undefined;
  await engine.tryStoring(async () => {
    const blobs = commonAndOwn(resolver.inThisEnvironment(facts)).map((list) =>
      engine.store.putBytes(Buffer.from(JSON.stringify(list))),
    );
    actionRecord = { roots: Object.fromEntries(resolver.roots.list), facts: await Promise.all(blobs), ...made };
  });
  return actionRecord;
}
