// The server's part in `kiln exec`. The caller runs the command, between the two halves of a cached call.
import fs from 'node:fs';
import { LRUCache } from 'lru-cache';
import { loadSettings } from '../base/config.ts';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { errorMessage } from '../base/errors.ts';
import { under } from '../base/files.ts';
import { asBytes, type ByteString, bytesIn } from '../base/roots.ts';
import { Bypass } from '../engine/bypass.ts';
import { complete, lookUp, openContext, type Restored, type Served, serveCall } from '../engine/call.ts';
import { addInputs, reportToWatcher } from '../engine/nested-call.ts';
import type { Call, CallKey, Context, Engine, Reply, Request } from '../engine/types.ts';
import { factsFrom } from '../inputs/facts.ts';
import { EVENT } from '../inputs/watch-report.ts';
import { Redactor } from '../record/redactor.ts';
import { CREDENTIAL_VARIABLE, SECRET_NAME } from '../store/remote/variables.ts';
import { type Effect, staysWithin, underUmask } from './effect.ts';
import { rootsOf, spellingsOf } from './key.ts';
import { applyEffect, obstacleTo } from './restore.ts';
import type { Draft, Ended, ExecCall, Question } from './rpc.ts';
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

const MISS: Reply = { status: 1, stdout: '', stderr: '' };

/** The calls whose command is running, by id. A caller that is killed never comes back, so the oldest are dropped. */
const running = new LRUCache<string, (ended: Ended) => Promise<Served<Reply>>>({ max: 256 });

async function restore(context: Context, key: CallKey, { outputs, isStep }: ExecCall): Promise<Restored | undefined> {
  const { engine, request, observer } = context;
  let obstacle: string | undefined;
  const accept = ({ effect }: StoredRun): boolean => {
    if (!staysWithin(outputs, effect)) return false;
    obstacle = obstacleTo(effect, request.cwd, outputs)?.reason;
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
  const files = (): string[] =>
    effect.written.flatMap(({ kind, name }) => (kind === 'folder' ? [] : under(request.cwd, name)));
  return {
    status: 0,
    stdout: isStep ? asBytes(JSON.stringify(files())) : stdout,
    stderr,
    outputs: [],
    facts: found.facts,
    cpuMs: undefined,
  };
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

function contextOf(call: Call): Context {
  const spellings = spellingsOf(call.request.cwd, call.request.env);
  const conditionalInputs = { folder: digestOfRecord(spellings) };
  return openContext(call, { roots: rootsOf(spellings), unit: call.request.cwd, conditionalInputs });
}

function keyOf({ request }: Context, { keyed, names }: ExecCall): CallKey | undefined {
  return (
    keyed && { key: keyed.key, breakdown: () => keyed.breakdown, family: () => JSON.stringify([request.cwd, names]) }
  );
}

/** The outputs are the user's own files, so they are stored before the reply. */
async function finish(context: Context, exec: ExecCall, ended: Ended): Promise<Reply> {
  const { keyed } = exec;
  const { at, ms, status, notStored, draftFile } = ended;
  context.observer.steps.other('command', at, ms);
  if (!keyed && status === 0 && notStored) throw new Bypass(notStored);
  let failure = '';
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
  await complete(context, { ...MISS, ...made }).store();
  return { status, stdout: asBytes(failure), stderr: '' };
}

export async function serveExec(engine: Engine, request: Request): Promise<Served<Reply>> {
  const question = JSON.parse(request.argv[0] ?? '') as Question;
  if (question.ask === 'tool') {
    try {
      const digest = await identifyTool(
        { engine, request, settings: loadSettings(request.env, request.cwd) },
        question.argv,
      );
      return { answer: { status: 0, stdout: asBytes(digest), stderr: '' } };
    } catch (error) {
      engine.log(new Redactor(request.env).call(['exec', '--tool', ...question.argv], errorMessage(error)));
      return { answer: { ...MISS, stderr: asBytes(errorMessage(error)) } };
    }
  }
  const exec = question.call;
  const serve = (work: (context: Context, key: CallKey | undefined) => Promise<Reply>): Promise<Served<Reply>> =>
    serveCall(engine, { ...request, argv: [...exec.command] }, { kind: 'exec', outputs: exec.names }, (call) => {
      const context = contextOf(call);
      return work(context, keyOf(context, exec));
    });
  if (question.ask === 'ran') {
    const resume = running.get(exec.id);
    running.delete(exec.id);
    if (resume) return resume(question.ended);
    // The server that saw the miss has exited during a long command.
    return serve((context, key) => {
      if (key) context.observer.keyed(context, key);
      return finish(context, exec, question.ended);
    });
  }
  return new Promise((reply, reject) => {
    const served = serve(async (context, key) => {
      const { observer } = context;
      const hit = await (key && lookUp(context, { ...key, restore: () => restore(context, key, exec) }))?.catch(
        (error) => {
          observer.failed(error);
          observer.refused(error instanceof Bypass ? error.reason : errorMessage(error));
        },
      );
      if (hit) return hit;
      await observer.missed();
      const ended = await new Promise<Ended>((resume) => {
        running.set(exec.id, (how) => {
          resume(how);
          return served;
        });
        reply({ answer: MISS });
      });
      return finish(context, exec, ended);
    });
    served.then(reply, reject);
  });
}
