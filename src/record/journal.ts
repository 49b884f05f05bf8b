// The journal of calls: gathered in memory, appended in batches, and trimmed to its size. Each server
// appends to a file of its own. Nothing here may fail a build, so a batch that cannot be written is dropped.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { frame, makeFolder, recordsFolder, trim } from './folder.ts';
import type { RecordedCall } from './format.ts';
import { KeyHistory } from './key-history.ts';
import { Exits, Origins } from './processes.ts';

const BATCH_MS = 1000;
const BATCH_BYTES = 128 << 10;
/** Past this, the disk is not keeping up. */
const MAX_PENDING_BYTES = 8 << 20;
/** The rest of KILN_RECORDS_SIZE is for the key history. */
const JOURNAL_SHARE = 0.25;
const SEGMENTS = 16;

export class Journal {
  readonly keyHistory: KeyHistory;
  readonly origins = new Origins();
  readonly exits = new Exits();
  readonly #folder: string;
  readonly #server = randomUUID().slice(0, 8);
  #calls = 0;
  #lines: string[] = [];
  #pendingBytes = 0;
  #limit = 0;
  #segment: { file: string; bytes: number } | undefined;
  #timer: NodeJS.Timeout | undefined;
  #writing: Promise<void> = Promise.resolve();

  constructor(storeDir: string) {
    this.#folder = recordsFolder(storeDir);
    this.keyHistory = new KeyHistory(this.#folder);
  }

  nextId(): string {
    return `${this.#server}.${this.#calls++}`;
  }

  /** The latest call sets the limit. */
  add(call: RecordedCall, limit: number): void {
    this.#limit = limit;
    const before = this.#pendingBytes;
    if (before > MAX_PENDING_BYTES) return;
    const line = frame(call);
    this.#lines.push(line);
    this.#pendingBytes += line.length;
    if (before < BATCH_BYTES && this.#pendingBytes >= BATCH_BYTES) setImmediate(() => void this.flush());
    this.#timer ??= setTimeout(() => void this.flush(), BATCH_MS).unref();
  }

  /** Never rejects. */
  flush(): Promise<void> {
    this.exits.poll();
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#writing = this.#writing.then(async () => {
      await this.#append().catch(() => {
        // A line may have been left cut short, and must not swallow the next.
        this.#segment = undefined;
      });
      await this.keyHistory.flush(this.#limit * (1 - JOURNAL_SHARE)).catch(() => {});
    });
    return this.#writing;
  }

  async #append(): Promise<void> {
    const lines = this.#lines.splice(0);
    this.#pendingBytes = 0;
    if (lines.length === 0) return;
    const room = this.#limit * JOURNAL_SHARE;
    await makeFolder(this.#folder, 'calls');
    for (let at = 0; at < lines.length; ) {
      if (!this.#segment || this.#segment.bytes >= room / SEGMENTS) {
        await trim(`${this.#folder}/calls`, room - (2 * room) / SEGMENTS);
        this.#segment = { file: `${this.#folder}/calls/${Date.now()}-${this.nextId()}`, bytes: 0 };
      }
      const segment = this.#segment;
      // The file may have been cut short since the last batch.
      let text = '\n';
      do {
        const line = lines[at++] ?? '';
        text += line;
        segment.bytes += Buffer.byteLength(line);
      } while (at < lines.length && segment.bytes < room / SEGMENTS);
      await fs.promises.appendFile(segment.file, text);
    }
  }
}
