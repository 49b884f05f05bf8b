// cicc in two steps: its front end, which writes LLVM bitcode, and its back end, NVVM, which turns that into PTX.
//
// The bitcode is all that the back end reads, so after an edit that leaves it the same neither NVVM nor ptxas
// runs again. The two modes are undocumented. They are used only for the toolkits in KILN_CUT_OFF_TOOLKITS and
// the options below, for which their PTX was compared with plain cicc's; anything else runs cicc whole.
import path from 'node:path';
import { joinCosts } from '../../drivers/driver.ts';
import {
  type FrontNotes,
  hasKnownFileTimes,
  type NvccCompile,
  stepsAfter,
  toolkitOf,
} from '../../drivers/nvcc/front.ts';
import type { NvccCommand } from '../../drivers/nvcc/plan.ts';
import { outputOf, type Step, type StepResult } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';
import { runCicc, textInputs } from '../side-by-side/index.ts';

const BITCODE = 'front.bc';
const LINE_INFO = '-generate-line-info';

const FRONT =
  /^(--c\+\+\d+|--(gnu|clang)_version=\d+|--clang|--(static-host-stub|device-hidden-visibility|display_error_number|allow_managed|extended-lambda|relaxed_constexpr|promote_warnings|unsigned_chars|gen_div_approx_ftz|gen_module_id_file|no-version-ident)|--diag_\w+=[\w,]+|-tused|-w)$/;
const FRONT_WITH_VALUE =
  /^--(orig_src_(file|path)_name|(include|module_id|gen_c|stub|gen_device)_file_name|frandom-seed|diag_\w+)$/;

interface Halves {
  front: string[];
  back: string[];
}

/** Each half's options, without the output. Undefined if any option is not known. */
export function splitOptions(args: readonly string[]): Halves | undefined {
  const front = ['-lgenfe', '--emit-llvm-bc', args.includes(LINE_INFO) ? `-${LINE_INFO}` : '--no-line-numbers'];
  const back = ['-libnvvm'];
  for (let at = 0; at < args.length; at++) {
    const arg = args[at] ?? '';
    if (arg === '-o') at += 1;
    else if (FRONT.test(arg) || arg.startsWith(`${HERE}/`)) front.push(arg);
    else if (FRONT_WITH_VALUE.test(arg)) front.push(arg, args[++at] ?? '');
    else if (arg === '-m64') front.push('--m64');
    else if (/^-(ftz|prec_div|prec_sqrt|fmad)=[01]$/.test(arg)) back.push(arg.replace('_', '-').replace('fmad', 'fma'));
    else if (arg === '-fast-math' || arg === LINE_INFO) back.push(arg);
    else if (arg === '-maxreg') back.push(`-maxreg=${args[++at]}`);
    else if (arg === '--device-c') for (const half of [front, back]) half.push(arg);
    else if (arg === '-arch') {
      front.push('--nv_arch', args[++at] ?? '');
      back.push(`-arch=${args[at]}`);
    } else return undefined;
  }
  return { front, back };
}

async function inHalves(
  build: NvccCompile,
  command: NvccCommand,
  halves: Halves,
): Promise<StepResult<FrontNotes> | undefined> {
  const { session, env } = build;
  const [cicc = ''] = command.argv;
  const ptx = path.basename(command.argv[command.argv.indexOf('-o') + 1] ?? '');
  const argv = [cicc, ...halves.front, '-o', `${HERE}/${BITCODE}`];
  const makes = new Map([...command.makes].map(([planned, name]) => [planned, name === ptx ? BITCODE : name]));
  const name = command.name.replace('cicc', 'nvvm');
  const front = await runCicc(build, { ...command, argv, makes }, [name]);
  const hasLines = halves.back.includes(LINE_INFO);
  const backEnd: Step = {
    name,
    argv: [cicc, ...halves.back, `${HERE}/${BITCODE}`, '-o', `${HERE}/${ptx}`],
    env,
    inputs: { [BITCODE]: outputOf(front, BITCODE) },
    outputs: [ptx],
    key: { positional: hasLines },
    generatesCode: true,
    stamps: hasLines && !hasKnownFileTimes(build),
    remoteInputs: { sources: hasLines ? build.sources : undefined },
    before: stepsAfter(command),
    mayFail: true,
    quiet: true,
  };
  const back = await session.run(backEnd);
  // The back end alone cannot say where in the source its messages belong.
  if (back.status !== 0 || back.stdout + back.stderr !== '') return undefined;
  if (back.reused && !front.reused) session.engine.counters.add('device compiles cut off');
  return { ...front, ...joinCosts([front, back]), outputs: { ...front.outputs, ...back.outputs } };
}

export async function compileDevice(build: NvccCompile, command: NvccCommand): Promise<StepResult<FrontNotes>> {
  const { session, exposure } = build;
  const { cut_off, cut_off_toolkits } = session.settings;
  const texts = Object.values(await textInputs(build, command));
  const listed = exposure !== 'unknown' && !texts.some(({ tokens }) => tokens?.unlisted);
  const splits = cut_off && listed && cut_off_toolkits.includes(toolkitOf(build));
  const halves = splits ? splitOptions(command.argv.slice(1)) : undefined;
  return (halves && (await inHalves(build, command, halves))) ?? runCicc(build, command);
}
