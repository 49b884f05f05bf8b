// How cicc's options are shared between its halves. For those that are listed, the halves' PTX was compared with plain cicc's.
import { anyOf } from '../../base/patterns.ts';
import { HERE } from '../../inputs/trace.ts';

export const BITCODE = 'front.bc';
export const LINE_INFO = '-generate-line-info';

const FRONT = anyOf(String.raw`
  --c\+\+\d+ --(gnu|clang)_version=\d+ --clang --unsigned_(chars|wchar_t) --arm_cross_compiler -tused
  --unicode_source_kind=UTF-8
  --(static-host-stub|host-stub-linkage-explicit|device-hidden-visibility|allow_managed|extended-lambda|relaxed_constexpr)
  --no_host_device_(initializer_list|move_forward) --(gen_div_approx_ftz|gen_module_id_file|no-version-ident)
  -w --(display_error_number|promote_warnings|brief_diagnostics) --diag_\w+=[\w,]+ --(context_limit|pending_instantiations)=\d+`);
const FRONT_WITH_VALUE =
  /^--(orig_src_(file|path)_name|(include|module_id|gen_c|stub|gen_device)_file_name|frandom-seed|diag_\w+)$/;

interface Halves {
  front: string[];
  back: string[];
  unlisted: string[];
}

/** The halves that take each word which a new toolkit passes, and Kiln does not list. */
export type AddedOptions = Record<string, ('front' | 'back')[]>;

/** Each half's options, without the output, and the words that belong to neither. */
export function splitOptions(args: readonly string[], added: AddedOptions = {}): Halves {
  const front = ['-lgenfe', '--emit-llvm-bc', args.includes(LINE_INFO) ? `-${LINE_INFO}` : '--no-line-numbers'];
  const back = ['-libnvvm'];
  const unlisted: string[] = [];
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
    } else if (Object.hasOwn(added, arg))
      for (const half of added[arg] ?? []) (half === 'front' ? front : back).push(arg);
    else unlisted.push(arg);
  }
  return { front, back, unlisted };
}

export const unlistedOptions = (args: readonly string[]): string[] => splitOptions(args).unlisted;
