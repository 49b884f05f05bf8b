// Keeps credentials out of records. Variables are recorded by name alone; this is for arguments and messages.
import type { Environment } from '../../base/files.ts';
import { CREDENTIAL_VARIABLE, SECRET_NAME } from '../../store/remote/variables.ts';

const HIDDEN = '<hidden>';
const ASSIGNMENT = /([\w-]{1,80})=("[^"]*"|'[^']*'|\S+)/g;
const URL_USER = /:\/\/[^/\s@]{1,500}@/g;
/** A shorter value, such as `1` or `true`, would match innocent text. */
const SHORTEST_SECRET = 6;

export class Censor {
  readonly #values: string[];

  constructor(env: Environment) {
    this.#values = Object.entries(env).flatMap(([name, value = '']) =>
      value.length >= SHORTEST_SECRET && (SECRET_NAME.test(name) || CREDENTIAL_VARIABLE.test(name)) ? [value] : [],
    );
  }

  text(text: string): string {
    const assignments = (part: string): string =>
      part.replace(ASSIGNMENT, (_, name, value) => `${name}=${SECRET_NAME.test(name) ? HIDDEN : assignments(value)}`);
    const known = this.#values.reduce((rest, value) => rest.replaceAll(value, HIDDEN), text);
    return assignments(known.slice(0, 4000)).replace(URL_USER, `://${HIDDEN}@`);
  }

  words(words: readonly string[]): string[] {
    return words.map((word, at) => {
      const option = words[at - 1] ?? '';
      if (/^--[\w-]+$/.test(option) && SECRET_NAME.test(option)) return HIDDEN;
      const [, name] = /^([\w-]{1,80})=/.exec(word) ?? [];
      return name && SECRET_NAME.test(name) ? `${name}=${HIDDEN}` : this.text(word);
    });
  }
}
