// Provokes each reason that has a cure, applies what `kiln why` prints, and requires a hit.
import { expect, test } from 'vitest';
import { BYPASSES, NOT_STORED, OF_EXEC, OF_MISSES, remedyFor } from '../../src/report/cures.ts';
import { PATH_WITH_KILN } from '../doctor/support.ts';
import { CASES, FILES } from './cure-cases.ts';
import { Explained } from './support.ts';

const treatmentOf = (reason) => remedyFor(reason) ?? OF_MISSES[reason];

test('every cure has a case', () => {
  const tried = new Set(CASES.map(({ reason }) => treatmentOf(reason)));
  const all = [...BYPASSES, ...NOT_STORED, ...OF_EXEC, ...Object.values(OF_MISSES)];
  expect(all.filter((treatment) => treatment.cure && !tried.has(treatment))).toEqual([]);
});

for (const { reason, files, before, apply, alreadyStored, ...provoking } of CASES) {
  test(`${reason}: ${provoking.command}`, async () => {
    const p = new Explained({ ...FILES, ...files });
    p.env.PATH = PATH_WITH_KILN;
    const run = async ({ launcher = 'kiln', command, env }) => {
      const { status, stderr } = await p.run(`${launcher} ${command}`, { env });
      expect(status, stderr).toBe(0);
    };
    const after = await before?.(p);
    await run(provoking).finally(after);

    const text = (await p.kiln('why --last')).stdout;
    const { cure } = treatmentOf(reason);
    expect(text).toContain(`Cure: ${cure}\n`);
    const cured = { ...provoking, ...(await apply({ p, text, cure, command: provoking.command })) };
    if (!alreadyStored) await run(cured);
    await run(cured);
    expect((await p.kiln('why --last')).stdout).toMatch(/^.*: hit from the store/);
  });
}

test('advice is not called a cure', async () => {
  const p = new Explained(FILES);
  await p.kiln('gcc -E k.c');
  expect((await p.kiln('why')).stdout).toMatch(/does not compile \(-E\)\n +Advice: [^\n]*\n$/);
  const [cause] = (await p.json('why')).causes;
  expect([cause.cure, cause.advice]).toEqual([undefined, expect.stringContaining('-MD')]);
});
