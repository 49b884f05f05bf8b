// Phases are coloured by their part in a compile, so that nvcc's and clang's look alike.
import { hasRun, type ReportStep } from '../model.ts';

/** Each is a custom property in style.css. */
export const FAMILIES: [colour: string, label: string, phases: RegExp][] = [
  ['prepare', 'plan, preprocess', /^(plan|preprocess)$/],
  ['front', 'front end', /^(cudafe|front)$/],
  ['compile', 'compile', /^(cicc|nvvm|compile|kernel|command)$/],
  ['back', 'back end', /^(ptxas|back)$/],
  ['host', 'host', /^host$/],
  ['plain', 'plain compiler', /^plain$/],
  ['found', 'found', /^$/],
  ['link', 'pack, link', /./],
];

export const colourOfPhase = (phase: string): string =>
  FAMILIES.find(([, , phases]) => phases.test(phase))?.[0] ?? 'link';

export const colourOf = (step: ReportStep): string => (hasRun(step) ? colourOfPhase(step.phase) : 'found');
