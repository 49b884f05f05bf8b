// The forms of declaration that make no code and instantiate nothing (docs/reuse.md has the argument):
//
//   prototype   [extern ["C"]] TYPE NAME ( PARAMETERS ) [noexcept] ;
//   struct      struct|union [NAME] [{ DATA MEMBERS }] ;
//   enum        enum [class] [NAME] [: TYPE] [{ ENUMERATORS }] ;
//   alias       typedef TYPE DECLARATORS ;   using SCOPE::NAME ;   [template < class NAMES >] using NAME = TYPE ;
//
// A type is fundamental or has a name without template arguments. An expression has only literals and operators,
// or is one enumerator. Attributes must be on a list.
import { anyOf } from '../../base/patterns.ts';

/** What a name may stand for. Of the complete types that are not of a plain form, `library` is one in `std`, and `class` one without bases. */
export type Entity = 'incomplete' | 'class' | 'library' | 'plain' | 'enumerator' | 'function' | 'template';

/** A name that a declaration looks up. */
export interface Use {
  /** Its parts. The first is empty after a leading `::`. */
  path: string[];
  /** The least that it must stand for, in the order of `Entity`. */
  need: Exclude<Entity, 'function' | 'template'>;
  /** After `struct` or `union` and outside a parameter list, a name that is not found is declared. */
  mayDeclare: boolean;
}

export interface Form {
  /** An alias stands for whatever its use does. */
  names: Map<string, Entity | Use>;
  uses: Use[];
  unnamedTypes: number;
  /** Scoped enumerators and template parameters, which may shadow a name outside. */
  innerNames: string[];
  /** It is a typedef of an unnamed type, and gives that type no name for linkage. */
  lacksLinkage: boolean;
}

const QUALIFIER = /^(const|volatile|restrict|__restrict(__)?)$/;
const FUNDAMENTAL = /^(void|_Bool|char|short|int|long|float|double|(un)?signed|__signed__|__int128)$/;
const KEYWORD = anyOf(`
  struct union enum class typedef using extern static inline constexpr consteval constinit template typename operator friend virtual
  explicit mutable register auto decltype sizeof alignof typeof new delete this throw noexcept requires namespace asm thread_local`);
const ATTRIBUTE = anyOf(`
  visibility deprecated nodiscard warn_unused_result noreturn nothrow leaf pure const malloc nonnull returns_nonnull format
  unused maybe_unused cold hot aligned packed mode host device global device_builtin`);
const LITERAL = /^(0[xX][\da-fA-F']+|0[bB][01']+|\d[\d'.]*([eE]\d*)?)[uUlLfF]*$|^['"]|^(true|false|nullptr|__null)$/;
const OPERATOR = /^[-+*/%|&^~!<>?:.]$/;

const NOT_PLAIN = new Error('not of a plain form');

interface Declarator {
  name: string | undefined;
  /** The last `*` or `&` before the name. */
  indirection: string;
  isArray: boolean;
}

class Parser {
  readonly form: Form = { names: new Map(), uses: [], unnamedTypes: 0, innerNames: [], lacksLinkage: false };
  #at = 0;
  #inParameters = false;
  #definesTag = false;

  constructor(private readonly tokens: readonly string[]) {}

  declaration(): void {
    this.#attributes();
    if (this.#take('typedef')) this.#typedef();
    else if (this.#take('using')) this.#using();
    else if (this.#take('template')) this.#aliasTemplate();
    else {
      if (this.#take('extern')) this.#take('"C"');
      const type = this.#type('defines');
      const declaresType = this.form.names.size + this.form.unnamedTypes > 0;
      // `union { … };` declares variables.
      this.#require(!declaresType || this.form.names.size > 0);
      if (!declaresType) this.#prototype(type);
    }
    this.#expect(';');
    this.#require(this.#at === this.tokens.length);
  }

  get #next(): string {
    return this.tokens[this.#at] ?? '';
  }

  #require(condition: unknown): asserts condition {
    if (!condition) throw NOT_PLAIN;
  }

  #take(wanted: string | RegExp): boolean {
    const found = typeof wanted === 'string' ? this.#next === wanted : wanted.test(this.#next);
    if (found) this.#at += 1;
    return found;
  }

  #expect(...tokens: string[]): void {
    for (const token of tokens) this.#require(this.#take(token));
  }

  #name(): string | undefined {
    const name = this.#next;
    const isName = /^[A-Za-z_]\w*$/.test(name) && ![KEYWORD, QUALIFIER, FUNDAMENTAL].some((one) => one.test(name));
    return isName && !name.startsWith('__attribute') && this.#take(name) ? name : undefined;
  }

  #use(need: Use['need'], mayDeclare = false): Use {
    const path = this.#take('::') ? [''] : [];
    do {
      const name = this.#name();
      this.#require(name);
      path.push(name);
    } while (this.#take('::'));
    const use = { path, need, mayDeclare: mayDeclare && path.length === 1 };
    this.form.uses.push(use);
    return use;
  }

  #attributes(): void {
    for (this.#take('__extension__'); ; ) {
      if (this.#take('alignas')) {
        this.#require(this.#take('(') && this.#take(LITERAL) && this.#take(')'));
        continue;
      }
      const isStandard = this.#next === '[' && this.tokens[this.#at + 1] === '[';
      if (!isStandard && !this.#take('__attribute__')) return;
      this.#expect(...(isStandard ? '[[' : '(('));
      do {
        this.#require(ATTRIBUTE.test(this.#next.replace(/^__|__$/g, '')));
        this.#at += 1;
        if (!this.#take('(')) continue;
        while (this.#take(LITERAL) || this.#take(/^(,|(__)?(gnu_)?(printf|scanf)(__)?|__[QHSD]I__|__word__)$/));
        this.#expect(')');
      } while (this.#take(','));
      this.#expect(...(isStandard ? ']]' : '))'));
    }
  }

  #qualifiers(): void {
    do this.#attributes();
    while (this.#take(QUALIFIER));
  }

  /** Gives the use of the type's name, unless it is fundamental or is defined here. */
  #type(context: 'defines' | 'member' | 'refers'): Use | undefined {
    this.#qualifiers();
    let use: Use | undefined;
    if (FUNDAMENTAL.test(this.#next)) while (this.#take(FUNDAMENTAL)) this.#qualifiers();
    else use = /^(struct|union|enum)$/.test(this.#next) ? this.#tagged(context) : this.#use('incomplete');
    this.#qualifiers();
    return use;
  }

  #tagged(context: 'defines' | 'member' | 'refers'): Use | undefined {
    const isEnum = this.tokens[this.#at++] === 'enum';
    const isScoped = isEnum && this.#take(/^(class|struct)$/);
    this.#attributes();
    const from = this.#at;
    const name = this.#name();
    if (!/^[{:;]$/.test(this.#next)) {
      this.#at = from;
      return this.#use('incomplete', !isEnum && !this.#inParameters);
    }
    // In C, a tag or an enumerator that is declared inside a struct belongs to the file.
    this.#require(context === 'defines' || (context === 'member' && !isEnum && !name));
    if (isEnum && this.#take(':')) this.#needs(this.#type('refers'), 'plain');
    this.#definesTag ||= name !== undefined;
    if (name) this.form.names.set(name, isEnum || this.#next === '{' ? 'plain' : 'incomplete');
    else this.form.unnamedTypes += 1;
    if (this.#take('{')) isEnum ? this.#enumerators(isScoped) : this.#members();
    return undefined;
  }

  #needs(use: Use | undefined, need: Use['need']): void {
    if (use && use.need !== 'plain') use.need = need;
  }

  #enumerators(isScoped: boolean): void {
    const own = new Set<string>();
    while (!this.#take('}')) {
      const name = this.#name();
      this.#require(name && !this.form.names.has(name));
      this.#attributes();
      if (this.#take('=')) this.#expression(own);
      own.add(name);
      if (isScoped) this.form.innerNames.push(name);
      else this.form.names.set(name, 'enumerator');
      if (this.#next !== '}') this.#expect(',');
    }
  }

  /** An operator on an enumerator may be overloaded, unless that is one of `own`: those still have integer types. */
  #expression(own?: ReadonlySet<string>): void {
    const from = this.#at;
    for (let depth = 0; depth > 0 || !/^[,;\])}]$/.test(this.#next); ) {
      if (this.#take(/^[({]$/)) depth += 1;
      else if (this.#take(/^[)}]$/)) depth -= 1;
      else if (own?.has(this.#next)) this.#at += 1;
      else if (!this.#take(LITERAL) && !this.#take(OPERATOR) && !this.#take(',')) {
        this.#require(this.#at === from);
        this.#use('enumerator');
        return;
      }
    }
  }

  #members(): void {
    while (!this.#take('}')) {
      const type = this.#type('member');
      if (this.#next === ';') this.#require(!type);
      else
        do this.#object(type, 'plain');
        while (this.#take(','));
      this.#expect(';');
    }
  }

  /** A member or a parameter. Its initialiser must not call a constructor. */
  #object(type: Use | undefined, byValue: Use['need']): void {
    const { indirection, isArray } = this.#declarator();
    if (!indirection) this.#needs(type, isArray ? 'plain' : byValue);
    if (this.#take(':')) this.#expression();
    if (!this.#take('=') && this.#next !== '{') return;
    if (indirection !== '*') this.#needs(type, 'plain');
    this.#expression();
  }

  #pointers(): string {
    let last = '';
    for (; /^[*&]$/.test(this.#next); this.#qualifiers()) last = this.tokens[this.#at++] ?? '';
    return last;
  }

  #declarator(): Declarator {
    const indirection = this.#pointers();
    const toFunction = this.#next === '(' && this.tokens[this.#at + 1] === '*' && this.#take('(') && this.#pointers();
    const name = this.#name();
    this.#attributes();
    const isArray = this.#next === '[';
    for (; this.#take('['); this.#expect(']')) this.#expression();
    if (toFunction) {
      this.#expect(')');
      this.#parameters();
    }
    this.#attributes();
    return { name, indirection: toFunction || indirection, isArray };
  }

  #parameters(): void {
    const outer = this.#inParameters;
    this.#inParameters = true;
    this.#expect('(');
    for (let more = this.#next !== ')'; more; more = this.#take(',')) {
      if (this.#take('.')) this.#expect('.', '.');
      else this.#object(this.#type('refers'), 'class');
    }
    this.#expect(')');
    if (this.#take('throw')) this.#expect('(', ')');
    else if (this.#take('noexcept') && this.#take('(')) this.#expect('true', ')');
    this.#inParameters = outer;
  }

  #prototype(type: Use | undefined): void {
    if (!this.#pointers()) this.#needs(type, 'library');
    const name = this.#name();
    this.#require(name);
    this.#parameters();
    this.#attributes();
    this.form.names.set(name, 'function');
  }

  #alias(name: string | undefined, type: Use | undefined, { indirection, isArray }: Declarator): void {
    this.#require(name);
    if (isArray && !indirection) this.#needs(type, 'plain');
    this.form.names.set(
      name,
      indirection === '*' || (!type && !indirection) ? 'plain' : indirection ? 'class' : (type as Use),
    );
  }

  #typedef(): void {
    const startsWithKey = /^(struct|union|enum)$/.test(this.#next);
    const type = this.#type('defines');
    const isUnqualified =
      startsWithKey && this.tokens.slice(this.tokens.lastIndexOf('}'), this.#at).every((one) => !QUALIFIER.test(one));
    this.form.lacksLinkage = !type && this.tokens.includes('{') && !this.#definesTag;
    do {
      const declarator = this.#declarator();
      if (isUnqualified && !declarator.indirection && !declarator.isArray) this.form.lacksLinkage = false;
      this.#alias(declarator.name, type, declarator);
    } while (this.#take(','));
  }

  #using(): void {
    if (this.tokens[this.#at + 1] !== '=') {
      const use = this.#use('incomplete');
      this.form.names.set(use.path.at(-1) ?? '', use);
      return;
    }
    const name = this.#name();
    this.#expect('=');
    const type = this.#type('refers');
    this.#alias(name, type, this.#declarator());
  }

  /** It cannot be specialised or overloaded, and is substituted only where it is named. */
  #aliasTemplate(): void {
    const parameters = new Set<string | undefined>();
    this.#expect('<');
    do {
      this.#require(this.#take(/^(class|typename)$/));
      parameters.add(this.#name());
    } while (this.#take(','));
    this.#expect('>', 'using');
    const name = this.#name();
    this.#require(name && this.#take('='));
    this.#type('refers');
    this.#declarator();
    this.form.names.set(name, 'template');
    this.form.innerNames.push(...[...parameters].flatMap((one) => one ?? []));
    this.form.uses = this.form.uses.filter(({ path: [first, member] }) => {
      this.#require(!parameters.has(first) || !member);
      return !parameters.has(first);
    });
  }
}

export function plainFormOf(tokens: readonly string[]): Form | undefined {
  const parser = new Parser(tokens);
  try {
    parser.declaration();
    return parser.form;
  } catch (error) {
    if (error === NOT_PLAIN) return undefined;
    throw error;
  }
}
