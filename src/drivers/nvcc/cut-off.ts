// Skips cicc's optimiser, and with it ptxas, after an edit that changed only host code.
//
// cicc sees the whole file, so any edit changes its key. To learn whether the device code changed,
// it is run with -O0 on the new text and on the text of the last full compile. If the PTX and the
// generated device source are both the same, so is the optimised result. Neither is enough alone:
// the source drops some attributes, and unoptimised PTX drops hints. The probe repeats the front
// end, so it runs only when the host's tokens have changed: never for a cold build or a kernel edit.
import fs from 'node:fs';
import { type Digest, digestOf, digestOfRecord } from '../../base/digest.ts';
import { stored } from '../../engine/artifact.ts';
import type { Step, StepResult } from '../../engine/step.ts';
import { type Build, type FrontNotes, frontStep, isPacked, type NvccFile } from './front.ts';
import type { NvccCommand } from './plan.ts';

type Inputs = Record<string, NvccFile>;

/** The last full compile of one unit for one architecture. */
interface Baseline {
  inputs: Inputs;
  /** The host's tokens when the unit was last compiled in any way. */
  host: Digest;
}

const spoken = ({ stdout, stderr }: StepResult<unknown>): string => `${stdout}\0${stderr}`;

function toolkitOf({ commands }: Build): string {
  const defined = (part: string): string | undefined =>
    commands
      .flatMap(({ argv }) => argv)
      .find((arg) => arg.startsWith(`-D__CUDACC_VER_${part}__=`))
      ?.split('=')[1];
  return `${defined('MAJOR')}.${defined('MINOR')}`;
}

/** Below this, a probe costs too little to think about. */
const CHEAP_MS = 2000;

/** A probe costs a little more than cudafe++. Where the front end is most of the work, as with CUB, it cannot pay. */
function mayPay({ session }: Build, command: NvccCommand): boolean {
  const ms = (step: string): number => session.engine.history.estimate(session.unit, step).ms;
  return ms('cudafe') < CHEAP_MS || ms(command.name) + ms('ptxas') > 2.5 * ms('cudafe');
}

/** Its notes gain a digest of the device code. The optimised outputs are not kept. */
function probeStep(build: Build, command: NvccCommand, inputs: Inputs): Step<FrontNotes & { device: Digest }> {
  const step = frontStep(build, { ...command, argv: [...command.argv, '-O0'] }, inputs);
  const evidence = [...command.makes.values()].filter((name) => /\.(ptx|gpu)$/.test(name));
  return {
    ...step,
    name: command.name.replace('cicc', 'probe'),
    outputs: step.marked ?? [],
    portable: { ...step.portable, reviewed: [...(step.outputs ?? []), ...evidence] },
    mayFail: true,
    async review(file, run, facts) {
      const review = await step.review(file, run, facts);
      const texts = evidence.map((name) => {
        const text = fs.readFileSync(file(name), 'latin1');
        // The generated source has line markers, and names local variables after their position.
        return name.endsWith('.gpu')
          ? text.replace(/^# \d+.*\n/gm, '').replace(/(__cuda_local_var)_\d+_\d+/g, '$1')
          : text;
      });
      return { ...review, notes: { ...review.notes, device: digestOf(Buffer.from(texts.join('\0'), 'latin1')) } };
    },
  };
}

async function reuse(
  build: Build,
  command: NvccCommand,
  inputs: Inputs,
  baseline: Baseline,
): Promise<StepResult<FrontNotes> | undefined> {
  const { session } = build;
  const whole = Object.values(baseline.inputs).every(({ digest }) => session.engine.store.keep(digest));
  // A new module id renames internal entities.
  const sameId = Object.entries(inputs).every(
    ([name, { tokens, digest }]) => tokens || baseline.inputs[name]?.digest === digest,
  );
  const full = whole && sameId ? await session.find(frontStep(build, command, baseline.inputs)) : undefined;
  if (!full) return undefined;
  const [now, then] = await Promise.all(
    [inputs, baseline.inputs].map((texts) => session.aside(probeStep(build, command, texts))),
  );
  const same = now?.status === 0 && then?.status === 0 && now.notes.device === then.notes.device;
  // If the optimiser had something to say, only the optimiser can say it again.
  if (!same || spoken(full) !== spoken(then) || (full.positional && !then.positional)) {
    session.tally.reused -= 1;
    session.tally.savedMs -= full.cpuMs;
    return undefined;
  }
  session.engine.counters.add('device compiles cut off');
  const facts = new Map([...full.facts, ...now.facts]);
  return { ...now, outputs: { ...full.outputs, ...now.outputs }, facts, cpuMs: full.cpuMs };
}

export async function compileDevice(
  build: Build,
  command: NvccCommand,
  inputs: Inputs,
): Promise<StepResult<FrontNotes>> {
  const { session, commands, graph } = build;
  const { settings, engine, world } = session;
  const step = frontStep(build, command, inputs);
  const [hostText, ...more] = commands
    .flatMap(({ makes }) => [...makes.keys()])
    .filter((file) => file.endsWith('.cudafe1.cpp'));
  const proven = settings.cut_off && settings.cut_off_toolkits.includes(toolkitOf(build));
  const simple =
    !step.key?.positional && !isPacked(command) && !command.argv.includes('--gen_module_id_file') && more.length === 0;
  if (!proven || !simple || hostText === undefined) return session.run(step);

  const host = (await graph.file(hostText)).tokens?.digest ?? '';
  const name = digestOfRecord(['baseline', command.argv.map((arg) => world.roots.text.mask(arg))]);
  const baseline = engine.store.readEntry<Baseline>(name);
  const remember = async (kept: Inputs): Promise<void> => {
    if (settings.readonly || session.unstable) return;
    await engine.tryStoring(async () => {
      for (const { digest, file } of Object.values(kept)) if (file) await engine.store.putFile(digest, file);
      const files = Object.entries(kept).map(([local, { headers: _, ...file }]) => [local, stored(file)]);
      engine.store.writeEntry(name, { inputs: Object.fromEntries(files), host });
    });
  };

  let result = await session.find(step);
  if (!result && baseline && baseline.host !== host && mayPay(build, command)) {
    result = await reuse(build, command, inputs, baseline);
    if (result && !session.unstable) await session.save(step, result);
  }
  if (result) {
    if (baseline && baseline.host !== host) await remember(baseline.inputs);
    return session.adopt(result);
  }
  const fresh = await session.run(step);
  // ptxas has yet to run for a new file, so only a front end that outweighs cicc by far rules the probe out here.
  if (mayPay(build, command) || fresh.cpuMs > 1.5 * engine.history.estimate(session.unit, 'cudafe').ms)
    await remember(inputs);
  return fresh;
}
