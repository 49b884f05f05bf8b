// cicc in two steps: its front end, which writes LLVM bitcode, and its back end, NVVM, which turns that into PTX.
// The two modes are undocumented. They are used only for the toolkits in KILN_CUT_OFF_TOOLKITS and the options below,
// for which their PTX was compared with plain cicc's.
import path from 'node:path';
import { anyOf } from '../../base/patterns.ts';
import { joinCosts } from '../../drivers/join.ts';
import { type NvccTool, Refused, type Rule } from '../../drivers/nodes.ts';
import { type FrontNotes, sourcesOf } from '../../drivers/nvcc/files.ts';
import { hasKnownFileTimes, stepsAfter } from '../../drivers/nvcc/front.ts';
import { outputOf, type StepResult } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';

const BITCODE = 'front.bc';
const LINE_INFO = '-generate-line-info';

const FRONT = anyOf(String.raw`
  --c\+\+\d+ --(gnu|clang)_version=\d+ --clang --unsigned_(chars|wchar_t) --arm_cross_compiler -tused
  --(static-host-stub|host-stub-linkage-explicit|device-hidden-visibility|allow_managed|extended-lambda|relaxed_constexpr)
  --no_host_device_(initializer_list|move_forward) --(gen_div_approx_ftz|gen_module_id_file|no-version-ident)
  -w --(display_error_number|promote_warnings|brief_diagnostics) --diag_\w+=[\w,]+ --(context_limit|pending_instantiations)=\d+`);
const FRONT_WITH_VALUE =
  /^--(orig_src_(file|path)_name|(include|module_id|gen_c|stub|gen_device)_file_name|frandom-seed|diag_\w+)$/;

interface Halves {
  front: string[];
  back: string[];
  unknown?: string;
}

/** Each half's options, without the output. `unknown` is the first option that is not listed. */
export function splitOptions(args: readonly string[]): Halves {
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
    } else return { front, back, unknown: arg };
  }
  return { front, back };
}

export const ciccInHalves: Rule<NvccTool, StepResult<FrontNotes>> = {
  refuse({ call: { toolkit, session }, command }) {
    if (!session.settings.cut_off_toolkits.includes(toolkit)) return `CUDA ${toolkit} is not in KILN_CUT_OFF_TOOLKITS`;
    const { unknown } = splitOptions(command.argv.slice(1));
    return unknown && `cicc's option ${unknown} was not compared`;
  },
  async run(node, next) {
    const { call, command, text } = node;
    const [cicc = '', ...args] = command.argv;
    const halves = splitOptions(args);
    const ptx = path.basename(args[args.indexOf('-o') + 1] ?? '');
    const argv = [cicc, ...halves.front, '-o', `${HERE}/${BITCODE}`];
    const makes = new Map([...command.makes].map(([planned, name]) => [planned, name === ptx ? BITCODE : name]));
    const name = command.name.replace('cicc', 'nvvm');
    const downstreamSteps = stepsAfter(command);
    const front = await next({
      ...node,
      command: { ...command, argv, makes },
      scheduling: { downstreamSteps: [name, ...downstreamSteps] },
    });
    const hasLines = halves.back.includes(LINE_INFO);
    const back = await call.session.run({
      ...{ name, argv: [cicc, ...halves.back, `${HERE}/${BITCODE}`, '-o', `${HERE}/${ptx}`], env: call.env },
      ...{ inputs: { [BITCODE]: outputOf(front, BITCODE) }, outputs: [ptx], mayFail: true, quiet: true },
      ...{ key: { positional: hasLines }, generatesCode: true, downstreamSteps },
      stamps: hasLines && !hasKnownFileTimes(call),
      remoteInputs: { sources: hasLines && text ? sourcesOf([text]) : undefined },
    });
    if (back.status !== 0 || back.stdout + back.stderr !== '')
      return new Refused('the back end has a message, and alone cannot say where in the source it belongs');
    if (back.reused && !front.reused) call.session.engine.counters.add('device compiles cut off');
    return { ...front, ...joinCosts([front, back]), outputs: { ...front.outputs, ...back.outputs } };
  },
};
