// Follows one execution to its end, across dropped streams.
import { setTimeout as sleep } from 'node:timers/promises';
import { Fault } from '../store/remote/backend.ts';
import { type Channel, CODE, Refusal, type RpcCall, refusedWith } from '../store/remote/reapi/channel.ts';
import {
  type ActionResult,
  type BlobId,
  decode,
  type Replies,
  SHA256,
  STAGE_QUEUED,
} from '../store/remote/reapi/messages.ts';

const DROPS_IN_A_ROW = 3;
/** Proxies close idle streams. A stream that lasted this long was not refused, so it resets the count of drops. */
const LASTED_MS = 10_000;
const CANCEL_WITHIN_MS = 2000;

/** Whether trying again may help. */
export function isTransient(error: unknown): error is Refusal {
  const { UNAVAILABLE, INTERNAL, UNKNOWN, ABORTED, CANCELLED, RESOURCE_EXHAUSTED } = CODE;
  return refusedWith(error, UNAVAILABLE, INTERNAL, UNKNOWN, ABORTED, CANCELLED, RESOURCE_EXHAUSTED);
}

function resultOf({ error, response }: Replies['Operation']): ActionResult {
  const executed = response && decode('Executed', response.value);
  const status = error ?? executed?.status;
  if (status?.code) throw new Refusal(status);
  if (!executed?.result) throw new Fault('failed', 'an execution ended without a result');
  return executed.result;
}

/** `progress` is told whether the action is waiting for a worker, if the server reports stages. */
export async function executeAction(
  channel: Channel,
  action: BlobId,
  call: RpcCall,
  progress: { queued: boolean },
): Promise<ActionResult> {
  let latest: Replies['Operation'] | undefined;
  const receive = (operation: Replies['Operation']): void => {
    latest = operation;
    progress.queued = Boolean(
      operation.metadata && decode('Progress', operation.metadata.value).stage === STAGE_QUEUED,
    );
  };
  const request = { instance: channel.instance, action, skipCacheLookup: true, digestFunction: SHA256 };
  try {
    for (let drops = 0; ; ) {
      const [name, since] = [latest?.name, Date.now()];
      const ended = await (name
        ? channel.exchange('wait', [{ name }], call, receive)
        : channel.exchange('execute', [request], call, receive)
      ).then(
        () => new Fault('failed', 'an execution was left unfinished'),
        (error: unknown) => error,
      );
      if (latest?.done) return resultOf(latest);
      drops = Date.now() - since > LASTED_MS ? 1 : drops + 1;
      const resumable =
        latest?.name &&
        (isTransient(ended) || refusedWith(ended, CODE.DEADLINE_EXCEEDED) || !(ended instanceof Refusal));
      if (call.signal.aborted || !resumable || drops > DROPS_IN_A_ROW) throw ended;
      await sleep(100 * 2 ** drops, undefined, { signal: call.signal });
    }
  } finally {
    // Best effort: not every server supports cancelling, but most drop an action soon after its last waiter leaves.
    const cancelCall = { ...call, signal: AbortSignal.timeout(CANCEL_WITHIN_MS) };
    if (latest?.name && !latest.done) channel.ask('cancel', { name: latest.name }, cancelCall).catch(() => {});
  }
}
