// The variables that a wrapper script mentions, so that `kiln why` can name the one that changed.
// No result rests on this guess: see wrappers.ts.
import fs from 'node:fs';
import type { FileCache } from './file-cache.ts';

const SCRIPT = /\.(sh|bash|pl|pm|py)$|\/nix-support\//;
/** A file without a source's ending that a wrapper may have read as a script. */
const SOURCED = /\/(\.?\w*env\w*|\.\w+rc|[^/]*\.(conf|env))$/;
const VARIABLE = /\$(?:ENV)?\{?["']?([A-Za-z_]\w*)|(?:environ(?:\.get)?|getenv|env) ?[[(.] ?["']?([A-Za-z_]\w*)/g;
/** Always different, or described by other facts. */
const NOT_AN_INPUT = new Set(['PATH', 'PWD', 'OLDPWD', 'TMPDIR', 'SHLVL', '_', 'MAKEFLAGS']);

function namesIn(file: string, sourced: boolean): string {
  if (fs.statSync(file).size > 1 << 20) return '';
  const text = fs.readFileSync(file, 'latin1');
  if (text.includes('\0') || !(sourced || text.startsWith('#!') || SCRIPT.test(file))) return '';
  const perl = /\.p[lm]$/.test(file) || /^#!.*perl/.test(text);
  const matches = [...text.matchAll(VARIABLE)].filter(([whole]) => !perl || whole.startsWith('$ENV'));
  return [...new Set(matches.map((match) => match[1] ?? match[2] ?? ''))]
    .filter((name) => !NOT_AN_INPUT.has(name))
    .join(' ');
}

export function variablesMentioned(files: FileCache, file: string, wasRun: boolean): string[] {
  const sourced = SOURCED.test(file.slice(file.lastIndexOf('/'))) && !file.includes('/include/');
  if (!(wasRun || sourced || SCRIPT.test(file))) return [];
  const names = files.derive(file, 'variables', () => namesIn(file, sourced));
  return names.split(' ').filter(Boolean);
}
