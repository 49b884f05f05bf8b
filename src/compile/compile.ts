// A compiler's command line as a cached call: its key, its stored result, and its driver's steps.

import path from 'node:path';
import { digestOfRecord } from '../base/digest.ts';
import { under } from '../base/files.ts';
import { findProgram } from '../base/programs.ts';
import { findLayout } from '../command/layout.ts';
import { namedOutputs } from '../command/named-outputs.ts';
import { parseOptions, valuesIn } from '../command/option-table.ts';
import { likelySources, listsDependencies, uncacheableOption } from '../command/options.ts';
import { probeIn } from '../command/probes.ts';
import { expandResponseFiles } from '../command/words.ts';
import { findWrapperCommands, wrapperFacts } from '../drivers/dry-run.ts';
import { splitDistributor } from '../drivers/host/distributed.ts';
import { runNode } from '../drivers/nodes.ts';
import { revocationsIn } from '../drivers/nvcc/toolkit.ts';
import { placeOf } from '../drivers/unit-id.ts';
import { Bypass } from '../engine/bypass.ts';
import { type Cacheable, LINKS, openContext, runCached, type Served, serveCall } from '../engine/call.ts';
import type { Session } from '../engine/session.ts';
import type { Call, CallNames, Context, Engine, Reply, Request } from '../engine/types.ts';
import { type Built, deliverWhole, restoreWhole } from '../engine/whole-result.ts';
import { displayOf } from '../inputs/environment.ts';
import { factName } from '../inputs/facts.ts';
import { tiesOfUnsearched } from '../inputs/search-path.ts';
import { OPTIMISATIONS } from '../optimise/list.ts';
import { findCompiler } from '../toolchain/compiler.ts';
import { callKey, optimisationsIn } from './call-key.ts';
import { driverFor, isHipLink } from './choose.ts';
import { verifyBuilt, verifyHit } from './verify.ts';

export interface PreparedCompile extends Cacheable {
  context: Context;
  /** The command as it would run without Kiln. */
  argv: string[];
  /** Runs the driver's steps. The outputs are not yet in place, unless the compiler wrote them. */
  build(session: Session): Promise<Built>;
}

/** Its name is new in each run. */
const NVCC_TEMPORARY = /\/tmpxft_[0-9a-f]{8}_[0-9a-f]{8}-\d+/;
/** Options, and inputs besides the usual sources, with which a call may do something other than link. */
const COMPILES = /^(-[cSx]|(--x|--genco|--precompile|-fsyntax-only|-emit-ast)$)|^[^-].*\.(h|hh|hpp|hxx|cppm)$/;
const DEVICE_LINK = /^(-dlink|--device-link)$|^--?(dlto|rdc|relocatable-device-code)/;

/** The call's source and output, as far as the arguments tell. */
function namesIn(args: readonly string[]): CallNames {
  const named = valuesIn(parseOptions(args), 'output').at(-1);
  const [source] = likelySources(args);
  const implied = args.includes('-c') && source ? `${path.parse(source).name}.o` : undefined;
  return { args, source, outputs: [named ?? implied ?? []].flat() };
}

/** Throws a `Bypass` for a command that is not cached. `keepCurrent` leaves an output that is already right alone. */
export function prepareCompile(call: Call, keepCurrent = false): PreparedCompile {
  const { engine, request, settings, observer } = call;
  const { cwd, env } = request;
  const [[distributor], [name = '', ...given]] = splitDistributor(request.argv);
  if (distributor && !findProgram(distributor, env, cwd)) throw new Bypass('unknown compiler', distributor);
  const driver = driverFor(name);
  const compiler = driver && findCompiler(name, env, cwd);
  if (!compiler) throw new Bypass('unknown compiler', name);
  const args = expandResponseFiles(given, cwd);
  observer.name(given.some((arg) => arg[0] === '@') ? namesIn(args) : { args });
  if (args.some((arg) => NVCC_TEMPORARY.test(arg))) throw new Bypass('called by nvcc');
  const refused = uncacheableOption(args);
  if (refused) throw new Bypass(...refused);
  if (env.DEPENDENCIES_OUTPUT || env.SUNPRO_DEPENDENCIES) throw new Bypass('writes extra files', 'DEPENDENCIES_OUTPUT');
  const sources = likelySources(args);
  const mayCompile = sources.length > 0 || listsDependencies(args) || args.some((arg) => COMPILES.test(arg));
  const linksDeviceCode = args.some((arg) => DEVICE_LINK.test(arg)) || isHipLink(args);
  if (!mayCompile && !(linksDeviceCode && settings.device_link)) throw new Bypass(LINKS);

  const location = { cwd, env, source: sources[0], baseDir: settings.base_dir, toolchain: compiler.root, args };
  const layout = findLayout(engine.files, location);
  const { roots } = layout;
  const argv = [name.includes('/') && under(cwd, name) === compiler.file ? name : compiler.file, ...given];
  const words = [layout.folder, ...argv];
  const context = openContext(call, {
    roots,
    unit: under(layout.folder, sources[0] ?? args.at(-1) ?? ''),
    salt: [
      optimisationsIn(settings),
      OPTIMISATIONS.some((one) => one.sharesBetweenCommands && !settings[one.setting]) &&
        args.map((arg) => roots.text.mask(arg)),
      ...(distributor ? ['distributed'] : []),
    ],
    conditionalInputs: {
      // Bazel's PWD is a path in /proc, which compilers write into debug information as it is.
      folder: digestOfRecord([
        roots.text.mask(cwd),
        env.PWD?.startsWith('/proc/') ? env.PWD : roots.text.mask(layout.folder),
      ]),
      display: displayOf(env, request.columns),
      place: placeOf(layout, words),
      call: digestOfRecord(words),
      revocations: revocationsIn(engine.store),
    },
  });
  context.resolver.givenFolders = layout.includeFolders;
  context.resolver.findWrapperCommands = () =>
    findWrapperCommands(
      context,
      argv,
      async (session) => (await driver({ session, layout, argv, optimisations: [] })).wrappers,
    );
  const family = (): string => {
    const [project, file] = [layout.projectName(), path.resolve(context.resolver.locate(context.unit))];
    // A working folder that nothing marks is no root here: files of one name in two folders are not related.
    return project ? `${project} ${layout.marked.text.mask(file)}` : file;
  };
  const keyed = callKey(context, { argv, args, sources, family });

  const build = async (session: Session): Promise<Built> => {
    const planned = await driver({ session, layout, argv, distributor, optimisations: OPTIMISATIONS });
    const ofWrappers = await wrapperFacts(session, argv, planned.wrappers);
    const built = await planned.build();
    const ofFolders = tiesOfUnsearched(session.resolver, session.facts);
    const whole = { ...built, facts: new Map([...ofWrappers, ...ofFolders, ...(built.facts ?? [])]) };
    const isMentioned = (name: string): boolean =>
      [session.facts, whole.facts].some((facts) => facts.has(factName('mention', name)));
    if (whole.status !== 0 || !roots.names.some(isMentioned)) return whole;
    const node = { call: { session, layout, argv, optimisations: OPTIMISATIONS }, name: 'relocate', built: whole };
    return runNode('whole result', node, async (last) => last.built);
  };
  return {
    ...keyed,
    ...{ context, argv, build },
    async restore() {
      const allowedOutputs = (): ((file: string) => boolean) => namedOutputs(args, env, cwd);
      const restored = await restoreWhole(context, keyed.key, {
        allowedOutputs,
        keepCurrent,
        mayOnlyPrint: listsDependencies(args),
      });
      return restored && { ...restored, verify: () => verifyHit(context, argv, restored.stored, sources) };
    },
    async run(session) {
      const built = await build(session);
      if (built.status !== 0 && request.isRewritten) throw new Bypass('the compile failed');
      const made = await deliverWhole(session, keyed.key, built);
      return {
        ...made,
        verify: () =>
          verifyBuilt(
            context,
            argv,
            { ...built, uncacheableReason: built.uncacheableReason ?? session.uncacheableReason },
            sources,
          ),
      };
    },
  };
}

export function serveCompile(engine: Engine, request: Request): Promise<Served<Reply>> {
  const args = request.argv.slice(1);
  const names: CallNames = { ...namesIn(args), probe: () => probeIn(args, request.cwd) };
  return serveCall(engine, request, { kind: 'compile', ...names }, (call) => {
    const compile = prepareCompile(call);
    return runCached(compile.context, compile);
  });
}
