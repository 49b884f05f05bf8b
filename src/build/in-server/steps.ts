// One action of a build as a cached call: a compile, a link or an embedded file.
import fs from 'node:fs';
import path from 'node:path';
import { digestOfRecord } from '../../base/digest.ts';
import { statOf, under } from '../../base/files.ts';
import { asText, type ByteString, NO_ROOTS } from '../../base/roots.ts';
import { findLayout } from '../../command/layout.ts';
import { callKey } from '../../compile/call-key.ts';
import { driverFor } from '../../compile/choose.ts';
import { prepareCompile } from '../../compile/compile.ts';
import { type DryRun, dryRun, findWrapperCommands, wrapperFacts } from '../../drivers/dry-run.ts';
import { type Artifact, artifactOf, isOnDisk } from '../../engine/artifact.ts';
import { bypassIfCutShort } from '../../engine/bypass.ts';
import { type Cacheable, openContext, runCached, serveCall } from '../../engine/call.ts';
import { recall, remember } from '../../engine/memo.ts';
import type { Session } from '../../engine/session.ts';
import type { Call, Context, Declined, Engine, Request } from '../../engine/types.ts';
import { deliverWhole, restoreWhole } from '../../engine/whole-result.ts';
import { displayOf } from '../../inputs/environment.ts';
import { eachFact, type Facts } from '../../inputs/facts.ts';
import { INPUT_CHANGED } from '../../inputs/observe.ts';
import { findCompiler } from '../../toolchain/compiler.ts';
import { writeEmbedded } from '../embed.ts';
import type { Action } from '../model.ts';
import { BUILD_TOOL, type Stepped } from '../rpc.ts';
import { recordAction } from './action-records.ts';

type Prepared = Cacheable & { context: Context };

/** Linking a larger file again is quicker than unpacking it, and it would evict much else. */
const LARGEST_STORED = 1 << 30;
const SILENT_SUCCESS = { status: 0, stdout: '', stderr: '', cpuMs: 0 } as const;

/** Shows what the link's wrappers run. Undefined for a program that has no plan to give, such as `ar`. */
async function planLink(session: Session): Promise<DryRun | undefined> {
  const { argv, env } = session.request;
  const [program = ''] = argv;
  if (!driverFor(program)) return undefined;
  return dryRun(session, argv, env, [path.basename(program).includes('nvcc') ? '--dryrun' : '-###'], false);
}

function prepareLink(call: Call, { inputs, holdsKeptData }: Action, output: string): Prepared {
  const { engine, request, settings } = call;
  const { cwd, env, argv } = request;
  const toolchain = findCompiler(argv[0] ?? '', env, cwd)?.root;
  const { roots } = findLayout(engine.files, { cwd, env, source: undefined, baseDir: settings.base_dir, toolchain });
  const conditionalInputs = { folder: digestOfRecord(roots.text.mask(cwd)), display: displayOf(env, request.columns) };
  const context = openContext(call, { roots, unit: output, salt: ['link'], conditionalInputs });
  context.resolver.findWrapperCommands = () =>
    findWrapperCommands(context, argv, async (session) => (await planLink(session))?.wrappers);
  const keyed = callKey(context, { argv, args: argv, sources: inputs });
  const allowedOutputs = (): ((file: string) => boolean) => (file) => file === output;
  return {
    ...{ ...keyed, context },
    // Verifying a link would cost as much as linking.
    restore: async () => (settings.verify ? undefined : restoreWhole(context, keyed.key, { allowedOutputs })),
    async run(session) {
      const planned = await planLink(session);
      const facts = await wrapperFacts(session, argv, planned?.wrappers);
      // ar would add to an archive that is there.
      fs.rmSync(output, { force: true });
      const explainsWrappers = planned?.wrappers && planned.predicts;
      const linked = await session.run({ name: 'link', argv, env, writes: [output], mayFail: true, explainsWrappers });
      bypassIfCutShort(linked);
      const { status, stdout, stderr, cpuMs } = linked;
      // The build waits until the result is stored, so the output needs no private copy.
      const outputs = status === 0 ? [{ path: output, content: artifactOf(output) }] : [];
      const built = { status, stdout, stderr, cpuMs, reused: false, inPlace: true, outputs, facts };
      const made = await deliverWhole(session, keyed.key, built);
      return holdsKeptData || (statOf(output)?.size ?? 0) > LARGEST_STORED ? { ...made, store: undefined } : made;
    },
  };
}

/** Only the object's digest is stored: writing it again costs no more than a copy. */
function prepareEmbed(call: Call, input: string, output: string): Prepared {
  const context = openContext(call, { roots: NO_ROOTS, unit: input, salt: ['embed', process.arch] });
  const { engine, resolver, request } = context;
  const before = statOf(input);
  const facts: Facts = new Map();
  resolver.note(facts, 'file', resolver.mask(input));
  // The path is in the key, since the result's one fact names it.
  const keyed = callKey(context, { argv: [input], args: [], sources: [input] });
  const outcome = ({ digest }: Artifact) => ({ ...SILENT_SUCCESS, outputs: [{ path: output, digest }] });
  return {
    ...{ ...keyed, context },
    async restore() {
      const found = await recall<Artifact>(context, keyed.key);
      const current = found && isOnDisk(engine.files, output, found.result);
      return current ? { ...outcome(found.result), facts: found.facts } : undefined;
    },
    async run({ observer }) {
      const startedAt = Date.now();
      await writeEmbedded(input, output, request.signal);
      observer.steps.other('embed', startedAt, Date.now() - startedAt);
      const steady = statOf(input)?.ctimeMs === before?.ctimeMs && !resolver.firstChange([...eachFact(facts)], {});
      const artifact = { digest: engine.files.content(output) };
      return {
        ...{ ...outcome(artifact), reused: false, facts },
        uncacheableReason: steady ? undefined : INPUT_CHANGED,
        store: async () => void (await remember(context, keyed.key, facts, artifact)),
      };
    },
  };
}

export async function runAction(engine: Engine, asked: Request, action: Action): Promise<Stepped | Declined> {
  const { argv, label, inputs } = action;
  const kind = action.kind === 'cmake' ? 'compile' : action.kind;
  const output = under(asked.cwd, action.output);
  const names = {
    outputs: [output],
    source: kind === 'compile' || kind === 'embed' ? inputs[0] : label,
    // The name of an intermediate file changes with its command.
    ...(kind !== 'compile' && { slot: JSON.stringify([asked.cwd, kind, label]) }),
  };
  const { answer, done } = await serveCall(
    engine,
    { ...asked, argv, env: { ...asked.env, ...action.env } },
    { kind, tool: BUILD_TOOL, ...names },
    async (call) => {
      const prepared =
        kind === 'compile'
          ? prepareCompile(call, true)
          : kind === 'embed'
            ? prepareEmbed(call, under(asked.cwd, inputs[0] ?? ''), output)
            : prepareLink(call, action, output);
      const result = await runCached(prepared.context, prepared);
      return { ...result, actionRecord: await recordAction(prepared.context, prepared.key, result) };
    },
  );
  const whereabouts = await done;
  if ('reason' in answer) return answer;
  const { status, stdout, stderr, hit, cpuMs, actionRecord } = answer;
  const messages = asText((stdout + stderr) as ByteString);
  return { status, messages, cached: hit, cpuMs, actionRecord, ...whereabouts };
}
