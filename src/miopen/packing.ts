// Starting bzip2 and packing would be half of the work of a build whose kernels are all cached,
// so the packed form of a code object is kept in the store too.
import { digestOf, digestOfRecord } from '../base/digest.ts';
import { attempt } from '../base/errors.ts';
import type { Settings } from '../base/settings.ts';
import { Store } from '../store/store.ts';
import type { Blob, BlobCodec } from './blob.ts';

const PACKING_VERSION = 1;
/** An entry is text and is read whole. */
const MAX_KEPT_BYTES = 1 << 20;

export function cachedPacking(codec: BlobCodec, settings: Settings & { dir: string }): BlobCodec['pack'] {
  const store = new Store(settings.dir);
  return async (code) => {
    if (settings.disable) return codec.pack(code);
    const key = digestOfRecord(['bzip2', PACKING_VERSION, digestOf(code)]);
    const known = settings.recache ? undefined : store.readEntry<Omit<Blob, 'bytes'> & { bytes: string }>(key);
    if (known) return { ...known, bytes: Buffer.from(known.bytes, 'base64') };
    const blob = await codec.pack(code);
    const isKept = !settings.readonly && blob.bytes.length <= MAX_KEPT_BYTES;
    // If the entry cannot be written, the code is only packed again.
    if (isKept) attempt(() => store.writeEntry(key, { ...blob, bytes: blob.bytes.toString('base64') }));
    return blob;
  };
}
