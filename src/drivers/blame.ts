import { stripVTControlCharacters } from 'node:util';

/** What a compiler says in its own name beside an error in the source. */
const NO_FAULT_OF_ITS_OWN = /^(cc1(plus)?: (all|some) warnings being treated as errors|[^\s:]+: (warning|note): .*)$/gm;

/**
 * Whether a failure of gcc or clang is plainly the source's. A program that speaks in its own name, or of a temporary
 * file, may have been killed or have run out of room that the plain compiler would have had.
 */
export function blamesTheSource(status: number, stderr: string): boolean {
  const text = stripVTControlCharacters(stderr).replace(NO_FAULT_OF_ITS_OWN, '');
  const ofTemporary = /\/kiln-steps-|^\/proc\/self\/fd\/.*fatal error|No space left/m;
  return status === 1 && /^\S.*:\d+: /m.test(text) && !/^[^\s:]+: (?!In |At )/m.test(text) && !ofTemporary.test(text);
}
