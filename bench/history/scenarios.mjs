// What happens to the project before each measured build, in the order in which the builds run.
import fs from 'node:fs';
import path from 'node:path';
import { FIRST, git, SECOND } from './contender.mjs';

const SOURCE = /\.(cu|hip|cpp|cc|cxx|c)$/;

/** The file that the user named, or else the first source that an object is named after. */
function fileToEdit(contender, objects) {
  const stem = (file) => path.basename(file).split('.')[0];
  const stems = new Set(objects.map(stem));
  const sources = git(contender.path(FIRST), 'ls-files', '-z').split('\0');
  const file = contender.project.edit ?? sources.find((one) => SOURCE.test(one) && stems.has(stem(one)));
  if (!file) throw new Error('no object is named after a source; name a file with --edit');
  return contender.path(FIRST, file);
}

function edit(contender, objects, change) {
  const file = fileToEdit(contender, objects);
  fs.writeFileSync(file, change(fs.readFileSync(file, 'latin1')), 'latin1');
}

function fresh(contender, tree, commit) {
  contender.checkOut(tree, commit);
  contender.prepare(tree);
  return contender.build(tree);
}

/**
 * Each has the `scenario` that chooses it, a `name` for its row, and `run(contender, names of the latest outputs)`.
 * `likeCold` says that the plain compiler would only repeat its cold build.
 */
export function buildsOf(base, commits) {
  return [
    { scenario: 'cold', name: 'Cold', run: (one) => fresh(one, FIRST, base) },
    {
      ...{ scenario: 'clean', name: 'Clean rebuild', likeCold: true },
      run(one) {
        git(one.path(FIRST), 'clean', '-xdffq');
        git(one.path(FIRST), 'submodule', '--quiet', 'foreach', '--recursive', 'git clean -xdffq');
        return fresh(one, FIRST, base);
      },
    },
    {
      ...{ scenario: 'clone', name: 'Fresh clone, same path', likeCold: true },
      run(one) {
        fs.rmSync(one.path(FIRST), { recursive: true });
        return fresh(one, FIRST, base);
      },
    },
    {
      ...{ scenario: 'worktree', name: 'Second worktree' },
      run(one) {
        git(one.path(FIRST), 'worktree', 'add', '--quiet', '--detach', one.path(SECOND), base);
        return fresh(one, SECOND, base);
      },
    },
    ...commits.map((commit) => ({
      ...{ scenario: 'commits', name: commit.slice(0, 8) },
      run(one) {
        one.checkOut(FIRST, commit);
        return one.build(FIRST);
      },
    })),
    {
      ...{ scenario: 'comment', name: 'A comment' },
      run(one, objects) {
        edit(one, objects, (text) => `/* A new comment. */\n${text}`);
        return one.build(FIRST);
      },
    },
    {
      ...{ scenario: 'typo', name: 'A typo' },
      run(one, objects) {
        edit(one, objects, (text) => `${text}\nstatic int with_a_typo(void) { return never_declared; }\n`);
        return one.build(FIRST, { fails: true });
      },
    },
  ];
}
