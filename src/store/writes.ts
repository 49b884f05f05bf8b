// Tracks when this process is writing blobs. A result's blobs are written one after another and its entry last, so
// eviction needs this to tell the blobs of an unfinished result from orphaned ones.

/** A longer pause between two writes starts a new series. It also allows for the coarse clock of file times. */
const PAUSE_MS = 1000;

export class Writes {
  #running = 0;
  /** On the clock of `performance.now`. */
  #lastEndedAt = Number.NEGATIVE_INFINITY;
  #seriesStartedAt = 0;

  async track<T>(write: () => Promise<T>): Promise<T> {
    if (this.#running++ === 0 && performance.now() - this.#lastEndedAt > PAUSE_MS) this.#seriesStartedAt = Date.now();
    try {
      return await write();
    } finally {
      this.#running -= 1;
      this.#lastEndedAt = performance.now();
    }
  }

  /** The earliest file time of the present series of writes. Infinity if none has run since `moment` (`performance.now`). */
  seriesStart(moment: number): number {
    const active = this.#running > 0 || this.#lastEndedAt > moment;
    return active ? this.#seriesStartedAt - PAUSE_MS : Number.POSITIVE_INFINITY;
  }
}
