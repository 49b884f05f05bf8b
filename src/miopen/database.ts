// MIOpen's kernel database: one SQLite table. Its format and its version are MIOpen's.
import fs from 'node:fs';
import path from 'node:path';
import Sqlite from 'libsql';
import { errorMessage, InputError } from '../base/errors.ts';
import { statOf } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import type { Blob } from './blob.ts';

/** What MIOpen looks a kernel up by, byte for byte. */
export interface RowKey {
  name: string;
  args: string;
}

export interface RowInfo extends RowKey {
  id: number;
  md5: string;
  /** Of the code object. */
  size: number;
  storedSize: number;
}

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS kern_db (
    id INTEGER PRIMARY KEY ASC, kernel_name TEXT NOT NULL, kernel_args TEXT NOT NULL,
    kernel_blob BLOB NOT NULL, kernel_hash TEXT NOT NULL, uncompressed_size INT NOT NULL);
  CREATE UNIQUE INDEX IF NOT EXISTS idx_kern_db ON kern_db(kernel_name, kernel_args);`;
const COLUMNS = 'kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size';
/** MIOpen holds the lock only while it writes one row. */
const BUSY_MS = 60_000;
const BATCH = { rows: 256, bytes: 8 << 20, ms: 500 };

/** The library aborts on text that is not UTF-8, so text is read as bytes. */
const textOf = (bytes: unknown): string => Buffer.from((bytes ?? []) as Uint8Array).toString();

export class KernelDatabase {
  readonly #sqlite: Sqlite.Database;
  readonly #statements = new Map<string, Sqlite.Statement>();
  #batch: [RowKey, Blob][] = [];
  #batchBytes = 0;
  #timer: NodeJS.Timeout | undefined;
  #failure: unknown;

  /** Any mode but `read` creates the file, and says what becomes of a row that is there already. */
  constructor(
    readonly file: string,
    private readonly mode: 'read' | 'keep' | 'replace',
  ) {
    if (mode === 'read' && !statOf(file)?.isFile()) throw new InputError(`${file} is not a file; name a .ukdb or .kdb`);
    try {
      if (mode !== 'read') fs.mkdirSync(path.dirname(file), { recursive: true });
      this.#sqlite = new Sqlite(path.resolve(file));
      this.#sqlite.exec(`PRAGMA busy_timeout = ${BUSY_MS}; PRAGMA query_only = ${mode === 'read'}`);
      const [tables] = this.#one("SELECT count(*) FROM sqlite_master WHERE type = 'table'", []) ?? [];
      // Another program's database is refused before anything is added to it.
      if (tables || mode === 'read') this.#one(`SELECT count(*) FROM (SELECT ${COLUMNS} FROM kern_db LIMIT 0)`, []);
      if (mode !== 'read') this.#sqlite.exec(`BEGIN IMMEDIATE; ${SCHEMA} COMMIT`);
    } catch (error) {
      const cure = /not a database|no such/.test(errorMessage(error))
        ? "name one of MIOpen's kernel databases, unpacked"
        : 'check that it is whole, and that you may write to it and its folder';
      throw new InputError(`cannot open ${file} as a kernel database (${errorMessage(error)}); ${cure}`);
    }
  }

  /** A system database is read from a read-only folder, where SQLite cannot use a write-ahead log. */
  useRollbackJournal(): void {
    this.#guarded(() => this.#sqlite.exec('PRAGMA journal_mode = DELETE'));
  }

  has({ name, args }: RowKey): boolean {
    const sql = 'SELECT 1 FROM kern_db WHERE kernel_name = ? AND kernel_args = ?';
    return this.#guarded(() => this.#one(sql, [name, args])) !== undefined;
  }

  /** The rows that a look-up of this key finds, made as MIOpen makes it. */
  idsOf({ name, args }: RowKey): number[] {
    const sql = 'SELECT rowid FROM kern_db WHERE kernel_name = ? AND kernel_args = ?';
    return (this.#guarded(() => this.#prepare(sql).raw().all([name, args])) as unknown[][]).map(([id]) => Number(id));
  }

  /** What SQLite finds wrong with the file's pages and indexes. */
  damage(): string | undefined {
    try {
      const verdict = textOf(this.#one('SELECT CAST(integrity_check AS BLOB) FROM pragma_integrity_check(1)', [])?.[0]);
      return verdict === 'ok' ? undefined : verdict.replace(/^\*\*\*.*\n/, '').split('\n')[0];
    } catch (error) {
      return errorMessage(error);
    }
  }

  usesWriteAheadLog(): boolean {
    return this.#guarded(() => this.#one('PRAGMA journal_mode', []))?.[0] === 'wal';
  }

  rows(): RowInfo[] {
    const sql = `SELECT rowid, CAST(kernel_name AS BLOB), CAST(kernel_args AS BLOB), CAST(kernel_hash AS BLOB),
      CAST(uncompressed_size AS INT), length(kernel_blob) FROM kern_db ORDER BY rowid`;
    const rows = this.#guarded(() => this.#prepare(sql).raw().all([])) as unknown[][];
    return rows.map(([id, name, args, md5, size, storedSize]) => ({
      id: Number(id),
      name: textOf(name),
      args: textOf(args),
      md5: textOf(md5),
      size: Number(size || storedSize),
      storedSize: Number(storedSize),
    }));
  }

  /** Undefined when a running MIOpen has replaced the row since it was listed. */
  blobOf({ id }: RowInfo): Blob | undefined {
    const sql = `SELECT CAST(kernel_blob AS BLOB), CAST(kernel_hash AS BLOB), CAST(uncompressed_size AS INT)
      FROM kern_db WHERE rowid = ?`;
    const row = this.#guarded(() => this.#one(sql, [id]));
    return row && { bytes: Buffer.from((row[0] ?? []) as Uint8Array), md5: textOf(row[1]), size: Number(row[2]) };
  }

  /** Rows are committed in small batches: an interrupted run keeps its work, and MIOpen is never locked out for long. */
  add(key: RowKey, blob: Blob): void {
    if (this.#failure) throw this.#failure;
    this.#batch.push([key, blob]);
    this.#batchBytes += blob.bytes.length;
    if (this.#batch.length >= BATCH.rows || this.#batchBytes >= BATCH.bytes) this.#commit();
    else this.#timer ??= setTimeout(() => this.#commit(), BATCH.ms);
  }

  close(): void {
    this.#commit();
    // So that the main file alone is complete, unless a reader is in the way.
    if (this.mode !== 'read' && !this.#failure)
      this.#guarded(() => this.#sqlite.exec('PRAGMA wal_checkpoint(PASSIVE)'));
    this.#sqlite.close();
    if (this.#failure) throw this.#failure;
  }

  /** A failure is kept for the next `add` or `close`, since a timer has nobody to throw to. */
  #commit(): void {
    clearTimeout(this.#timer);
    const batch = this.#batch;
    [this.#batch, this.#batchBytes, this.#timer] = [[], 0, undefined];
    if (batch.length === 0) return;
    const into = `INTO kern_db (${COLUMNS}) VALUES (?, ?, ?, ?, ?)`;
    // `OR IGNORE` would also pass over a row that breaks another constraint.
    const sql =
      this.mode === 'replace' ? `REPLACE ${into}` : `INSERT ${into} ON CONFLICT (kernel_name, kernel_args) DO NOTHING`;
    try {
      this.#guarded(() => {
        this.#sqlite.exec('BEGIN IMMEDIATE');
        for (const [{ name, args }, { bytes, md5, size }] of batch)
          this.#prepare(sql).run([name, args, bytes, md5, size]);
        this.#sqlite.exec('COMMIT');
      });
    } catch (error) {
      this.#failure = error;
      if (this.#sqlite.inTransaction) this.#sqlite.exec('ROLLBACK');
    }
  }

  #prepare(sql: string): Sqlite.Statement {
    return memoized(this.#statements, sql, () => this.#sqlite.prepare(sql));
  }

  #one(sql: string, values: unknown[]): unknown[] | undefined {
    return this.#prepare(sql).raw().get(values) as unknown[] | undefined;
  }

  #guarded<T>(action: () => T): T {
    try {
      return action();
    } catch (error) {
      throw new Error(
        `${this.file}: ${errorMessage(error)}; check the disk, the file and any program that has it open`,
      );
    }
  }
}
