// clang's own unit id hashes every option, so it would change with the list of architectures, or with a macro that
// nothing uses. Kiln's hashes the source, the output and the other options, since a script may compile one source to
// one name with several, and link the renamed objects.
import type { DriverReply } from '../ask-driver.ts';
import { type CompilerCall, unitIdentity } from '../driver.ts';
import { valuesOf, without } from '../options.ts';
import type { Pass } from '../preprocess.ts';
import { macroName, macroOptions } from '../text/sources.ts';

const VARYING =
  /^(--(no-)?(offload|cuda-gpu)-arch=|--amdgpu-target=|--offload-jobs=|-parallel-jobs=|-MM?D$|-MP$|-f(no-)?(color-diagnostics|diagnostics-color)|-[DU].)/;

/** `passes` are all those of the source. */
export function unitIdOption(call: CompilerCall, { args }: DriverReply, source: string, passes: Pass[]): string {
  const isUsed = (option: string): boolean => passes.some((pass) => !pass.unusedMacros.includes(macroName(option)));
  const options = [...without(args, VARYING, /^-(M[FTQ]|[oDU])$/), ...macroOptions(args).filter(isUsed)];
  return `-cuid=${unitIdentity(call, [source, valuesOf(args, '-o').at(-1) ?? ''], options).slice(0, 16)}`;
}
