// The rewriter of debug information, on random paths and on damaged objects.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Cursor, ulebOf } from '../../src/binary/rewrite/dwarf.ts';
import { edited, offsetsAfter } from '../../src/binary/rewrite/edits.ts';
import { rewriteOutput } from '../../src/binary/rewrite/output.ts';
import { Project } from '../support/project.ts';

const moveOf = (from, to) => ({
  folders: [[from, to]],
  path: (file) => (file.startsWith(from) ? to + file.slice(from.length) : file),
  stamp: () => [0, 0],
  checksums: new Map(),
});

/** The compiler's own object for a source in any folder. */
function compiler(...command) {
  const p = new Project({ 'src/a.c': '#include "../inc/a.h"\nint g(int x) { return f(x); }\n' });
  p.write({ 'inc/a.h': 'static int f(int x) { return x + 1; }\n' });
  return (folder) => {
    const args = [...command.slice(1), `-fdebug-prefix-map=${p.root}=${folder}`, '-c', p.path('src/a.c')];
    execFileSync(command[0], args, { cwd: p.root, env: { ...p.env, PWD: p.root } });
    return p.read('a.o', null);
  };
}

const folders = fc.stringMatching(/^\/q[a-z0-9_]{4,150}$/);

test('a ULEB128 is read back', () => {
  fc.assert(fc.property(fc.nat(2 ** 31 - 1), (value) => new Cursor(ulebOf(value)).uleb() === value));
});

test('each byte between edits is where the map of offsets says', () => {
  const bytes = fc.uint8Array({ maxLength: 6 }).map((array) => Buffer.from(array));
  const field = bytes.filter(({ length }) => length > 0);
  fc.assert(
    fc.property(fc.array(fc.tuple(field, field, bytes), { maxLength: 8 }), (rows) => {
      const before = Buffer.concat(rows.flatMap((row) => row.slice(0, 2)));
      const startOf = (index) => rows.slice(0, index).reduce((sum, [kept, old]) => sum + kept.length + old.length, 0);
      const edits = rows.map(([kept, old, text], at) => ({
        at: startOf(at) + kept.length,
        length: old.length,
        bytes: text,
      }));
      const after = edited(before, edits.toReversed());
      const map = offsetsAfter(edits) ?? ((offset) => offset);
      expect(after).toEqual(Buffer.concat(rows.flatMap(([kept, , text]) => [kept, text])));
      for (const [at, [kept]] of rows.entries())
        expect(after.subarray(map(startOf(at)), map(startOf(at)) + kept.length)).toEqual(kept);
    }),
  );
});

test.each(['-gdwarf-4', '-gdwarf-5'])(
  "clang's object with %s is the one that it writes for that folder",
  async (flag) => {
    const compile = compiler('clang-19', flag);
    const first = compile('/first');
    await fc.assert(
      fc.asyncProperty(folders, async (folder) => {
        expect(await rewriteOutput(first, moveOf('/first', folder))).toEqual(compile(folder));
      }),
      { numRuns: 8 },
    );
  },
);

test.each(['-gdwarf-4', '-gdwarf-5'])("gcc's object with %s comes back from any folder", async (flag) => {
  const first = compiler('gcc', flag)('/first');
  await fc.assert(
    fc.asyncProperty(folders, async (folder) => {
      const moved = await rewriteOutput(first, moveOf('/first', folder));
      expect([moved.includes('/first'), moved.includes(`${folder}/src`) || moved.includes('\0src')]).toEqual([
        false,
        true,
      ]);
      expect(await rewriteOutput(moved, moveOf(folder, '/first'))).toEqual(first);
    }),
  );
});

test('a damaged object is refused, or loses its old path all the same', async () => {
  const first = compiler('gcc', '-g')('/first');
  const inSections = fc.integer({ min: 64, max: Number(first.readBigUInt64LE(40)) - 1 });
  await fc.assert(
    fc.asyncProperty(inSections, fc.nat(255), async (at, byte) => {
      const damaged = Buffer.from(first).fill(byte, at, at + 1);
      const moved = await rewriteOutput(damaged, moveOf('/first', '/second')).catch(() => Buffer.alloc(0));
      expect(moved.includes('\0/first')).toBe(false);
    }),
    { numRuns: 500 },
  );
});

test.each(['ptx', 'cubin', 'fatbin'])(
  "nvcc's %s comes back from any folder, and damage hangs nothing",
  async (kind) => {
    const p = new Project({ 'k.cu': '__global__ void k(int *p) { *p = 1; }\n' });
    fs.utimesSync(p.path('k.cu'), 0, 0);
    await p.run(`nvcc -G -no-compress -${kind} ${p.path('k.cu')} -o out`);
    const { size } = fs.statSync(p.path('k.cu'));
    const move = (output, from, to) => rewriteOutput(output, { ...moveOf(from, to), stamp: () => [0, size] });
    const first = await move(p.read('out', null), p.root, '/first');
    await fc.assert(
      fc.asyncProperty(folders, async (folder) => {
        const moved = await move(first, '/first', folder);
        expect([moved.includes('/first'), moved.includes(folder)]).toEqual([false, true]);
        expect((await move(moved, folder, '/first')).equals(first)).toBe(true);
      }),
      { numRuns: 30 },
    );
    await fc.assert(
      fc.asyncProperty(fc.nat(first.length - 1), fc.nat(255), async (at, byte) => {
        const moved = await move(Buffer.from(first).fill(byte, at, at + 1), '/first', '/second').catch(() => []);
        expect(moved.length).toBeLessThan(3 * first.length);
      }),
      { numRuns: 300 },
    );
  },
);
