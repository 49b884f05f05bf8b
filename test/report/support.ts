import fs from 'node:fs';
import { expect } from 'vitest';
import { frame, recordsFolder } from '../../src/record/folder.ts';
import { Launcher } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';

export const SOURCE = '#include "k.h"\nint k(void) { return K; }\n';

export class Explained extends Launcher {
  records = recordsFolder(this.store);

  /** Compiles, and gives the record of that call with its steps. */
  async explain(command, options = {}) {
    const { status, stderr } = await this.kiln(command, options);
    expect(status !== 0, stderr).toBe(Boolean(options.fails));
    const { calls, steps } = await this.json('why --last', { cwd: options.cwd });
    return { ...calls[0], steps };
  }

  /** The outcome, then each cause in words. */
  async why(command, options = {}) {
    const { outcome, causes } = await this.explain(command, options);
    return [outcome, ...causes.map(({ text }) => text)];
  }

  make(flags = '') {
    return this.run(`make -s KILN=${KILN} ${flags}`.trim());
  }

  /** Writes a journal as a server would. */
  seed(calls) {
    fs.mkdirSync(`${this.records}/calls`, { recursive: true });
    fs.writeFileSync(`${this.records}/calls/seeded`, calls.map(frame).join(''));
  }
}

export const START = 1_700_000_000_000;

/** `steps` start at times counted from START. */
export function recordOf(name, steps, more = {}) {
  const at = Math.min(...steps.map((step) => step.at));
  return {
    id: name,
    kind: 'compile',
    origin: { id: 'build', tool: 'ninja' },
    at: START + at,
    ms: Math.max(...steps.map((step) => step.at + step.ms)) - at,
    cwd: '/project',
    outcome: 'miss',
    source: `/project/${name}`,
    outputs: [`/project/${name}.o`],
    causes: [{ kind: 'new' }],
    steps: steps.map((step) => ({ where: 'local', cpuMs: step.ms, ...step, at: START + step.at })),
    ...more,
  };
}

export const HOSTILE = [
  '<img src=x onerror=window.hacked=1>',
  '</script><script>window.hacked=1</script><!--',
  '`` | [link](x) \\| **bold** @team &amp; $&',
];
