// `-fdebug-prefix-map` changes only debug information, and conda puts the package's version into it.
// So a compile without debug information is not keyed on it.
import { digestOfRecord } from '../../base/digest.ts';
import { OBJECT } from '../../drivers/host/driver.ts';
import type { Rule, SourceStep } from '../../drivers/nodes.ts';
import type { Step, StepResult } from '../../engine/step.ts';

/** gcc ends the old path at the last `=`. */
const DEBUG_MAP = /^-fdebug-prefix-map=(.*)=/s;

/** gcc maps the source's path before it takes the last name for the FILE symbol. */
const reachesLastName = (old: string, source: string): boolean =>
  source.startsWith(old) && !source.slice(old.length).includes('/');

export const withoutDebugMaps: Rule<SourceStep<undefined>, StepResult> = {
  run(node, next) {
    const { call, exposure, preprocessed, key, step } = node;
    const { resolver } = call.session;
    const source = resolver.roots.text.expand(preprocessed.notes.sources[0] ?? resolver.mask(''));
    const maps = key.args.filter((arg) => DEBUG_MAP.test(arg));
    const isSeen = maps.some((map) => reachesLastName(DEBUG_MAP.exec(map)?.[1] ?? '', source));
    if (maps.length === 0 || exposure.debug || isSeen) return next(node);
    const inspectOutputs: Step['inspectOutputs'] = (file, ...rest) => {
      const inspection = step.inspectOutputs?.(file, ...rest) ?? { notes: undefined };
      // An `asm` statement can make a line table.
      const uses = file(OBJECT).holds(['.debug_line']) ? ['maps'] : [];
      return { ...inspection, uses: [...(inspection.uses ?? []), ...uses] };
    };
    const conditionalInputs = { maps: digestOfRecord(maps.map((map) => resolver.mask(map))) };
    const args = key.args.filter((arg) => !maps.includes(arg));
    return next({ ...node, step: { ...step, inspectOutputs }, key: { ...key, args, conditionalInputs } });
  },
};
