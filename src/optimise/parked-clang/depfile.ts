// clang's dependency file, whose line breaks depend on the length of every name in it.
const MAX_COLUMNS = 75;

export interface Rule {
  /** As `-MT` gives them, already quoted for make. */
  targets: string[];
  /** The source is the first. */
  files: string[];
  /** Under `-MP`: what comes before each header's empty rule. Older releases leave a blank line. */
  beforePhony: string | undefined;
}

const quoted = (file: string): string => file.replace(/[ #]/g, '\\$&').replaceAll('$', () => '$$');

export function formatDepfile({ targets, files, beforePhony }: Rule): string {
  let text = targets[0] ?? '';
  let columns = text.length;
  for (const target of targets.slice(1)) {
    const wraps = columns + target.length + 2 > MAX_COLUMNS;
    text += (wraps ? ' \\\n  ' : ' ') + target;
    columns = (wraps ? 2 : columns + 1) + target.length;
  }
  text += ':';
  columns += 1;
  for (const file of files) {
    const wraps = columns + file.length + 3 > MAX_COLUMNS;
    text += (wraps ? ' \\\n  ' : ' ') + quoted(file);
    columns = (wraps ? 2 : columns) + file.length + 1;
  }
  const phony = beforePhony === undefined ? [] : files.slice(1).map((file) => `${beforePhony}${quoted(file)}:\n`);
  return `${text}\n${phony.join('')}`;
}

/** For a file with one plain target. Undefined unless `formatDepfile` gives the same text again. */
export function parseDepfile(text: string, target: string): Rule | undefined {
  const end = text.search(/(?<!\\)\n/);
  const words = text.slice(target.length + 1, end).match(/(?:\\ |[^ \n])+/g) ?? [];
  const files = words.filter((word) => word !== '\\').map((word) => word.replace(/\\([ #])|\$(\$)/g, '$1$2'));
  const phony = text.slice(end + 1);
  const rule = { targets: [target], files, beforePhony: phony ? (phony[0] === '\n' ? '\n' : '') : undefined };
  return formatDepfile(rule) === text && !files.some((file) => file.includes('\\')) ? rule : undefined;
}
