// Replaces a set of outputs: all of them, or on an error none.
import fs from 'node:fs';
import { attempt } from './errors.ts';
import { statOf, temporaryBeside } from './files.ts';

export interface Replacement {
  /** Gives a name beside `target`. The file or folder that the caller makes there takes the target's place. */
  stage(target: string): string;
  remove(target: string): void;
  /** Rolls back a change of the caller's own. */
  onFailure(undo: () => void): void;
}

/** For clearing up, where one failure must not stop the rest. */
export function tryEach(actions: (() => void)[]): void {
  for (const action of actions) attempt(action);
}

/** Also removes folders that were made read-only. */
export function removeTree(root: string): void {
  try {
    fs.rmSync(root, { recursive: true, force: true });
  } catch (error) {
    if (!statOf(root, false)?.isDirectory()) throw error;
    fs.chmodSync(root, 0o700);
    for (const name of fs.readdirSync(root)) removeTree(`${root}/${name}`);
    fs.rmdirSync(root);
  }
}

/** Nothing old changes until `prepare` has ended. If the process is killed, an output may be missing, but none is half there. */
export async function replaceTogether(prepare: (replacement: Replacement) => Promise<void>): Promise<void> {
  const changes: [target: string, staged?: string][] = [];
  const temporaries: string[] = [];
  const undos: (() => void)[] = [];
  const beside = (file: string): string => temporaries[temporaries.push(temporaryBeside(file)) - 1] as string;
  const rename = (from: string, to: string): void => {
    fs.renameSync(from, to);
    undos.push(() => fs.renameSync(to, from));
  };
  try {
    await prepare({
      stage(target) {
        const staged = beside(target);
        undos.push(() => removeTree(staged));
        changes.push([target, staged]);
        return staged;
      },
      remove: (target) => void changes.push([target]),
      onFailure: (undo) => void undos.push(undo),
    });
    for (const [target, staged] of changes) {
      // Renaming over a file would make ext4 write the new one out first, which takes longer than a whole hit.
      if (statOf(target, false)) rename(target, beside(target));
      if (staged) rename(staged, target);
    }
  } catch (error) {
    tryEach(undos.reverse());
    throw error;
  }
  tryEach(temporaries.map((temporary) => () => removeTree(temporary)));
}
