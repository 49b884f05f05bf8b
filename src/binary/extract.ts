// Writes images into one flat folder. Names come from the input, so they are reduced to a single harmless component.
import fs from 'node:fs';
import path from 'node:path';
import { errorMessage, InputError } from '../base/errors.ts';
import { temporaryBeside } from '../base/files.ts';
import type { Image, ImageKind } from './model.ts';
import { trimPtx } from './ptx.ts';

const EXTENSIONS: Record<ImageKind, string> = {
  cubin: 'cubin',
  ptx: 'ptx',
  'lto-ir': 'ltoir',
  'code-object': 'hsaco',
  bitcode: 'bc',
  spirv: 'spv',
  unknown: 'bin',
};

export class Extractor {
  readonly written: string[] = [];
  private readonly uses = new Map<string, number>();

  constructor(private readonly folder: string) {
    this.writing(folder, () => fs.mkdirSync(folder, { recursive: true }));
  }

  write(owner: string, unit: number, image: Image): void {
    const stem = `${component(path.basename(owner), 140)}.${unit}.${component(image.target, 60)}`;
    const name = `${stem}.${EXTENSIONS[image.kind]}`;
    const use = (this.uses.get(name) ?? 0) + 1;
    this.uses.set(name, use);
    const file = path.join(this.folder, use === 1 ? name : `${stem}~${use}.${EXTENSIONS[image.kind]}`);
    const code = image.kind === 'ptx' ? trimPtx(image.open()) : image.open();
    // Renaming replaces a link that is already there, where opening would follow it out of the folder.
    const temporary = temporaryBeside(file);
    this.writing(file, () => {
      const descriptor = fs.openSync(temporary, 'wx');
      try {
        for (const chunk of code.chunks()) fs.writeFileSync(descriptor, chunk);
        fs.renameSync(temporary, file);
      } finally {
        fs.closeSync(descriptor);
        fs.rmSync(temporary, { force: true });
      }
    });
    this.written.push(file);
  }

  private writing(file: string, action: () => void): void {
    try {
      action();
    } catch (error) {
      if (error instanceof InputError) throw error;
      throw new InputError(`${file}: cannot be written (${errorMessage(error)}). Extract into a writable folder.`);
    }
  }
}

/** Cut by bytes, because a file name may have only 255 of them. */
function component(text: string, maxBytes: number): string {
  const start = Buffer.from(text).toString('utf8', 0, maxBytes);
  return start.replace(/[^\p{L}\p{M}\p{N} .+_-]|^\./gu, '_');
}
