// Looks up the names that a declaration of a plain form uses. Its meaning is a digest of its tokens and of the
// meanings of every earlier declaration that those lookups could find, so it is the same in two translation
// units only if they define all those names alike.
import { type Digest, digestOf } from '../../base/digest.ts';
import { memoized } from '../../base/memoize.ts';
import { tokensIn } from '../lexer.ts';
import { type Entity, type Form, plainFormOf, type Use } from './plain-forms.ts';
import { ofTypes } from './pragmas.ts';
import type { Declaration } from './split.ts';
import type { Unit } from './unit.ts';

export interface Meaning {
  digest: Digest;
  entities: Map<string, Entity>;
  unnamedTypes: number;
  innerNames: string[];
  lacksLinkage: boolean;
  /** It declares a tag in passing, as `struct node *next;` does. */
  declaresInPassing: boolean;
  /** The tags that it declares as `typedef struct handle *handle_t;` does. They are among `entities`. */
  tagsOfAliases: string[];
}

/** These bound the time for any text. Past them a declaration is not taken to be plain. */
const [MAX_LENGTH, MAX_DECLARERS, MAX_DEPTH] = [1 << 15, 64, 100];
const TYPES: readonly Entity[] = ['incomplete', 'class', 'library', 'plain'];
/** Each is a keyword in some languages, and a typedef or nothing in others. */
const MAY_BE_BUILT_IN = /^(bool|wchar_t|char(8|16|32)_t|_Float(16|32|64|128)|__builtin_va_list)$/;

export const inStd = ({ scope }: Declaration): boolean => /^::std(::|$)/.test(scope.path);

const encloses = (path: string, { scope }: Declaration): boolean => `${scope.path}::`.startsWith(`${path}::`);

const satisfies = (entity: Entity, need: Entity): boolean =>
  entity === need || (TYPES.includes(need) && TYPES.indexOf(entity) > TYPES.indexOf(need));

/** Its tokens and scope, and its form if that is plain. These are the same in every unit that has its segment. */
const spellings = new WeakMap<Declaration, { digest: Digest; form: Form | undefined }>();

function spellingOf(declaration: Declaration): { digest: Digest; form: Form | undefined } {
  return memoized(spellings, declaration, () => {
    const { segment, start, end, scope, pragmas, head } = declaration;
    const tokens = tokensIn(segment.text, { start, end });
    const form =
      head.mayBePlain && end - start < MAX_LENGTH && !scope.inUnnamedNamespace ? plainFormOf(tokens) : undefined;
    return { digest: digestOf(`${scope.path} ${head.hasBody ? ofTypes(pragmas) : ''} ${tokens.join(' ')}`), form };
  });
}

export const hasPlainForm = (declaration: Declaration): boolean =>
  declaration.head.mayBePlain && spellingOf(declaration).form !== undefined;

export class Meanings {
  #depth = 0;

  constructor(private readonly unit: Unit) {}

  /** Null unless the declaration is of a plain form and its names stand for what that form allows. */
  of(declaration: Declaration): Meaning | null {
    if (this.#depth === MAX_DEPTH) return null;
    this.#depth += 1;
    const meaning = this.unit.derive(declaration, 'meaning', () => this.#work(declaration));
    this.#depth -= 1;
    return meaning;
  }

  /** The meaning if there is one, else a digest of the tokens alone. */
  digestOf(declaration: Declaration): Digest {
    return declaration.isNamespace ? declaration.scope.path : (this.of(declaration) ?? spellingOf(declaration)).digest;
  }

  /** Undefined if there are too many. */
  declarersBefore(declaration: Declaration, name: string): Declaration[] | undefined {
    const earlier = this.unit
      .declarersOf(name)
      .slice(0, MAX_DECLARERS + 1)
      .filter((one) => this.unit.precedes(one, declaration));
    return earlier.length > MAX_DECLARERS ? undefined : earlier;
  }

  #work(declaration: Declaration): Meaning | null {
    const { head, usingDirectives } = declaration;
    const { digest, form } = head.mayBePlain ? spellingOf(declaration) : {};
    if (!form) return null;
    const parts = new Set([digest as Digest]);
    const found = new Map<Use, Entity>();
    const entities = new Map<string, Entity>();
    const tagsOfAliases: string[] = [];
    let declaresInPassing = false;
    for (const use of form.uses) {
      const [name = ''] = use.path;
      let entity = this.#lookUp(declaration, use.path, parts);
      // Its own tag is in scope from its opening brace on.
      const isOwn = use.path.length === 1 && name === head.tag;
      if (entity === 'absent' && MAY_BE_BUILT_IN.test(name)) entity = 'plain';
      if (isOwn || (entity && use.mayDeclare && !this.#hasTag(declaration, name))) {
        entity = 'incomplete';
        if (!isOwn && head.isAlias && head.names.includes(name)) tagsOfAliases.push(name);
        else declaresInPassing ||= !isOwn;
      }
      if (entity === undefined || entity === 'absent' || !satisfies(entity, use.need)) return null;
      found.set(use, entity);
      parts.add(usingDirectives);
    }
    for (const tag of tagsOfAliases) entities.set(tag, 'incomplete');
    for (const [name, entity] of form.names)
      entities.set(name, typeof entity === 'string' ? entity : (found.get(entity) as Entity));
    return {
      digest: digestOf([...parts].join('\n')),
      entities,
      unnamedTypes: form.unnamedTypes,
      innerNames: form.innerNames,
      lacksLinkage: form.lacksLinkage,
      declaresInPassing,
      tagsOfAliases,
    };
  }

  /** Whether `struct NAME` surely refers to an earlier declaration. */
  #hasTag(from: Declaration, name: string): boolean {
    const declaresTag = (one: Declaration): boolean =>
      one.head.tag === name || this.of(one)?.tagsOfAliases.includes(name) === true;
    return (this.declarersBefore(from, name) ?? []).some((one) => encloses(one.scope.path, from) && declaresTag(one));
  }

  /** Adds what it finds to `parts`. Undefined if the name may stand for anything but a type or an enumerator. */
  #lookUp(from: Declaration, path: readonly string[], parts: Set<string>): Entity | 'absent' | undefined {
    let isSearched = (scope: string): boolean => from.usingDirectives !== '' || encloses(scope, from);
    let declarers: Declaration[] = [];
    for (const [at, name] of path.entries()) {
      const earlier = this.declarersBefore(from, name);
      if (!earlier) return undefined;
      declarers = earlier.filter((one) => isSearched(one.scope.path) && this.of(one)?.entities.has(name) !== false);
      for (const one of declarers) parts.add(`${name} ${this.digestOf(one)}`);
      if (at < path.length - 1 && !declarers.every(({ isNamespace }) => isNamespace)) return undefined;
      isSearched = (scope) => (name === '' ? scope === '' : scope.endsWith(`::${name}`));
    }
    if (declarers.length === 0) return 'absent';
    const entities = new Set(declarers.map((one) => this.#entityOf(one, path.at(-1) ?? '')));
    // A class is completed in the scope that declares it.
    if (entities.size > 1 && declarers.every(({ scope }) => scope.path === declarers[0]?.scope.path))
      entities.delete('incomplete');
    if (entities.size === 1) return [...entities][0];
    return [...entities].every((one) => one && TYPES.includes(one))
      ? TYPES.find((one) => entities.has(one))
      : undefined;
  }

  /** A class is a type whatever its body holds, and the standard library's aliases are taken at their word. */
  #entityOf(declarer: Declaration, name: string): Entity | undefined {
    if (declarer.isNamespace || declarer.scope.inUnnamedNamespace) return undefined;
    const meaning = this.of(declarer);
    // Compilers warn of an unused function that has such a type, and not of a used one.
    if (meaning)
      return meaning.lacksLinkage && meaning.entities.get(name) !== 'enumerator'
        ? undefined
        : meaning.entities.get(name);
    const { tag, hasBody, hasBases, isAlias } = declarer.head;
    if (tag !== name) return isAlias && inStd(declarer) ? 'library' : undefined;
    // Bases decide whether a class is abstract, and are not in its digest.
    return hasBody && inStd(declarer) ? 'library' : hasBody && !hasBases ? 'class' : 'incomplete';
  }
}
