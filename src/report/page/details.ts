// The tooltip of a step, and the details panel of a call.
import { formatSize } from '../../base/units.ts';
import { remedyFor, type Treatment } from '../cures.ts';
import { hasRun, OUTCOMES, type Report, type ReportStep } from '../model.ts';
import { changeOf, formatTime, placeOf, timeSaved, treatmentLines } from '../phrases.ts';
import { type Child, el, prose } from './dom.ts';

export function stepSummary({ calls }: Report, step: ReportStep): Child[] {
  const call = calls[step.call];
  const figures = [
    `${formatTime(step.ms)} from ${formatTime(step.startMs)}`,
    step.cpuMs > 0 && `${formatTime(step.cpuMs)} of CPU`,
    step.peakBytes > 0 && formatSize(step.peakBytes),
    !hasRun(step) && `${formatTime(step.savedMs)} saved`,
  ];
  return [
    el('div.name', call?.name),
    el('div', el('b', step.name), ` ${placeOf(step)}`),
    el('div.muted', figures.filter(Boolean).join(' · ')),
    step.causes.length > 0 && el('div', `This step: ${step.causes.map(({ text }) => text).join('; ')}`),
    call?.causes[0] && el('div', `The call: ${call.causes[0].text}${call.causes.length > 1 ? ', and more' : ''}`),
  ];
}

export function callDetails({ calls }: Report, position: number): Child[] {
  const call = calls[position];
  if (!call) return [];
  const { name, outputs, outcome, costMs, savedMs, causes, moreCauses, notStored, command, messages } = call;
  const cured = (text: string, treatment: Treatment | undefined): HTMLElement =>
    el('li', text, ...treatmentLines(treatment).map((line) => prose('div.muted', line)));
  return [
    el('div.name', name, outputs[0] !== name && outputs[0] && ` → ${outputs[0]}`),
    el('div.muted', `${OUTCOMES[outcome][0]} · ${formatTime(costMs)} spent · ${timeSaved(savedMs)}`),
    el(
      'ul',
      ...causes.map((cause) => cured(cause.text, cause)),
      moreCauses > 0 && el('li', `and ${moreCauses} more`),
      ...call.declarations.map((one) => el('li', changeOf(one))),
      notStored && cured(`not stored whole: ${notStored.reason}`, remedyFor(notStored.reason)),
      call.notSplit && el('li', `not split: ${call.notSplit}`),
    ),
    command && el('pre', command),
    messages && el('pre', messages),
  ];
}
