// Compile times and merge batches, kept between builds. Losing this file only costs time.
import * as v from 'valibot';
import { attempt } from '../base/errors.ts';
import { readIfPresent, writeAtomically } from '../base/files.ts';

const NOTES = v.object({
  version: v.literal(1),
  /** Milliseconds to compile, by source. */
  times: v.record(v.string(), v.number()),
  /** The files of each merged unit, by group. */
  batches: v.record(v.string(), v.array(v.array(v.string()))),
});

export class BuildLog {
  readonly #file: string;
  #notes: v.InferOutput<typeof NOTES> | undefined;
  #saved = '';

  constructor(folder: string) {
    this.#file = `${folder}/kiln-notes.json`;
  }

  get notes(): v.InferOutput<typeof NOTES> {
    if (this.#notes) return this.#notes;
    this.#saved = String(readIfPresent(this.#file));
    this.#notes = attempt(() => v.parse(NOTES, JSON.parse(this.#saved))) ?? { version: 1, times: {}, batches: {} };
    return this.#notes;
  }

  save(): void {
    const text = this.#notes && JSON.stringify(this.#notes);
    if (text && text !== this.#saved) writeAtomically(this.#file, text);
  }
}
