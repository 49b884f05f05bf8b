// Encodes a `RemoteAction` as Remote Execution API messages, in their canonical form.

import { memoized } from '../base/memoize.ts';
import { type Blob, blobOf } from '../store/remote/reapi/cas.ts';
import { type BlobId, encode } from '../store/remote/reapi/messages.ts';
import { type InputFile, REPORT, type RemoteAction } from './remote-action.ts';
import type { Property } from './settings.ts';

export interface EncodedAction {
  id: BlobId;
  /** Everything that the server must have. */
  blobs: Blob[];
}

/** The specification sorts by code point, which JavaScript's own order is not. */
function byCodePoint(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}

/** Appends the blobs of the folder's contents to `blobs`, then its own `Directory` message, whose id it returns. */
function addFolder(entries: [path: string[], file: InputFile][], blobs: Blob[]): BlobId {
  const files: object[] = [];
  const below = new Map<string, typeof entries>();
  for (const [[name = '', ...rest], file] of entries.toSorted(([[a = '']], [[b = '']]) => byCodePoint(a, b))) {
    if (rest.length > 0) memoized(below, name, (): typeof entries => []).push([rest, file]);
    else {
      files.push({ name, digest: file.blob.id, isExecutable: file.executable });
      blobs.push(file.blob);
    }
  }
  const directories = [...below].map(([name, inner]) => ({ name, digest: addFolder(inner, blobs) }));
  const blob = blobOf(encode('Directory', { files, directories }));
  blobs.push(blob);
  return blob.id;
}

/** `minor` is the highest minor version of API 2 that the server supports. */
export function actionOf({ argv, files, outputs }: RemoteAction, properties: Property[], minor: number): EncodedAction {
  const blobs: Blob[] = [];
  const entries = [...files].map(([name, file]): [string[], InputFile] => [name.split('/'), file]);
  const inputRoot = addFolder(entries, blobs);
  const sorted = properties.toSorted((a, b) => byCodePoint(a.name, b.name) || byCodePoint(a.value, b.value));
  const platform = sorted.length > 0 && { properties: sorted };
  const wanted = { [minor >= 1 ? 'outputPaths' : 'outputFiles']: [REPORT, ...outputs.keys()].sort(byCodePoint) };
  const command = blobOf(encode('Command', { arguments: argv, platform, ...wanted }));
  // `doNotCache`: Kiln caches results itself, and only after it has validated their traces.
  const action = blobOf(
    encode('Action', { command: command.id, inputRoot, doNotCache: true, platform: minor >= 2 && platform }),
  );
  return { id: action.id, blobs: [...blobs, command, action] };
}
