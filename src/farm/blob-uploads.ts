// Sends each blob once, however many steps need it at the same time.

import { LRUCache } from 'lru-cache';
import { settledOrAborted } from '../base/aborts.ts';
import type { Blob } from '../store/remote/reapi/cas.ts';

/** Sends those of the blobs that the server lacks. */
export type Send = (blobs: Blob[]) => Promise<void>;

/** How long an uploaded blob is assumed to stay on the server. An earlier eviction shows when a step fails for it. */
const TRUSTED_MS = 600_000;

export class BlobUploads {
  readonly #arrivedAt = new LRUCache<string, number>({ maxSize: 100_000, sizeCalculation: () => 1 });
  readonly #underWay = new Map<string, Promise<void>>();

  arrived(hash: string): void {
    this.#arrivedAt.set(hash, Date.now());
  }

  forget(blobs: readonly Blob[]): void {
    for (const { id } of blobs) this.#arrivedAt.delete(id.hash);
  }

  /** Waits for blobs that another step is uploading. If that upload fails or is cancelled, sends them itself. */
  async ensure(blobs: readonly Blob[], send: Send, signal: AbortSignal): Promise<void> {
    let wanted = [...new Map(blobs.map((blob) => [blob.id.hash, blob])).values()];
    for (;;) {
      wanted = wanted.filter(({ id }) => Date.now() - (this.#arrivedAt.get(id.hash) ?? 0) > TRUSTED_MS);
      if (wanted.length === 0) return;
      const others = new Set(wanted.map(({ id }) => this.#underWay.get(id.hash)));
      const own = wanted.filter(({ id }) => !this.#underWay.has(id.hash));
      if (own.length > 0) await this.#upload(own, send);
      await settledOrAborted(Promise.allSettled(others), signal);
    }
  }

  #upload(blobs: Blob[], send: Send): Promise<void> {
    const upload = send(blobs)
      .then(() => {
        for (const { id } of blobs) this.arrived(id.hash);
      })
      .finally(() => {
        for (const { id } of blobs) this.#underWay.delete(id.hash);
      });
    for (const { id } of blobs) this.#underWay.set(id.hash, upload);
    return upload;
  }
}
