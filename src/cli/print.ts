export interface JsonOption {
  json?: boolean;
}

/** Prints a command's result: the data itself with `--json`, else lines for people. */
export function report(options: JsonOption, data: unknown, lines: () => string[]): void {
  console.log(options.json ? JSON.stringify(data, null, 2) : lines().join('\n'));
}

/** Rows of a label and a value, with the values lined up. */
export function labelled(rows: [label: string, value: string | number][], indent = ''): string[] {
  const width = Math.max(...rows.map(([label]) => label.length));
  return rows.map(([label, value]) => `${indent}${label.padEnd(width)}  ${value}`);
}
