// How one user's servers share memory: each writes what it uses to a file in the private folder, and reads the others'.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { listIfPresent, readIfPresent } from '../base/files.ts';
import { temporaryIn } from '../base/temporary.ts';

/** The memory of one running job. */
export interface Claim {
  /** The ids of the memory limits that it counts against. */
  limits: string[];
  admittedAt: number;
  /** The less urgent are stopped first. */
  urgency: number;
  expectedBytes: number;
  residentBytes: number;
  isAsleep: boolean;
}

export interface MemoryUse {
  claims: Claim[];
  /** The limits on which an overdue job waits, and since when it has waited. */
  overdue: [limit: string, since: number][];
  /** The memory of its parked front ends, and the limits that this counts against. */
  parked: { bytes: number; limits: string[] };
}

export interface Peers {
  read(): MemoryUse[];
  /** Call at least once a second. */
  publish(use: MemoryUse): void;
}

/** The number is the format's, since the servers may be of different versions. */
const PREFIX = 'kiln-memory1-';
const REFRESH_MS = 500;
/** A server that has not written for this long is dead or suspended, and nobody waits for it. */
const STALE_MS = 5000;

type Published = MemoryUse & { at: number };

export const isUnused = ({ claims, overdue, parked }: MemoryUse): boolean =>
  claims.length + overdue.length + parked.bytes === 0;

export class PeerFiles implements Peers {
  readonly #name = `${PREFIX}${process.pid}-${randomUUID()}`;
  #descriptor: number | undefined;
  #written = { text: '', at: 0 };
  #lastRead = new Map<string, Published | undefined>();

  constructor(private readonly folder: string) {}

  read(): MemoryUse[] {
    const names = listIfPresent(this.folder).filter((name) => name.startsWith(PREFIX) && name !== this.#name);
    this.#lastRead = new Map(names.map((name) => [name, this.#readFile(name)]));
    return [...this.#lastRead.values()].flatMap((use) => (use && Math.abs(Date.now() - use.at) < STALE_MS ? use : []));
  }

  publish(use: MemoryUse): void {
    const [text, at] = [isUnused(use) ? '' : JSON.stringify(use), Date.now()];
    if (text === this.#written.text && (!text || Math.abs(at - this.#written.at) < REFRESH_MS)) return;
    try {
      this.#descriptor ??= fs.openSync(temporaryIn(this.folder, this.#name), 'w', 0o600);
      // The first line is overwritten in place: a rename or a truncation would make ext4 write the file out each time.
      fs.writeSync(this.#descriptor, `${JSON.stringify({ ...use, at })}\n`, 0);
      this.#written = { text, at };
    } catch {
      // The folder is full or gone. The other servers then do not count this one.
    }
  }

  #readFile(name: string): Published | undefined {
    try {
      return JSON.parse(String(readIfPresent(`${this.folder}/${name}`)).split('\n', 1)[0] ?? '');
    } catch {
      // Its server is writing it.
      return this.#lastRead.get(name);
    }
  }
}
