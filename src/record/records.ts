// What a recorder reads and writes. The journal lives in the server's main process, and workers reach it by messages.
import type { Counter } from '../store/counters.ts';
import type { Origin, RecordedCall } from './format.ts';
import type { Journal } from './journal.ts';
import type { EarlierCall, KeyUse } from './key-history.ts';

export interface FinishedCall {
  call: Omit<RecordedCall, 'id'> & { savedMs: number };
  /** KILN_RECORDS_SIZE, or 0 if only the time saved is to be counted. */
  limit: number;
  keyUse: KeyUse | undefined;
  /** The client that now runs the plain compiler, whose time belongs in the record. */
  plainRunBy: number | undefined;
}

export interface Records {
  /** `tool` names a client that is a build tool itself. */
  originOf(pid: number, tool: string | undefined): Promise<Origin>;
  latest(slot: string): Promise<EarlierCall | undefined>;
  relatives(family: string): Promise<EarlierCall[]>;
  add(finished: FinishedCall): void;
}

export function recordsIn(journal: Journal, counters: Counter): Records {
  return {
    async originOf(pid, tool) {
      // A plain compiler that ended before this call began must not seem to have ended after it.
      journal.exits.poll();
      return journal.origins.of(pid, tool);
    },
    latest: async (slot) => journal.keyHistory.latest(slot),
    relatives: async (family) => journal.keyHistory.relatives(family),
    add({ call: unnumbered, limit, keyUse, plainRunBy }) {
      counters.add('saved ms', unnumbered.savedMs);
      if (limit === 0) return;
      const call = { id: journal.nextId(), ...unnumbered };
      if (keyUse) journal.keyHistory.note(keyUse);
      journal.add(call, limit);
      if (plainRunBy === undefined) return;
      journal.exits.watch(plainRunBy, (at) => {
        const ms = Math.max(0, Date.now() - at);
        const plain = { name: 'plain', where: 'local', at, ms, causes: call.causes } as const;
        journal.add({ ...call, ms: Math.max(call.ms, at + ms - call.at), steps: [...call.steps, plain] }, limit);
      });
    },
  };
}
