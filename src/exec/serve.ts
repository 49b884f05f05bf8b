// The server's part in `kiln exec`. The caller runs the command, between the two halves of a cached call.
import fs from 'node:fs';
import { LRUCache } from 'lru-cache';
import { loadSettings } from '../base/config.ts';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { errorMessage } from '../base/errors.ts';
import { under } from '../base/files.ts';
import { asBytes, type ByteString, bytesIn } from '../base/roots.ts';
import { Bypass } from '../engine/bypass.ts';
import {
  type Answerers,
  complete,
  lookUp,
  mapAnswer,
  openContext,
  type Restored,
  type Served,
  serveCall,
} from '../engine/call.ts';
import { addInputs, reportToWatcher } from '../engine/nested-call.ts';
import type { CallKey, Context, Engine, Reply, Request } from '../engine/types.ts';
import { factsFrom } from '../inputs/facts.ts';
import { EVENT } from '../inputs/watch-report.ts';
import { Redactor } from '../record/redactor.ts';
import { CREDENTIAL_VARIABLE, SECRET_NAME } from '../store/remote/variables.ts';
import { type Effect, staysWithin, underUmask } from './effect.ts';
import { rootsOf, spellingsOf } from './key.ts';
import { applyEffect, obstacleTo } from './restore.ts';
import type { Draft, Ended, ExecCall, ExecRpc } from './rpc.ts';
import { identifyTool } from './tools.ts';

interface Message {
  digest: Digest;
  /** NUL and a letter stand for the working folder. */
  masked: boolean;
}

interface StoredRun {
  effect: Effect;
  stdout: Message;
  stderr: Message;
}

/** `files` are set for a hit, and `failure` if a miss could not be stored. */
type ExecReply = Reply & { files?: string[]; failure?: string | undefined };

const SILENT = { stdout: '', stderr: '' } as const;

/** The calls whose command is running, by id. A caller that is killed never comes back, so the oldest are dropped. */
const running = new LRUCache<string, (ended: Ended) => Promise<Served<ExecReply>>>({ max: 256 });

async function restore(context: Context, key: CallKey, outputs: string[]): Promise<(Restored & ExecReply) | undefined> {
  const { engine, request, observer } = context;
  let obstacle: string | undefined;
  const accept = ({ effect }: StoredRun): boolean => {
    if (!staysWithin(outputs, effect)) return false;
    obstacle = obstacleTo(effect, request.cwd, outputs);
    if (!underUmask(effect, request.umask)) obstacle = 'its modes were set under another umask';
    return obstacle === undefined;
  };
  const found = await engine.results.find(context, key.key, { accept, lookup: observer.lookup });
  if (!found) return void (obstacle && observer.refused(obstacle));
  const [folder = ''] = spellingsOf(request.cwd, request.env);
  const textOf = async ({ digest, masked }: Message): Promise<ByteString | undefined> => {
    const bytes = await engine.store.readBytes(digest);
    return bytes && (masked ? (bytesIn(bytes).replace(/\0./g, () => asBytes(folder)) as ByteString) : bytesIn(bytes));
  };
  const [stdout, stderr] = await Promise.all([found.result.stdout, found.result.stderr].map(textOf));
  if (stdout === undefined || stderr === undefined) return undefined;
  const effect = underUmask(found.result.effect, request.umask) ?? found.result.effect;
  // The restore changes what the facts describe, so an outer `kiln exec` is told first.
  reportToWatcher(request, (list) => {
    addInputs(list, context, key, found.facts);
    for (const { name } of effect.removed) list.add(EVENT.remove, name);
  });
  await applyEffect(engine.store, effect, request.cwd, request.signal);
  reportToWatcher(request, (list) => {
    for (const { kind, name } of effect.written) list.add(kind === 'folder' ? EVENT.mkdir : EVENT.overwrite, name);
  });
  const files = effect.written.flatMap(({ kind, name }) => (kind === 'folder' ? [] : under(request.cwd, name)));
  return { status: 0, stdout, stderr, files, outputs: [], facts: found.facts, cpuMs: undefined };
}

async function save(context: Context, key: Digest, draft: Draft): Promise<Digest> {
  const { engine, request, resolver, conditionalInputs } = context;
  const spellings = spellingsOf(request.cwd, request.env);
  const facts = factsFrom(draft.facts);
  const bindToFolder = (): void => resolver.note(facts, 'given', 'folder', conditionalInputs);
  const keep = async (text: ByteString): Promise<Message> => {
    // Text that has NULs of its own cannot hold placeholders.
    const masked = !text.includes('\0');
    const kept = masked ? rootsOf(spellings).bytes.mask(text) : text;
    if ([...spellings, ...draft.outside].some((folder) => kept.includes(asBytes(folder)))) bindToFolder();
    return { digest: await engine.store.putBytes(Buffer.from(kept, 'latin1')), masked };
  };
  if (draft.namesFolder) bindToFolder();
  const { effect } = draft;
  for (const entry of effect.written)
    if (entry.kind === 'file') await engine.store.putFile(entry.digest, under(request.cwd, entry.name));
  const run: StoredRun = { effect, stdout: await keep(draft.stdout), stderr: await keep(draft.stderr) };
  // A short secret could be guessed from its digest.
  const local = draft.facts.some(
    ([kind, name]) => kind === 'variable' && (CREDENTIAL_VARIABLE.test(name) || SECRET_NAME.test(name)),
  );
  return engine.results.save(context, key, facts, run, { local, variant: String(effect.umask) });
}

/** The outputs are the user's own files, so they are stored before the reply. */
async function finish(context: Context, exec: ExecCall, ended: Ended): Promise<ExecReply> {
  const { keyed } = exec;
  const { at, ms, status, notStored, draftFile } = ended;
  context.observer.steps.other('command', at, ms);
  if (!keyed && status === 0 && notStored) throw new Bypass(notStored);
  let failure: string | undefined;
  const store = async (): Promise<Digest | undefined> => {
    if (!keyed || !draftFile) return undefined;
    try {
      return await save(context, keyed.key, JSON.parse(fs.readFileSync(draftFile, 'utf8')));
    } catch (error) {
      failure = errorMessage(error);
      throw error;
    }
  };
  const made = { status, outputs: [], cpuMs: 0, reused: false, uncacheableReason: notStored, store };
  await complete(context, { ...SILENT, ...made }).store();
  return { ...SILENT, status, failure };
}

type Work = (context: Context, key: CallKey | undefined) => Promise<ExecReply>;

function serve(engine: Engine, request: Request, exec: ExecCall, work: Work): Promise<Served<ExecReply>> {
  const { cwd, env } = request;
  const { command, names, keyed } = exec;
  return serveCall(engine, { ...request, argv: [...command] }, { kind: 'exec', outputs: names }, (call) => {
    const spellings = spellingsOf(cwd, env);
    const conditionalInputs = { folder: digestOfRecord(spellings) };
    const context = openContext(call, { roots: rootsOf(spellings), unit: cwd, conditionalInputs });
    const family = (): string => JSON.stringify([cwd, names]);
    return work(context, keyed && { key: keyed.key, breakdown: () => keyed.breakdown, family });
  });
}

/** After a miss it replies early, and the call goes on in `secondHalf`. */
function firstHalf(engine: Engine, request: Request, exec: ExecCall): Promise<Served<ExecReply>> {
  return new Promise((reply, reject) => {
    const served = serve(engine, request, exec, async (context, key) => {
      const { observer } = context;
      const found = key && lookUp(context, { ...key, restore: () => restore(context, key, exec.outputs) });
      const hit = await found?.catch((error) => {
        observer.failed(error);
        observer.refused(error instanceof Bypass ? error.reason : errorMessage(error));
      });
      if (hit) return hit;
      await observer.missed();
      const ended = await new Promise<Ended>((resume) => {
        running.set(exec.id, (how) => {
          resume(how);
          return served;
        });
        reply({ answer: { ...SILENT, status: 1 } });
      });
      return finish(context, exec, ended);
    });
    served.then(reply, reject);
  });
}

function secondHalf(engine: Engine, request: Request, exec: ExecCall, ended: Ended): Promise<Served<ExecReply>> {
  const resume = running.get(exec.id);
  running.delete(exec.id);
  if (resume) return resume(ended);
  // The server that saw the miss has exited during a long command.
  return serve(engine, request, exec, (context, key) => {
    if (key) context.observer.keyed(context, key);
    return finish(context, exec, ended);
  });
}

export const EXEC_ANSWERERS: Answerers<ExecRpc> = {
  async tool(engine, request, argv) {
    try {
      const settings = loadSettings(request.env, request.cwd);
      return { answer: { digest: await identifyTool({ engine, request, settings }, argv) } };
    } catch (error) {
      engine.log(new Redactor(request.env).call(['exec', '--tool', ...argv], errorMessage(error)));
      return { answer: { failure: errorMessage(error) } };
    }
  },
  restore: (engine, request, exec) =>
    mapAnswer(firstHalf(engine, request, exec), ({ stdout, stderr, files }) =>
      files ? { hit: { stdout: Buffer.from(stdout, 'latin1'), stderr: Buffer.from(stderr, 'latin1'), files } } : {},
    ),
  ran: (engine, request, { call, ended }) =>
    mapAnswer(secondHalf(engine, request, call, ended), ({ failure }) => ({ failure })),
};
