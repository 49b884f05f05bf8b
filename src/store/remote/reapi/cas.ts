// The server's content-addressed storage. Small blobs travel in batches, large ones as streams.
import { createHash, randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { digestOf } from '../../../base/digest.ts';
import { Fault, type Payload, payloadOf, type Sink } from '../backend.ts';
import { type Channel, CODE, Refusal, type RpcCall, refusedWith } from './channel.ts';
import type { BlobId } from './messages.ts';

export interface Blob {
  id: BlobId;
  read: Payload['read'];
}

export function blobOf(bytes: Buffer): Blob {
  return { id: { hash: digestOf(bytes), sizeBytes: bytes.length }, read: payloadOf(bytes).read };
}

/** The protocol overhead of each blob in a batch. */
const FRAMING_BYTES = 128;
const PIECE_BYTES = 256 << 10;
const TRANSFERS_AT_ONCE = 4;

/** Groups that each fit in `limit`. An item that does not fit in a batch at all is in `large`. */
export function batchesOf<T>(items: T[], sizeOf: (item: T) => number, limit: number): { batches: T[][]; large: T[] } {
  const batches: T[][] = [];
  const large: T[] = [];
  let room = 0;
  for (const item of items) {
    const size = sizeOf(item) + FRAMING_BYTES;
    if (size > limit) {
      large.push(item);
    } else if (size > room) {
      batches.push([item]);
      room = limit - size;
    } else {
      batches.at(-1)?.push(item);
      room -= size;
    }
  }
  return { batches, large };
}

/**
 * A file no longer matches its digest. The upload must stop: some servers do not verify content, and would serve it to
 * everyone under the old digest.
 */
export class ChangedMeanwhile extends Error {
  override readonly message = 'a file changed while it was sent';
}

function damaged({ hash }: BlobId): Fault {
  return new Fault('damaged', `blob ${hash} arrived with another digest`);
}

export class Cas {
  /** Some servers lack `BatchReadBlobs`. */
  #readsBatches = true;

  constructor(private readonly channel: Channel) {}

  /** The hashes that the server lacks. Asking also keeps the others from being evicted soon. */
  async missing(ids: BlobId[], call: RpcCall): Promise<Set<string>> {
    const { batchBytes } = await this.channel.capabilities(call);
    // Every server has the empty blob by definition, though not every one says so.
    const some = ids.filter(({ sizeBytes }) => sizeBytes > 0);
    const { batches } = batchesOf(some, () => 0, batchBytes);
    const replies = await Promise.all(batches.map((digests) => this.channel.ask('findMissing', { digests }, call)));
    return new Set(replies.flatMap(({ digests }) => digests.map(({ hash }) => hash)));
  }

  async write(blobs: Blob[], call: RpcCall): Promise<void> {
    const { batchBytes } = await this.channel.capabilities(call);
    const { batches, large } = batchesOf(blobs, ({ id }) => id.sizeBytes, batchBytes);
    const limit = pLimit(TRANSFERS_AT_ONCE);
    await Promise.all([
      ...batches.map((batch) => limit(() => this.#writeBatch(batch, call))),
      ...large.map((blob) => limit(() => this.#writeStream(blob, call))),
    ]).finally(() => limit.clearQueue());
  }

  /** Verifies each blob's digest, but a sink may receive data before the check fails. */
  async read(wanted: [id: BlobId, sink: Sink][], call: RpcCall): Promise<void> {
    const { batchBytes } = await this.channel.capabilities(call);
    const some = wanted.filter(([id]) => id.sizeBytes > 0);
    const { batches, large } = batchesOf(some, ([id]) => id.sizeBytes, batchBytes);
    const singly = (items: typeof wanted): Promise<unknown> =>
      Promise.all(items.map(([id, sink]) => this.#readStream(id, sink, call)));
    const together = async (batch: typeof wanted): Promise<unknown> =>
      (batch.length > 1 && this.#readsBatches && (await this.#readBatch(batch, call))) || singly(batch);
    await Promise.all([...batches.map(together), singly(large)]);
  }

  #resource(middle: string, { hash, sizeBytes }: BlobId): string {
    return [this.channel.instance, middle, 'blobs', hash, String(sizeBytes)].filter(Boolean).join('/');
  }

  async #writeBatch(blobs: Blob[], call: RpcCall): Promise<void> {
    const requests = blobs.map(({ id, read }) => ({ digest: id, data: read(0, id.sizeBytes) }));
    if (requests.some(({ digest, data }) => digestOf(data) !== digest.hash)) throw new ChangedMeanwhile();
    const { responses } = await this.channel.ask('updateBatch', { requests }, call);
    for (const { status } of responses) if (status?.code) throw new Refusal(status);
  }

  async #writeStream({ id, read }: Blob, call: RpcCall): Promise<void> {
    const resource = this.#resource(`uploads/${randomUUID()}`, id);
    function* requests(): Generator<object> {
      const hash = createHash('sha256');
      for (let offset = 0; offset < id.sizeBytes; offset += PIECE_BYTES) {
        const end = Math.min(offset + PIECE_BYTES, id.sizeBytes);
        const [data, finish] = [read(offset, end), end === id.sizeBytes];
        hash.update(data);
        if (finish && hash.digest('hex') !== id.hash) throw new ChangedMeanwhile();
        yield { resource: offset === 0 && resource, offset, finish, data };
      }
    }
    const { committedSize } = await this.channel.send('write', requests(), call);
    if (committedSize !== id.sizeBytes) throw new Fault('failed', `blob ${id.hash} was only partly taken`);
  }

  async #readBatch(wanted: [BlobId, Sink][], call: RpcCall): Promise<boolean> {
    const digests = [...new Map(wanted.map(([id]) => [id.hash, id])).values()];
    const reply = await this.channel.ask('readBatch', { digests }, call).catch((error) => {
      if (!refusedWith(error, CODE.UNIMPLEMENTED)) throw error;
      this.#readsBatches = false;
    });
    if (!reply) return false;
    for (const [id, sink] of wanted) {
      const found = reply.responses.find(({ digest }) => digest?.hash === id.hash);
      if (found?.status?.code) throw new Refusal(found.status);
      if (!found || digestOf(found.data) !== id.hash) throw damaged(id);
      sink(found.data);
    }
    return true;
  }

  async #readStream(id: BlobId, sink: Sink, call: RpcCall): Promise<void> {
    const hash = createHash('sha256');
    let size = 0;
    await this.channel.exchange('read', [{ resource: this.#resource('', id) }], call, ({ data }) => {
      size += data.length;
      if (size > id.sizeBytes) throw damaged(id);
      hash.update(data);
      sink(data);
    });
    if (hash.digest('hex') !== id.hash) throw damaged(id);
  }
}
