import fs from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { EVENT, EventList, parseEvents } from '../../src/inputs/watch-report.ts';
import { Project } from '../support/project.ts';

test("a nested call's paths are resolved as the kernel does, and come back from the report unchanged", () => {
  const p = new Project({ 'a/ядро 1': '', 'a/b/ядро 1': '' });
  fs.symlinkSync('a/b', p.path('near'));
  fs.symlinkSync(p.path('a'), p.path('a/b/far'));
  const report = `${p.base}/report`;
  const parts = fc.array(fc.constantFrom('a', 'b', 'near', 'far', '.', '..', 'ядро 1'), { minLength: 1, maxLength: 4 });
  fc.assert(
    fc.property(parts, (names) => {
      const [list, file] = [new EventList(-7, p.root), `${p.root}/${names.join('/')}`];
      list.add(EVENT.read, names.join('/'));
      if (fs.existsSync(file)) expect(list.events.at(-1).path).toBe(fs.realpathSync.native(file));
      fs.writeFileSync(report, '');
      list.appendTo({ pid: 1, report });
      const bytes = fs.readFileSync(report);
      expect(parseEvents(bytes)).toEqual(list.events);
      expect(parseEvents(bytes.subarray(0, -1))).toEqual(list.events.slice(0, -1));
    }),
    { numRuns: 500 },
  );
});
