// A circuit breaker that keeps compiles away from a cache that has stopped answering. Only a background health check
// closes it again, so no compile ever waits to learn whether the cache has recovered.

const FAULTS_IN_A_ROW = 3;
/** Pauses before each health check. The first is immediate, so that one slow answer costs few hits. */
const PAUSES_MS = [0, 2000, 5000, 15_000, 30_000];
/** A cache that fails again sooner than this has not really recovered, and the pauses keep growing. */
const RECOVERED_AFTER_MS = 60_000;

export class Breaker {
  open = false;
  #faults = 0;
  #lostMs = 0;
  #probes = 0;
  #closedAt = 0;
  #timer: NodeJS.Timeout | undefined;

  /** Opens once consecutive faults have wasted `patienceMs`. `probe` is the health check: true if the cache answers. */
  constructor(
    private readonly patienceMs: number,
    private readonly probe: () => Promise<boolean>,
    private readonly onClose: () => void,
  ) {}

  succeeded(): void {
    this.#faults = 0;
    this.#lostMs = 0;
  }

  failed(lostMs: number): void {
    this.#faults += 1;
    this.#lostMs += lostMs;
    if (this.open || (this.#faults < FAULTS_IN_A_ROW && this.#lostMs < this.patienceMs)) return;
    this.open = true;
    if (Date.now() - this.#closedAt > RECOVERED_AFTER_MS) this.#probes = 0;
    this.#probeLater();
  }

  close(): void {
    clearTimeout(this.#timer);
    if (!this.open) return;
    this.open = false;
    this.#closedAt = Date.now();
    this.succeeded();
    this.onClose();
  }

  #probeLater(): void {
    const attempt = async (): Promise<void> => {
      if (await this.probe()) this.close();
      else if (this.open) this.#probeLater();
    };
    clearTimeout(this.#timer);
    this.#timer = setTimeout(attempt, PAUSES_MS[Math.min(this.#probes++, PAUSES_MS.length - 1)]).unref();
  }
}
