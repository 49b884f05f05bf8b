import fs from 'node:fs';
import path from 'node:path';
import { KILN } from '../support/paths.ts';

/** Runs the doctor. `of(check)` gives that check's findings, a line for each. */
export async function doctor(p, args = ['--compiler', 'g++'], options = {}) {
  const { status, stdout } = await p.kiln(['doctor', ...args, '--json'], options);
  const result = JSON.parse(stdout);
  const line = ({ status, message, cure }) => `${status}: ${message}${cure ? ` | ${cure}` : ''}`;
  return { status, ...result, of: (name) => result.checks.filter(({ check }) => check === name).map(line) };
}

/** Links in the project's `links` folder, and a PATH that starts with it. */
export function linked(p, links) {
  fs.mkdirSync(p.path('links'), { recursive: true });
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, p.path(`links/${name}`));
  return `${p.path('links')}:${process.env.PATH}`;
}

/** A PATH with these programs and no others. */
export function onlyOnPath(p, ...names) {
  const find = (name) =>
    process.env.PATH.split(':')
      .map((folder) => path.join(folder, name))
      .find(fs.existsSync);
  linked(p, Object.fromEntries(names.map((name) => [name, find(name)])));
  return p.path('links');
}

export const PATH_WITH_KILN = `${path.dirname(KILN)}:${process.env.PATH}`;

/** Other caches are known by name, so this can stand in for one. */
export const PASS_THROUGH = '#!/bin/sh\nexec "$@"\n';
