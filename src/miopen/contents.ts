// Reading whole databases: list, verify, extract and merge.
import fs from 'node:fs';
import path from 'node:path';
import { digestOfRecord } from '../base/digest.ts';
import { errorMessage, InputError } from '../base/errors.ts';
import { statOf, writeAtomically } from '../base/files.ts';
import type { AmdTarget } from '../binary/amd-targets.ts';
import { type Blob, BlobCodec } from './blob.ts';
import { readCodeObject } from './code-object.ts';
import { KernelDatabase, type RowInfo, type RowKey } from './database.ts';
import { deviceOfKey, splitName } from './row.ts';

export interface Problem extends RowKey {
  file: string;
  id: number;
  message: string;
}

interface Visit {
  /** Rows that fail this are not even read. */
  wanted?(row: RowInfo): boolean;
  /** Throws if the row, whose size and MD5 are right, is bad in another way. */
  check?(row: RowInfo, code: Buffer): Promise<void>;
  use(row: RowInfo, blob: Blob, code: Buffer): void;
}

/** One blob is in memory at a time. Closes the database. */
async function visitRows(database: KernelDatabase, visit: Visit): Promise<Problem[]> {
  const problems: Problem[] = [];
  const codec = new BlobCodec();
  try {
    for (const row of database.rows()) {
      if (visit.wanted?.(row) === false) continue;
      let sound: [Blob, Buffer];
      try {
        const blob = database.blobOf(row);
        if (!blob) continue;
        sound = [blob, await codec.unpack(blob)];
        await visit.check?.(row, sound[1]);
      } catch (error) {
        const { id, name, args } = row;
        problems.push({ file: database.file, id, name, args, message: errorMessage(error) });
        continue;
      }
      visit.use(row, ...sound);
    }
    return problems;
  } finally {
    await codec.close();
    database.close();
  }
}

/** The GPU for which MIOpen would open a file of this name. Before gfx10 a processor has three digits. */
function deviceOfFile(file: string): AmdTarget | undefined {
  const pattern = /^(gfx(?:[6-9]|1\d)\d[0-9a-f])(_(?:no)?sramecc)?(_xnack)?(_\d+|[0-9a-f]{2,3})?\.u?kdb$/;
  const processor = pattern.exec(path.basename(file))?.[1];
  return processor === undefined ? undefined : { processor };
}

/** MIOpen must find the row by its key. The code has to suit the GPU in that key, and the one that the database is for. */
function rowCheck(database: KernelDatabase, device: AmdTarget | undefined): Visit['check'] {
  return async ({ id, name, args }, code) => {
    const [first] = database.idsOf({ name, args });
    if (first === undefined)
      throw new Error('a look-up does not find it: its key is not UTF-8 text, or the index lacks it');
    if (first !== id) throw new Error(`row ${first} has the same key, so MIOpen cannot make its index`);
    if (splitName(name).kernel === name) throw new Error('its name does not end in .o or .obj, so it is never found');
    const keyed = deviceOfKey(args);
    if (!keyed && !/\.mlir\.o(bj)?$/.test(name))
      throw new Error('its key does not end in -mcpu=GPU, so it is never found');
    await readCodeObject(code, [keyed ?? [], device ?? []].flat());
  };
}

const isNamed = (names: readonly string[], row: RowKey): boolean =>
  names.length === 0 || names.some((name) => row.name === name || splitName(row.name).kernel === name);

/** `names` are kernels' files; none means all. */
export function listRows(file: string, names: readonly string[]): RowInfo[] {
  const database = new KernelDatabase(file, 'read');
  try {
    return database.rows().filter((row) => isNamed(names, row));
  } finally {
    database.close();
  }
}

/** `faults` concern the file as a whole, and `problems` single rows. */
export async function verifyDatabase(file: string, device = deviceOfFile(file)) {
  const database = new KernelDatabase(file, 'read');
  const damage = database.damage();
  const faults = damage ? [`it is damaged (${damage}); remove it and build it again`] : [];
  if (file.endsWith('.kdb') && database.usesWriteAheadLog())
    faults.push('it is in WAL mode, which MIOpen cannot open in a read-only folder; copy it with kiln miopen merge');
  let sound = 0;
  const problems = await visitRows(database, { check: rowCheck(database, device), use: () => sound++ }).catch(
    (error) => (damage ? [] : Promise.reject(error)),
  );
  return { file, rows: sound + problems.length, faults, problems };
}

export async function extractRows(file: string, folder: string, names: readonly string[]) {
  const absent = names.find((name) => listRows(file, [name]).length === 0);
  if (absent !== undefined) throw new InputError(`${file} has no kernel ${absent}; see kiln miopen list`);
  if (statOf(folder)?.isDirectory() === false) throw new InputError(`--out ${folder} is a file; name a folder`);
  const extracted: (RowKey & { file: string })[] = [];
  const problems = await visitRows(new KernelDatabase(file, 'read'), {
    wanted: (row) => isNamed(names, row),
    use({ name, args }, _blob, code) {
      // A name comes from the database, so it must not be able to choose the folder.
      const { kernel } = splitName(name);
      const stem = kernel.replace(/^\.|[^\w.+-]/g, '_').slice(0, 200);
      const target = path.join(folder, `${stem}.${digestOfRecord([name, args]).slice(0, 12)}.hsaco`);
      writeAtomically(target, code);
      extracted.push({ name, args, file: target });
    },
  });
  return { extracted, problems };
}

/** Only rows that pass `verify` for the destination are copied. Among sources the first wins, or with `replace` the last. */
export async function mergeDatabases(files: readonly string[], into: string, replace: boolean) {
  const sources = files.map((file) => new KernelDatabase(file, 'read'));
  const isDestination = (file: string): boolean =>
    fs.existsSync(into) && fs.realpathSync(file) === fs.realpathSync(into);
  const destination = new KernelDatabase(into, replace ? 'replace' : 'keep');
  const report = { file: into, stored: 0, kept: 0, problems: [] as Problem[] };
  const added = new Set<string>();
  try {
    if (into.endsWith('.kdb')) destination.useRollbackJournal();
    for (const source of sources.filter(({ file }) => !isDestination(file))) {
      const problems = await visitRows(source, {
        wanted(row) {
          const kept = !replace && (added.has(digestOfRecord([row.name, row.args])) || destination.has(row));
          if (kept) report.kept += 1;
          return !kept;
        },
        check: rowCheck(source, deviceOfFile(into)),
        use(row, blob) {
          destination.add(row, blob);
          report.stored = added.add(digestOfRecord([row.name, row.args])).size;
        },
      });
      report.problems = report.problems.concat(problems);
    }
  } finally {
    destination.close();
  }
  return report;
}
