// The last few keys of each output, which a miss is compared with. They are kept apart from the results,
// so that after an eviction they can still tell that there was one.
import fs from 'node:fs';
import { LRUCache } from 'lru-cache';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { readIfPresent } from '../base/files.ts';
import type { RootFolders } from '../base/roots.ts';
import type { KeyBreakdown } from '../engine/types.ts';
import { diskSpace } from '../store/store.ts';
import { frame, makeFolder, trim, unframe } from './folder.ts';

export interface EarlierStep {
  name: string;
  key: Digest;
  outline: KeyBreakdown;
  notStored?: string | undefined;
}

export interface EarlierCall extends Omit<EarlierStep, 'name'> {
  /** The blob of its facts. */
  facts?: Digest | undefined;
  roots?: RootFolders;
  steps: EarlierStep[];
  /** Absolute. */
  output: string;
  /** The id of the build that made it. */
  origin: string;
  costMs: number;
  /** Names the source, in any checkout of its project. */
  family: string;
}

export interface KeyUse {
  /** Names the output. */
  slot: string;
  /** Tells a result from the output's others. */
  identity: string;
  /** A hit keeps what is known of the compile that made its result. */
  hit: boolean;
  /** A function is called only if the output's history changes. */
  earlierCall: EarlierCall | (() => EarlierCall);
}

export const earlierCallOf = ({ earlierCall }: KeyUse): EarlierCall =>
  typeof earlierCall === 'function' ? earlierCall() : earlierCall;

const GENERATIONS = 3;
const RELATIVES = 24;
const SHARDS = 16;
const identityOf = ({ key, facts }: EarlierCall): string => `${key} ${facts}`;
const topicOf = (family: string): string[] => ['source', family.slice(family.lastIndexOf('/') + 1)];

export class KeyHistory {
  /** The identity of each output's latest result, so that a repeated hit costs nothing. */
  readonly #latest = new LRUCache<string, string>({ maxSize: 20_000, sizeCalculation: () => 1 });
  #pending: KeyUse[] = [];
  /** Contents that have yet to be written, by file. */
  readonly #unwritten = new Map<string, unknown[]>();
  /** Bytes written to each shard since it was trimmed. */
  readonly #written = new Map<string, number>();

  constructor(private readonly records: string) {}

  note(use: KeyUse): void {
    if (use.hit && this.#latest.get(use.slot) === use.identity) return;
    this.#latest.set(use.slot, use.identity);
    this.#pending.push(use);
  }

  latest(slot: string): EarlierCall | undefined {
    this.#absorb();
    return this.#read<EarlierCall>(['output', slot])[0];
  }

  /** The latest compile of each output whose source has the same file name as this family's. */
  relatives(family: string): EarlierCall[] {
    this.#absorb();
    return this.#read<string>(topicOf(family)).flatMap((slot) => this.latest(slot) ?? []);
  }

  async flush(limit: number): Promise<void> {
    this.#absorb();
    const shards = new Set<string>();
    for (const [name, content] of [...this.#unwritten]) {
      const file = `${this.records}/${name}`;
      const shard = name.slice(0, name.lastIndexOf('/'));
      try {
        if (!shards.has(shard)) await makeFolder(this.records, shard);
        shards.add(shard);
        // A half-written file fails its checksum, so no temporary is needed, and a killed server leaves none.
        // Writing over the old file would make ext4 write the new one out at once.
        await fs.promises.rm(file, { force: true });
        const text = frame(content);
        await fs.promises.writeFile(file, text);
        this.#written.set(shard, (this.#written.get(shard) ?? Number.POSITIVE_INFINITY) + diskSpace(text.length));
      } catch {
        // The next miss of this output is explained less well.
      }
      if (this.#unwritten.get(name) === content) this.#unwritten.delete(name);
    }
    for (const shard of shards) {
      // Once in a server's life, then each time that the shard may have grown by a twentieth.
      if ((this.#written.get(shard) ?? 0) < limit / SHARDS / 20) continue;
      this.#written.set(shard, 0);
      await trim(`${this.records}/${shard}`, (limit / SHARDS) * 0.95);
    }
  }

  #absorb(): void {
    for (const use of this.#pending.splice(0)) {
      const { slot, identity, hit } = use;
      const known = this.#read<EarlierCall>(['output', slot]);
      const same = hit ? known.find((one) => identityOf(one) === identity) : undefined;
      if (same && same === known[0]) continue;
      const earlierCall = earlierCallOf(use);
      const topic = topicOf(earlierCall.family);
      const older = known.filter((one) => identityOf(one) !== identity);
      this.#unwritten.set(nameOf(['output', slot]), [same ?? earlierCall, ...older].slice(0, GENERATIONS));
      const slots = this.#read<string>(topic);
      if (!slots.includes(slot)) this.#unwritten.set(nameOf(topic), [slot, ...slots].slice(0, RELATIVES));
    }
  }

  #read<T>(topic: string[]): T[] {
    const name = nameOf(topic);
    const content = this.#unwritten.get(name) ?? unframe(String(readIfPresent(`${this.records}/${name}`) ?? ''));
    return Array.isArray(content) ? content : [];
  }
}

function nameOf(topic: string[]): string {
  const digest = digestOfRecord(topic);
  return `keys/${digest[0]}/${digest.slice(1, 32)}`;
}
