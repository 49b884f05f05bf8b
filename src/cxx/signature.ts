// What a source declares at namespace scope. Two units that agree in that, and in their headers, define the same symbols.
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { END, Lexer } from './lexer.ts';
import { splitByFile } from './pieces.ts';

/** Stands for the main file's tokens outside all braces but those of namespaces and linkage blocks. `text` is preprocessed. */
export function signatureOf(text: string): Digest {
  const lexer = new Lexer(splitByFile(text)[0]);
  const kept: string[] = [];
  for (let [depth, opensScope] = [0, false]; lexer.next() !== END; ) {
    const token = lexer.spelling;
    if (token === '{' && !(depth === 0 && (opensScope || kept.at(-1)?.[0] === '"'))) depth += 1;
    else if (depth > 0) depth -= Number(token === '}');
    else kept.push(token);
    opensScope = token === 'namespace' || (opensScope && token !== '{' && token !== ';');
  }
  return digestOfRecord(kept);
}
