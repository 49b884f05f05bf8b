// The server's part in `kiln exec`: everything that touches the store. The caller runs the command.
import fs from 'node:fs';
import { loadSettings } from '../base/config.ts';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { errorMessage } from '../base/errors.ts';
import { under } from '../base/files.ts';
import { asBytes, Roots } from '../base/roots.ts';
import type { Compiled } from '../drivers/compile.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Engine } from '../engine/engine.ts';
import type { Request } from '../engine/session.ts';
import { type Facts, InputResolver } from '../inputs/facts.ts';
import { Redactor } from '../record/redactor.ts';
import { rootsOf, spellingsOf } from './key.ts';
import { restoreOutputs, wouldRemoveFiles } from './restore.ts';
import { identifyTool } from './tools.ts';
import { staysInside, type Tree } from './tree.ts';

/** What a run left, as the caller hands it over. */
export interface Draft {
  /** One for each output. */
  trees: Tree[];
  /** Byte strings. */
  stdout: string;
  stderr: string;
  /** Files in the outputs that were there before and were not written again. */
  leftovers: string[];
  /** The folders outside the working folder that relative inputs and outputs lead to. */
  outside: string[];
  /** The path of one of those, or of the working folder, is in an output. */
  namesFolder: boolean;
}

interface Message {
  digest: Digest;
  /** NUL and a letter stand for the working folder. */
  masked: boolean;
}

/** Holds no path outside the outputs: where they go is up to the call that finds it. */
interface StoredRun {
  trees: Tree[];
  stdout: Message;
  stderr: Message;
}

/** Sent as JSON. Status 0 means done; with any other, standard error says why not. */
export type Question =
  | { ask: 'tool'; argv: string[] }
  | { ask: 'restore'; key: Digest; outputs: string[] }
  | { ask: 'save'; key: Digest; outputs: string[]; draftFile: string };

const answer = (status: number, stdout = '', stderr = ''): Compiled => ({ status, stdout, stderr });

export function surroundings(engine: Engine, { cwd, env }: Request) {
  const spellings = spellingsOf(cwd, env);
  return {
    spellings,
    // Without roots, so that a leftover counts by its exact content.
    resolver: new InputResolver(engine.files, cwd, env, new Roots({})),
    conditionalInputs: { folder: digestOfRecord(spellings) },
  };
}

async function restore(engine: Engine, request: Request, key: Digest, outputs: string[]): Promise<Compiled> {
  const { resolver, conditionalInputs, spellings } = surroundings(engine, request);
  const fits = ({ trees }: StoredRun): boolean => trees.length === outputs.length && trees.every(staysInside);
  const found = await engine.results.find(key, resolver, conditionalInputs, fits, 'eager', request.recorder?.lookup);
  if (!found) return answer(1);
  const { trees, stdout, stderr } = found.result;
  const texts = await Promise.all([stdout, stderr].map(({ digest }) => engine.store.readBytes(digest)));
  if (texts.includes(undefined)) return answer(1);
  const placements = trees.map((tree, at) => ({ target: under(request.cwd, outputs[at] ?? ''), tree }));
  // A command that left files alone when it ran would leave newer ones alone too, so they are not Kiln's to remove.
  const hadLeftovers = found.facts.some(([kind]) => kind === 'file');
  if (hadLeftovers && placements.some(wouldRemoveFiles)) {
    request.recorder?.refused('restoring it would remove files that the command may leave alone');
    return answer(1);
  }
  await restoreOutputs(engine.store, placements, request.signal);
  engine.counters.add('hits');
  const [out, err] = [stdout, stderr].map(({ masked }, at) => {
    const text = texts[at]?.toString('latin1') ?? '';
    return masked ? text.replace(/\0./g, () => asBytes(spellings[0] ?? '')) : text;
  });
  return answer(0, out, err);
}

async function save(engine: Engine, request: Request, key: Digest, outputs: string[], draft: Draft): Promise<void> {
  const { store } = engine;
  const { resolver, conditionalInputs, spellings } = surroundings(engine, request);
  const facts: Facts = new Map();
  const bindToFolder = (): void => resolver.note(facts, 'given', 'folder', conditionalInputs);
  const keep = async (text: string): Promise<Message> => {
    // Text that has NULs of its own cannot hold placeholders.
    const masked = !text.includes('\0');
    const kept = masked ? rootsOf(spellings).bytes.mask(text) : text;
    if ([...spellings, ...draft.outside].some((folder) => kept.includes(asBytes(folder)))) bindToFolder();
    return { digest: await store.putBytes(Buffer.from(kept, 'latin1')), masked };
  };
  if (draft.namesFolder) bindToFolder();
  // The command may have skipped a leftover as up to date, or may know nothing of it. Either way
  // the result is right only where the same file is waiting.
  engine.files.newRound();
  for (const name of draft.leftovers) for (const kind of ['file', 'link'] as const) resolver.note(facts, kind, name);
  for (const [at, tree] of draft.trees.entries()) {
    const root = under(request.cwd, outputs[at] ?? '');
    for (const entry of tree) if (entry.kind === 'file') await store.putFile(entry.digest, root + entry.name);
  }
  const run: StoredRun = { trees: draft.trees, stdout: await keep(draft.stdout), stderr: await keep(draft.stderr) };
  const factsBlob = await engine.results.save(key, resolver, facts, run);
  request.recorder?.stored(factsBlob);
}

export async function serveExec(engine: Engine, request: Request): Promise<Compiled> {
  try {
    const question = JSON.parse(request.argv[0] ?? '') as Question;
    const settings = loadSettings(request.env, request.cwd);
    if (question.ask === 'tool') return answer(0, await identifyTool(engine, request, settings, question.argv));
    const { key, outputs } = question;
    if (question.ask === 'save') {
      await save(engine, request, key, outputs, JSON.parse(fs.readFileSync(question.draftFile, 'utf8')));
      return answer(0);
    }
    let restored = answer(1);
    try {
      if (!settings.recache) restored = await restore(engine, request, key, outputs);
    } catch (error) {
      request.recorder?.refused(error instanceof Bypass ? error.reason : errorMessage(error));
      throw error;
    } finally {
      if (restored.status !== 0) engine.counters.add('misses');
    }
    return restored;
  } catch (error) {
    engine.log(new Redactor(request.env).call(['exec', ...request.argv], errorMessage(error)));
    return answer(1, '', asBytes(errorMessage(error)));
  }
}
