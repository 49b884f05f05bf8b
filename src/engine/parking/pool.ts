// The main process's parked processes: which steps have borrowed them, and when another is worth parking.
import { LRUCache } from 'lru-cache';
import type { Digest } from '../../base/digest.ts';
import { memoized } from '../../base/memoize.ts';
import { runningProcess } from '../../base/processes.ts';
import { roleOf } from '../history.ts';
import { Budget, type Entry } from './budget.ts';
import type { Fault, Lender, Loan, Parent, Prospects, Stopped } from './lender.ts';
import { type Prefix, sharedPrefix } from './prefix.ts';

/** Park less once this many compiles have left processes that nobody reused. */
const MAX_IN_VAIN = 3;
const RECENT = { max: 512, ttl: 600_000 };

export class Pool implements Lender {
  readonly budget = new Budget();
  /** By the loan's id. One without a parent is running a new process to its stop. */
  readonly #loans = new Map<string, { loan: Loan; parent: Entry | undefined }>();
  /** Why the last process with a key could not stay. */
  readonly #refused = new LRUCache<Digest, 'not kept' | 'unforkable'>(RECENT);
  /** The keys of those that had to make room before any later call used them. */
  readonly #displaced = new LRUCache<Digest, true>(RECENT);
  readonly #lastPrefixes = new LRUCache<Digest, Prefix[]>({ max: RECENT.max });
  /** The first call that had each key. */
  readonly #firstCalls = new LRUCache<Digest, string>({ max: RECENT.max });
  /** The latest call, its source, and the source of the call before it. */
  #latest: { call?: string; source?: string; before?: string | undefined } = {};

  /** `roomFor` gives the memory that the running steps leave. */
  constructor(
    private readonly roomFor: (caller: Loan['caller']) => number,
    private readonly onKept: () => void,
  ) {}

  async parentsFor({ call, key, source }: Loan): Promise<Parent[]> {
    if (this.#latest.call !== call) this.#latest = { call, source, before: this.#latest.source };
    return this.budget.available
      .filter((entry) => entry.key === key)
      .map(({ pid, token, prefix, inputs, startedBy }) => ({ pid, token, prefix, inputs, startedBy }))
      .reverse();
  }

  async borrow(loan: Loan, token: string, withHistory: boolean): ReturnType<Lender['borrow']> {
    const parent = this.budget.available.find((entry) => entry.token === token);
    if (!parent) return undefined;
    this.#lend(loan, parent);
    return withHistory ? { history: parent.history } : {};
  }

  /**
   * Chooses the place before the part that changed since the last text, or else the last place. A parked process keeps
   * its pages and its child copies many, and fresh pages are slow to get, above all in a virtual machine. So a build of many files parks few.
   */
  async choosePrefix(loan: Loan, prospects: Prospects): Promise<Prefix | undefined> {
    const { key, call, source } = loan;
    const { prefixes, wasSeenBefore, isAlone, isGuess, isCostly, onePerRoleAtFirst } = prospects;
    const refusal = this.#refused.get(key);
    if (refusal === 'unforkable' || (refusal && (isGuess || isCostly))) return undefined;
    const shared = sharedPrefix(prefixes, this.#lastPrefixes.get(key) ?? []);
    this.#lastPrefixes.set(key, prefixes);
    const isFirst = memoized(this.#firstCalls, key, () => call) === call;
    if (onePerRoleAtFirst && isFirst && this.#parksAnotherArchitecture(loan)) return undefined;
    // Sources that take turns would displace one another for ever.
    if (!isGuess && this.#displaced.has(key) && this.#latest.before !== source) return undefined;
    const reasons = Number(isAlone) + Number(wasSeenBefore ?? shared !== undefined);
    const hasRoom = this.#callsInVain().filter((other) => other !== call).length < MAX_IN_VAIN;
    const prefix = isGuess || reasons === 2 || (reasons === 1 && hasRoom) ? (shared ?? prefixes.at(-1)) : undefined;
    if (prefix) {
      this.#lend(loan, undefined);
      this.#makeWayFor(loan);
    }
    return prefix;
  }

  async keep(loan: Loan, stopped: Stopped | undefined): Promise<boolean> {
    this.giveBack(loan);
    // Steps that started together may have parked in one slot.
    if (stopped) this.#makeWayFor(loan);
    const parent = stopped && this.budget.add(stopped, loan, this.roomFor(loan.caller));
    this.#refused.set(loan.key, parent ? undefined : 'not kept');
    if (!parent) return false;
    this.#lend(loan, parent);
    this.onKept();
    return true;
  }

  giveBack({ id, key }: Loan, fault?: Fault): void {
    const parent = this.#loans.get(id)?.parent;
    this.#loans.delete(id);
    if (fault === 'unforkable') this.#refused.set(key, fault);
    if (parent && fault) this.budget.retire(parent);
    if (parent) this.budget.countBorrower(parent, -1);
  }

  /** Call about once a second. */
  expire(): void {
    for (const { loan } of this.#loans.values()) if (!runningProcess(loan.worker)) this.giveBack(loan);
    this.budget.expire();
  }

  #lend(loan: Loan, parent: Entry | undefined): void {
    this.giveBack(loan);
    this.#loans.set(loan.id, { loan, parent });
    if (!parent) return;
    parent.wasResumed ||= parent.startedBy !== loan.call;
    this.budget.countBorrower(parent, 1);
  }

  #parksAnotherArchitecture({ call, step }: Loan): boolean {
    const parked = this.budget.available.filter(({ startedBy }) => startedBy === call);
    const starting = [...this.#loans.values()].flatMap(({ loan }) => (loan.call === call ? loan : []));
    return [...parked, ...starting].some((other) => other.step !== step && roleOf(other.step) === roleOf(step));
  }

  #makeWayFor({ key, step, slot }: Loan): void {
    const surplus = this.#callsInVain().slice(0, -MAX_IN_VAIN);
    for (const other of this.budget.available) {
      const isSurplus = !other.wasResumed && surplus.includes(other.startedBy);
      if (isSurplus) this.#displaced.set(other.key, true);
      if (isSurplus || (other.step === step && other.slot === slot)) this.budget.retire(other);
    }
    this.#displaced.delete(key);
  }

  /** The calls that have started a process which no later one has used, oldest first. */
  #callsInVain(): string[] {
    const unused = this.budget.available.flatMap(({ wasResumed, startedBy }) => (wasResumed ? [] : startedBy));
    const starting = [...this.#loans.values()].flatMap(({ loan, parent }) => (parent ? [] : loan.call));
    return [...new Set([...unused, ...starting])];
  }
}
