import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { BYPASSES, NOT_STORED, OF_EXEC, remedyFor } from '../../src/report/cures.ts';
import { REPOSITORY } from '../support/paths.ts';

const read = (file) => fs.readFileSync(`${REPOSITORY}/${file}`, 'utf8');
const sources = ['src', 'native']
  .flatMap((folder) =>
    fs.readdirSync(`${REPOSITORY}/${folder}`, { recursive: true }).map((file) => `${folder}/${file}`),
  )
  .filter((file) => /\.(ts|c|h)$/.test(file) && !file.startsWith('src/report/'))
  .map(read)
  .join('\n');

const QUOTED = /'([^'\n]*)'|"([^"\n]*)"|`([^`\n]*)`/g;
const quotedIn = (text) => [...text.matchAll(QUOTED)].map((match) => match[1] ?? match[2] ?? match[3]);
const found = (pattern, text = sources) => [...text.matchAll(pattern)].map(([, part]) => part);

/** Every way in which the source spells a reason. */
function reasonsInSource() {
  const constants = found(/new Bypass\(\s*([A-Z_]+)\b/g).concat('REFUSED', 'INPUT_CHANGED', 'USES_CLOCK', 'otherKind');
  const spelled = [
    ...found(/new Bypass\(\s*(['"`].*?['"`])\s*[,)]/g),
    ...constants.flatMap((name) => found(new RegExp(`const ${name} =\\s*(.*);`, 'g'))),
    ...found(/^\s*(?:\[\/.*\/, )?('[^']*')\]?,$/gm, /const UNCACHEABLE[\s\S]*?\n\];/.exec(sources)[0]),
    ...found(/const OF_[A-Z]+: \[RegExp, string\] = \[\s*\/.*\/,\s*('.*?')/g),
    ...found(/decline\(('.*?')\)/g),
    ...found(/\bunknown\((".*?")\)/g),
    ...found(/note\('u', (".*?")\)/g),
  ];
  const assigned = found(/\b(?:uncacheableReason|unknowns)(?: \?\?=| =|:) ([^;{}]*?)[;,}]/g).concat(
    found(/const reason =([^;]*Bypass[^;]*);/g),
  );
  return new Set([...spelled.flatMap(quotedIn), ...assigned.flatMap(quotedIn).filter((text) => text.includes(' '))]);
}

test('every reason in the source has a cure or advice, and every row a reason', () => {
  const reasons = reasonsInSource();
  expect([...reasons].filter((reason) => !remedyFor(reason)?.cure && !remedyFor(reason)?.advice)).toEqual([]);
  const listed = [...BYPASSES, ...NOT_STORED, ...OF_EXEC].flatMap((remedy) => remedy.reasons);
  expect(listed.filter((reason) => !reasons.has(reason))).toEqual([]);
});

test('the pages show the cures as they are', () => {
  const checked = spawnSync('node', ['scripts/cures-pages.mjs', '--check'], { cwd: REPOSITORY, encoding: 'utf8' });
  expect(checked).toMatchObject({ status: 0, stderr: '' });
});
