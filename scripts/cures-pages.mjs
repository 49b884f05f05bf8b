// Writes the tables of src/report/cures.ts into the pages that show them. With --check, fails if a page is out of date.
import fs from 'node:fs';
import path from 'node:path';
import { transform } from 'esbuild';

const root = path.resolve(import.meta.dirname, '..');
const read = (file) => fs.readFileSync(path.join(root, file), 'utf8');
const { code } = await transform(read('src/report/cures.ts'), { loader: 'ts' });
const { BYPASSES, NOT_STORED, OF_EXEC } = await import(`data:text/javascript,${encodeURIComponent(code)}`);

const PAGES = { 'docs/launcher.md': [BYPASSES, NOT_STORED], 'docs/explain.md': [OF_EXEC] };

/** `npm run format` lines the columns up. */
const unpadded = (text) => text.replace(/([ -])\1+/g, '$1');

function table(remedies) {
  const rows = remedies.map(({ reasons, cause, cure, advice }) => [
    reasons.join('; '),
    cause,
    [cure && `Cure: ${cure}.`, advice && `Advice: ${advice}.`].filter(Boolean).join(' '),
  ]);
  return [['Reason', 'Cause', 'What to do'], ['---', '---', '---'], ...rows]
    .map((row) => `| ${row.join(' | ')} |\n`)
    .join('');
}

for (const [page, tables] of Object.entries(PAGES)) {
  const text = read(page).replace(/^\| Reason .*\n(\|.*\n)+/gm, () => table(tables.shift()));
  if (tables.length > 0) throw new Error(`${page} lacks a table whose first column is "Reason"`);
  if (!process.argv.includes('--check')) fs.writeFileSync(path.join(root, page), text);
  else if (unpadded(text) !== unpadded(read(page))) {
    console.error(`${page} is out of date; run node scripts/cures-pages.mjs, then npm run format`);
    process.exitCode = 1;
  }
}
