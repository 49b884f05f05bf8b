/** A map that forgets the least recently used values once their total weight passes a limit. */
export class Lru<K, V> {
  readonly #items = new Map<K, { value: V; weight: number }>();
  #weight = 0;

  constructor(private readonly limit: number) {}

  get(key: K): V | undefined {
    const item = this.#items.get(key);
    if (!item) return undefined;
    this.#items.delete(key);
    this.#items.set(key, item);
    return item.value;
  }

  set(key: K, value: V, weight = 1): V {
    this.delete(key);
    this.#items.set(key, { value, weight });
    this.#weight += weight;
    for (const oldest of this.#items.keys()) {
      if (this.#weight <= this.limit) break;
      this.delete(oldest);
    }
    return value;
  }

  delete(key: K): void {
    this.#weight -= this.#items.get(key)?.weight ?? 0;
    this.#items.delete(key);
  }
}
