// Deadlines and the circuit breaker, on a clock that the test turns.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Breaker } from '../../src/store/remote/breaker.ts';
import { withDeadline } from '../../src/store/remote/deadline.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test.each([
  [64_000, 'done'],
  [100, 'timeout'],
])('a transfer of %i bytes a second ends in: %s', async (rate, outcome) => {
  const transfer = withDeadline(1000, async ({ moved }) => {
    for (let tenths = 0; tenths < 100; tenths++) {
      await new Promise((resolve) => setTimeout(resolve, 100));
      moved(rate / 10);
    }
    return 'done';
  }).catch(({ kind }) => kind);
  await vi.advanceTimersByTimeAsync(11_000);
  expect(await transfer).toBe(outcome);
});

test('the breaker opens after three faults in a row or one slow one, and a probe closes it', async () => {
  let up = false;
  const [probe, recovered] = [vi.fn(async () => up), vi.fn()];
  const breaker = new Breaker(1000, probe, recovered);
  for (const fails of [true, true, false, true, true]) fails ? breaker.failed(1) : breaker.succeeded();
  expect(breaker.open).toBe(false);
  breaker.failed(1);
  await vi.advanceTimersByTimeAsync(60_000);
  expect([breaker.open, probe.mock.calls.length]).toEqual([true, 5]);
  up = true;
  await vi.advanceTimersByTimeAsync(30_000);
  expect([breaker.open, recovered.mock.calls.length]).toEqual([false, 1]);
  // It has only just come back, so this time the pause is long from the start.
  breaker.failed(1000);
  await vi.advanceTimersByTimeAsync(20_000);
  expect(breaker.open).toBe(true);
});
