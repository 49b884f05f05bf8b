// A step may be reused after an unused declaration has changed, but the user must still get that declaration's
// errors and warnings. So the store lists the declarations that each compiler, with its options, has compiled silently.
import { digestOfRecord } from '../../base/digest.ts';
import type { Environment } from '../../base/files.ts';
import type { Declarations } from '../../cxx/declarations/unused.ts';
import { recall, remember } from '../../engine/memo.ts';
import type { Session } from '../../engine/session.ts';
import type { StepKey, StepResult } from '../../engine/step.ts';
import { KEY_VERSION } from '../../engine/step-key.ts';
import { keyedVariables } from '../../inputs/environment.ts';

/** The oldest are forgotten, which costs one compile. */
const MAX_LISTED = 30_000;

export interface Checker {
  /** The commands that compile the pass, without the names of its files. */
  commands: readonly (readonly string[])[];
  /** The contents of their programs and libraries. */
  tools: readonly string[];
  env: Environment;
}

/** The declarations of one pass of one compile. */
export class DeclarationCheck {
  readonly #key: string;
  #release = (): void => {};
  /** A second step that reads the pass must not wait for the lock that the first one took. */
  #checked: Promise<boolean> | undefined;

  constructor(
    private readonly session: Session,
    private readonly declarations: Declarations,
    { commands, tools, env }: Checker,
  ) {
    const { roots } = session.resolver;
    const masked = commands.map((argv) => argv.map((arg) => roots.text.mask(arg)));
    const variables = keyedVariables(env, roots, false);
    this.#key = digestOfRecord(['checked', KEY_VERSION, masked, tools.toSorted(), variables, session.salt[0]]);
    session.observer.declared(declarations.outline);
  }

  get omitted(): StepKey['omitted'] {
    const isHarmless = (): Promise<boolean> => {
      this.#checked ??= this.#areChecked();
      return this.#checked;
    };
    return { digest: digestOfRecord(this.declarations.unused), isHarmless };
  }

  /** Call with the results of all the steps that read the pass's text. */
  async finish(
    results: readonly Pick<StepResult<unknown>, 'status' | 'stdout' | 'stderr' | 'uncacheableReason' | 'exceedsKey'>[],
  ): Promise<void> {
    const { plain } = this.declarations;
    // A step that exceeds its key may have taken the declarations from a precompiled header.
    const silent = results.every(
      (one) => one.status === 0 && one.stdout + one.stderr === '' && !one.uncacheableReason && !one.exceedsKey,
    );
    const listed = silent && plain.length > 0 ? await this.#listed() : undefined;
    if (listed && !plain.every((id) => listed.has(id)))
      await remember(
        this.session,
        this.#key,
        new Map(),
        [...new Set([...plain, ...listed])].slice(0, MAX_LISTED).join(),
      );
    this.#release();
  }

  async #listed(): Promise<Set<string>> {
    return new Set((await recall<string>(this.session, this.#key))?.result.split(','));
  }

  /** Of the files that meet the same new declarations at once, one compiles them and the others wait. */
  async #areChecked(): Promise<boolean> {
    const { engine, signal, settings } = this.session;
    const unchecked = async (): Promise<string[]> => {
      const listed = await this.#listed();
      return this.declarations.unused.filter((id) => !listed.has(id));
    };
    const missing = await unchecked();
    if (missing.length === 0 || settings.readonly) return missing.length === 0;
    const release = await engine.coordinator.lock(digestOfRecord([this.#key, missing]), signal);
    this.#release = (): void => {
      signal.removeEventListener('abort', this.#release);
      this.#release = (): void => {};
      release();
    };
    signal.addEventListener('abort', this.#release);
    const checked = (await unchecked()).length === 0;
    if (checked || signal.aborted) this.#release();
    return checked;
  }
}
