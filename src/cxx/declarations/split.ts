// Splits a piece of preprocessed text into its declarations at namespace scope, in one linear pass.
// Two declarations that it takes for one are of no plain form, and so stay in every key.
import { digestOf } from '../../base/digest.ts';
import { DIRECTIVE, END, hashOf, Lexer, PUNCTUATOR, tokensIn, WordCounts } from '../lexer.ts';
import { BRACES, BRACKETS, type Head, IDENTIFIER, PARENTHESES, POINTER, readHead } from './head.ts';
import { afterDirective, type Pragmas } from './pragmas.ts';

export interface Scope {
  /** The enclosing namespaces, each after `::`, less those that are inline or unnamed. */
  path: string;
  /** Stands for how every enclosing namespace and linkage block was opened. */
  openers: string;
  inUnnamedNamespace: boolean;
}

export interface Declaration {
  head: Head;
  segment: Segment;
  /** Offsets in the segment's text. */
  start: number;
  end: number;
  /** Undefined if it ends in another file. */
  file: string | undefined;
  firstLine: number;
  lastLine: number;
  /** The numbers of its first and last tokens, and whether the token before or after it is on the same line. */
  firstToken: number;
  lastToken: number;
  sharesFirstLine: boolean;
  sharesLastLine: boolean;
  /** Of its tokens. It tells a user what changed, and is in no key. */
  checksum: number;
  scope: Scope;
  pragmas: Pragmas;
  /** Stands for every using-directive so far, if an enclosing scope has one. */
  usingDirectives: string;
  /** Its first token counts as a system header's, after `#pragma GCC system_header` or from a system macro. */
  startsInSystemHeader: boolean;
  /** It only opens a namespace. */
  isNamespace: boolean;
}

/** What the text so far means for the text that follows. */
export interface State {
  scopes: readonly Scope[];
  pragmas: Pragmas;
  /** The paths of the scopes that have a using-directive. */
  withUsingDirective: readonly string[];
  usingDirectives: string;
}

export const START: State = {
  scopes: [{ path: '', openers: '', inUnnamedNamespace: false }],
  pragmas: {},
  withUsingDirective: [],
  usingDirectives: '',
};

export interface Segment {
  text: string;
  declarations: Declaration[];
  /** In order, by the name that they may declare. */
  declarers: Map<string, Declaration[]>;
  /** How often each word occurs, by its hash. A string that is one word counts, and so does each word of a pragma. */
  mentions: WordCounts;
  after: State;
}

const MAX_USING_SCOPES = 512;
const MAX_NESTING = 64;
const MAX_PATH = 1024;
/** What each byte adds to the depth of brackets. */
const NESTING = Int8Array.from(
  { length: 256 },
  (_, code) => Number('([{'.includes(String.fromCharCode(code))) - Number(')]}'.includes(String.fromCharCode(code))),
);
/** The parentheses after these words hold no parameters. */
const ATTRIBUTE = /^(__attribute(__)?|alignas|_Alignas|__declspec|(__)?asm(__)?|noexcept|throw)$/;
const TYPE_OPERATOR = /^(decltype|__decltype|(__)?typeof(__)?|_Atomic|requires)$/;
/** Parentheses that may hold a declarator: the first group has what comes before its name. */
const DECLARATOR =
  /\(((?:[\s(*&]|(?:\w+\s*::\s*){1,9}\*|(?:const|volatile|__restrict\w*)\b){0,200})([A-Za-z_]\w*)\s*(?:[()[]|__attribute)/y;
const ENDS_TYPE = /^([*&>,]|\{\}|void|bool|char|short|int|long|float|double|signed|unsigned|const|volatile|auto)$/;
const SPECIFIER =
  /^(const|volatile|static|extern|inline|typedef|const(expr|init)|thread_local|__thread|typename|struct|class|union|enum)$/;

/** Whether a head ends in a type and a name, so that parentheses after it hold parameters. */
function endsInName([type = '', name = '']: readonly string[]): boolean {
  return !ENDS_TYPE.test(name) && (/^[*&]$/.test(type) || (IDENTIFIER.test(type) && !SPECIFIER.test(type)));
}

class Unreadable extends Error {}

class Splitter {
  readonly #segment: Segment;
  readonly #state: State;
  readonly #lexer: Lexer;
  readonly #namespaces = new Set<string>();
  #kind: number = END;
  #checksum = 0;
  /** Of the token before the present one. */
  readonly #previous = { end: 0, line: 0, count: 0, file: '' };

  constructor(
    private readonly text: string,
    before: State,
  ) {
    this.#lexer = new Lexer(text);
    this.#state = { ...before };
    this.#segment = { text, declarations: [], declarers: new Map(), mentions: new WordCounts(), after: this.#state };
  }

  run(): Segment {
    for (this.#advance(); this.#kind !== END; ) {
      if (this.#lexer.spelling !== '}') this.#declaration();
      else {
        this.#state.scopes = this.#state.scopes.slice(0, -1);
        if (this.#state.scopes.length === 0) throw new Unreadable();
        this.#advance();
      }
    }
    return this.#segment;
  }

  /** Passes over the pragmas that only change the state. */
  #advance(): void {
    const lexer = this.#lexer;
    const previous = this.#previous;
    previous.end = lexer.end;
    previous.line = lexer.line;
    previous.file = lexer.file;
    previous.count = lexer.count;
    this.#checksum = (Math.imul(this.#checksum, 31) + (this.#kind === PUNCTUATOR ? lexer.first : lexer.hash)) | 0;
    for (this.#kind = lexer.next(); this.#kind === DIRECTIVE; this.#kind = lexer.next()) {
      for (const word of lexer.spelling.match(/\w+/g) ?? []) this.#segment.mentions.add(hashOf(word));
      const { pragmas, attaches } = afterDirective(this.#state.pragmas, lexer.spelling);
      this.#state.pragmas = pragmas;
      if (attaches) return;
    }
    if (this.#kind !== PUNCTUATOR) this.#segment.mentions.add(lexer.hash);
    // The digraph `<%` is a brace.
    else if (lexer.first === 37 && this.text[lexer.start - 1] === '<') throw new Unreadable();
  }

  #skipGroup(): void {
    let depth = 0;
    do {
      if (this.#kind === END) throw new Unreadable();
      depth += NESTING[this.#lexer.first] ?? 0;
      this.#advance();
    } while (depth > 0);
  }

  /** Adds the parentheses at the present token to a head. */
  #parentheses(head: string[]): void {
    const previous = head.at(-1) ?? '';
    DECLARATOR.lastIndex = this.#lexer.start;
    const [, before = '', inside] = DECLARATOR.exec(this.text) ?? [];
    const followsType =
      (ENDS_TYPE.test(previous) || IDENTIFIER.test(previous)) && !endsInName([head.at(-2) ?? '', previous]);
    const name = followsType || /[(*&]/.test(before) ? inside : undefined;
    if (ATTRIBUTE.test(previous)) head.pop();
    else if (!TYPE_OPERATOR.test(previous)) head.push(...(name ? [POINTER, name] : []), PARENTHESES);
    this.#skipGroup();
  }

  #wordsFrom(start: number): Set<string> {
    return new Set(tokensIn(this.text, { start, end: this.#previous.end }).filter((token) => IDENTIFIER.test(token)));
  }

  /** Reads to the end of a declaration, or to just inside the block that it opens. `inner` gets the names that it declares within brackets. */
  #readHead(head: string[], inner: string[]): 'opens' | 'ends' {
    const lexer = this.#lexer;
    for (let hasParameters = false, isEnum = false; ; ) {
      const token = lexer.spelling;
      if (this.#kind === END || NESTING[lexer.first] === -1) throw new Unreadable();
      if (token === '(') {
        this.#parentheses(head);
        hasParameters ||= head.at(-1) === PARENTHESES;
      } else if (token === '[') {
        const [{ start }, bindsNames] = [lexer, head.includes('auto') && /^(auto|&|const)$/.test(head.at(-1) ?? '')];
        if (this.text[lexer.end] !== '[') head.push(BRACKETS);
        this.#skipGroup();
        if (bindsNames) inner.push(...this.#wordsFrom(start));
      } else if (token === '{') {
        const isLinkage = head.length === 2 && head[0] === 'extern' && head[1]?.[0] === '"';
        if (isLinkage || head[head[0] === 'inline' ? 1 : 0] === 'namespace') break;
        const { start } = lexer;
        const isBody = hasParameters && head.at(-1) !== 'requires';
        const isUnnamedUnion = head.at(-1) === 'union';
        head.push(BRACES);
        this.#skipGroup();
        // The members of an anonymous union are variables of its scope.
        if (isUnnamedUnion && lexer.spelling === ';') inner.push(...this.#wordsFrom(start));
        const inside = isEnum && !isBody ? tokensIn(this.text, { start, end: this.#previous.end }) : [];
        for (const [at, one] of inside.entries()) if (/^[{,]$/.test(inside[at - 1] ?? '')) inner.push(one);
        if (isBody && !/^[,;{]$/.test(lexer.spelling)) return 'ends';
      } else {
        if (this.#kind !== DIRECTIVE && token !== '__extension__') head.push(token);
        isEnum = token === 'enum' || (isEnum && token !== 'class' && token !== 'struct');
        this.#advance();
        if (token === ';') return 'ends';
      }
    }
    this.#advance();
    return 'opens';
  }

  #sharesLine(): boolean {
    return this.#kind !== END && this.#previous.file === this.#lexer.file && this.#previous.line === this.#lexer.line;
  }

  #declaration(): void {
    const previous = this.#previous;
    const { start, file, line: firstLine, count: firstToken, inSystemHeader } = this.#lexer;
    const sharesFirstLine = this.#sharesLine();
    const { pragmas, scopes, withUsingDirective, usingDirectives } = this.#state;
    const scope = scopes.at(-1) as Scope;
    const tokens: string[] = [];
    const inner: string[] = [];
    this.#checksum = 0;
    const opens = this.#readHead(tokens, inner) === 'opens';
    const declaration: Declaration = {
      head: readHead(opens ? [] : tokens),
      segment: this.#segment,
      start,
      end: previous.end,
      file: previous.file === file ? file : undefined,
      firstLine,
      lastLine: previous.line,
      firstToken,
      lastToken: previous.count,
      sharesFirstLine,
      sharesLastLine: this.#sharesLine(),
      checksum: this.#checksum,
      scope,
      pragmas,
      usingDirectives: withUsingDirective.some((path) => scope.path.startsWith(path)) ? usingDirectives : '',
      startsInSystemHeader: inSystemHeader,
      isNamespace: opens,
    };
    if (opens) this.#open(declaration, tokens);
    else if (tokens[0] === 'using' && /^(namespace|enum)$/.test(tokens[1] ?? '')) this.#use(scope, tokens);
    else for (const name of declaration.head.names.concat(inner)) this.#declare(name, declaration);
    if (!opens) this.#segment.declarations.push(declaration);
  }

  #declare(name: string, declaration: Declaration): void {
    const declarers = this.#segment.declarers.get(name);
    if (!declarers) this.#segment.declarers.set(name, [declaration]);
    else if (declarers.at(-1) !== declaration) declarers.push(declaration);
  }

  #use({ path }: Scope, tokens: string[]): void {
    const state = this.#state;
    state.withUsingDirective = [...new Set([...state.withUsingDirective, path])];
    state.usingDirectives = digestOf(`${state.usingDirectives}${path} ${tokens.join(' ')}`);
    if (state.withUsingDirective.length > MAX_USING_SCOPES) throw new Unreadable();
  }

  #open(declaration: Declaration, tokens: string[]): void {
    const opener = tokensIn(this.text, declaration).join(' ');
    let { path, openers, inUnnamedNamespace } = declaration.scope;
    const names = tokens[0] === 'extern' ? [] : tokens.filter((one) => IDENTIFIER.test(one) && one !== 'namespace');
    if (this.#state.scopes.length > MAX_NESTING || path.length + opener.length > MAX_PATH) throw new Unreadable();
    inUnnamedNamespace ||= tokens[0] !== 'extern' && names.every((name) => name === 'inline');
    for (const [at, name] of names.entries()) {
      const inner = `${path}::${name}`;
      if (name === 'inline') continue;
      if (!this.#namespaces.has(inner))
        this.#declare(name, { ...declaration, scope: { path, openers, inUnnamedNamespace } });
      this.#namespaces.add(inner);
      if (names[at - 1] !== 'inline') path = inner;
    }
    this.#state.scopes = [...this.#state.scopes, { path, openers: digestOf(openers + opener), inUnnamedNamespace }];
  }
}

/** Null if the text ends inside a declaration, or its brackets do not pair up or nest too deeply. */
export function split(text: string, before: State): Segment | null {
  try {
    return new Splitter(text, before).run();
  } catch (error) {
    if (error instanceof Unreadable) return null;
    throw error;
  }
}
