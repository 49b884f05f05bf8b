// Answers questions about files with as few system calls as soundness allows.
//
// A folder's ctime changes whenever an entry is added, removed or replaced, so one `stat` of a
// folder validates every remembered absence and link in it. A file's ctime changes on every
// write and cannot be set back, so one `stat` validates its remembered digest.
import fs from 'node:fs';
import path from 'node:path';
import { digestOfRecord } from '../base/digest.ts';
import { NeedsWorker } from '../base/errors.ts';
import { fileHolds, listIfPresent, statOf } from '../base/files.ts';
import type { Roots } from '../base/roots.ts';
import type { Store } from '../store/store.ts';
import { CONTENT_ID_VERSION, contentId, toolchainHolding } from './content-id.ts';
import { isFile, isFolder, same, settled, type Version, versionOf } from './file-version.ts';

export const ABSENT = '-';
export const FOLDER = 'd';
export const PRESENT = 'f';
/** The content of a file without read permission. It identifies nothing, so no key or stored result may hold it. */
export const UNREADABLE = 'unreadable';

interface Folder {
  path: string;
  round: number;
  /** Goes up whenever the entries may have changed. */
  version: number;
  stats: Version | undefined;
}

interface Entry {
  folder: Folder;
  folderVersion: number;
  kind: string;
  linkTarget: string;
  stats: Version | undefined;
  /** What has been worked out from this version of the content. */
  derived: Map<string, string> | undefined;
}

const MAX_ENTRIES = 120_000;
const MAX_DERIVED = 16;
/** Digests of files above this size, the compilers themselves, outlive the server. */
const WORTH_KEEPING = 2 << 20;
const NO_FOLDER: Version = { dev: 0, ino: 0, mode: 0, size: 0, ctimeMs: 0, mtimeMs: 0 };

function kindOf(stats: Version | undefined): string {
  return !stats ? ABSENT : isFolder(stats) ? FOLDER : PRESENT;
}

export const digestOfListing = (names: string[]): string => digestOfRecord(names.sort());

export class FileCache {
  readonly #entries = new Map<string, Entry>();
  readonly #folders = new Map<string, Folder>();
  #round = 0;

  #bytesRead = 0;

  /** Reading more than `bytesPerRound` throws `NeedsWorker`. What was read until then is remembered. */
  constructor(
    private readonly store: Store,
    private readonly bytesPerRound = Number.POSITIVE_INFINITY,
  ) {}

  /** Folders are looked at once per round. Start one before each batch of questions. */
  newRound(): void {
    this.#round += 1;
    this.#bytesRead = 0;
    if (this.#entries.size < MAX_ENTRIES) return;
    this.#entries.clear();
    this.#folders.clear();
  }

  kind(file: string): string {
    const entry = this.#entry(file);
    return entry.linkTarget ? kindOf(versionOf(file)) : entry.kind;
  }

  /** Empty when the path is not a symbolic link. */
  linkTarget(file: string): string {
    return this.#entry(file).linkTarget;
  }

  listing(folder: string): string {
    const read = (): string => digestOfListing(listIfPresent(folder));
    const stats = versionOf(folder);
    return stats ? this.#derive(folder, stats, 'listing', read) : ABSENT;
  }

  /** The content's identity (see content-id.ts), marked when the file can be run; else its kind. */
  content(file: string, roots?: Roots): string {
    const stats = versionOf(file);
    if (!stats || !isFile(stats)) return kindOf(stats);
    return this.#derive(file, stats, roots?.id ?? '', () => {
      try {
        return this.#contentId(file, stats, roots) + (stats.mode & 0o100 ? 'x' : '');
      } catch (error) {
        if (error instanceof NeedsWorker) throw error;
        return UNREADABLE;
      }
    });
  }

  holds(file: string, text: string): boolean {
    return this.derive(file, `holds ${text}`, () => (fileHolds(file, [text]) ? 'yes' : '')) !== '';
  }

  /** Remembers `compute` for as long as the file stays as it is. Empty when it is not a file. */
  derive(file: string, topic: string, compute: () => string): string {
    const stats = versionOf(file);
    return stats && isFile(stats) ? this.#derive(file, stats, topic, () => this.#read(stats, compute)) : '';
  }

  #read({ size }: Version, compute: () => string): string {
    this.#bytesRead += size;
    if (this.#bytesRead > this.bytesPerRound) throw new NeedsWorker();
    return compute();
  }

  #derive(file: string, stats: Version, topic: string, compute: () => string): string {
    const entry = this.#entries.get(file) ?? this.#entry(file);
    if (!entry.derived || !same(entry.stats, stats) || entry.derived.size > MAX_DERIVED) {
      entry.stats = settled(stats);
      entry.derived = new Map();
    }
    let value = entry.derived.get(topic);
    if (value === undefined) {
      value = compute();
      entry.derived.set(topic, value);
    }
    return value;
  }

  #contentId(file: string, stats: Version, roots: Roots | undefined): string {
    const read = (): string => this.#read(stats, () => contentId(file, stats.size, roots));
    const version = stats.size > WORTH_KEEPING && settled(stats);
    if (!version) return read();
    // A tool goes by several names, as in `bin/../nvvm/bin/cicc`, and is hashed once for them all.
    const place = [fs.realpathSync.native(file), toolchainHolding(file, roots)];
    const key = digestOfRecord(['content', CONTENT_ID_VERSION, place, version, roots?.id]);
    const known = this.store.readEntry<string>(key);
    if (known) return known;
    const id = read();
    try {
      if (same(versionOf(file), version)) this.store.writeEntry(key, id);
    } catch {
      // The next server hashes the file again.
    }
    return id;
  }

  #entry(file: string): Entry {
    let entry = this.#entries.get(file);
    if (!entry) {
      const parent = path.dirname(file);
      const folder = this.#folders.get(parent) ?? { path: parent, round: -1, version: 0, stats: undefined };
      this.#folders.set(parent, folder);
      entry = { folder, folderVersion: -1, kind: ABSENT, linkTarget: '', stats: undefined, derived: undefined };
      this.#entries.set(file, entry);
    }
    const { folder } = entry;
    if (folder.round !== this.#round) {
      const stats = versionOf(folder.path) ?? NO_FOLDER;
      if (!same(folder.stats, stats)) {
        folder.stats = settled(stats);
        folder.version += 1;
      }
      folder.round = this.#round;
    }
    if (entry.folderVersion !== folder.version) {
      const stats = statOf(file, false);
      entry.kind = kindOf(stats);
      entry.linkTarget = stats?.isSymbolicLink() ? fs.readlinkSync(file) : '';
      entry.folderVersion = folder.version;
    }
    return entry;
  }
}
