// The phrases that the text, the summary and the page have in common.
import { formatDuration, formatSize } from '../base/units.ts';
import type { Treatment } from './cures.ts';
import { hasRun, OUTCOMES, PLACES, type Report, type ReportCall, type ReportStep } from './model.ts';

/** Steps are often shorter than `formatDuration` can tell apart. */
export const formatTime = (ms: number): string => (ms < 999.5 ? `${Math.round(ms)} ms` : formatDuration(ms));

/** Net of Kiln's own work, so it may be negative. */
export const timeSaved = (ms: number): string => (ms < 0 ? `${formatTime(-ms)} lost` : `${formatTime(ms)} saved`);

export const count = (number: number, one: string, many = `${one}s`): string =>
  `${number.toLocaleString('en')} ${number === 1 ? one : many}`;

export function outcomesOf({ totals }: Report): string {
  const kinds = Object.keys(OUTCOMES) as (keyof typeof OUTCOMES)[];
  return kinds.flatMap((kind) => (totals[kind] > 0 ? count(totals[kind], ...OUTCOMES[kind]) : [])).join(', ');
}

/** Empty when nothing moved. */
export function trafficOf({ sentBytes, receivedBytes }: Pick<ReportStep, 'sentBytes' | 'receivedBytes'>): string {
  const moved = [
    sentBytes > 0 && `${formatSize(sentBytes)} sent`,
    receivedBytes > 0 && `${formatSize(receivedBytes)} received`,
  ];
  return moved.filter(Boolean).join(', ');
}

export function placeOf(step: ReportStep): string {
  const details = [step.worker, trafficOf(step)].filter(Boolean).join(', ');
  return `${hasRun(step) ? 'ran on' : 'from'} ${PLACES[step.where]}${details && ` (${details})`}`;
}

export const criticalPathOf = ({ criticalPath }: Report): string =>
  `Critical path: ${formatTime(criticalPath.ms)} in ${count(criticalPath.steps.length, 'step')}`;

export function placesOf({ totals }: Report): string {
  const places = (Object.keys(PLACES) as ReportStep['where'][]).filter((where) => totals.steps[where] > 0);
  const parts = places.map(
    (where) =>
      `${totals.steps[where].toLocaleString('en')} ${hasRun({ where }) ? 'ran on' : 'came from'} ${PLACES[where]}`,
  );
  return [parts.join(', '), trafficOf(totals)].filter(Boolean).join('; ') || 'none';
}

export function treatmentLines({ cure, advice }: Treatment = {}): string[] {
  return [...(cure ? [`Cure: ${cure}`] : []), ...(advice ? [`Advice: ${advice}`] : [])];
}

/** Escapes control characters, which could move a terminal's cursor or reverse the direction of its text. */
export function printable(text: string): string {
  const spelled = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(/[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu, spelled);
}

export function changeOf({ name, file, change, unused }: ReportCall['declarations'][number]): string {
  const happened = { added: 'was added to', removed: 'was removed from', changed: 'changed in' }[change];
  return `${name} ${happened} ${file}${unused ? '; it is unused, and was compiled for its warnings' : ''}`;
}
