// clang's own unit id hashes every option, so it would change with the list of architectures, or with a macro that
// nothing uses. Kiln's hashes the source, the output and the other options, since a script may compile one source to
// one name with several, and link the renamed objects.
import fs from 'node:fs';
import type { Digest } from '../../base/digest.ts';
import { renameSymbol, strongSymbols } from '../../binary/object-file.ts';
import { valuesOf, without } from '../../command/options.ts';
import { macroName, macroOptions } from '../../cxx/sources.ts';
import { type Artifact, artifactOf } from '../../engine/artifact.ts';
import type { DriverReply } from '../ask-driver.ts';
import type { CompilerCall } from '../nodes.ts';
import type { PreprocessSummary } from '../preprocess.ts';
import { buildIdentity, cannotBeLinkedTwice, unitIdentity } from '../unit-id.ts';

const VARYING =
  /^(--(no-)?(offload|cuda-gpu)-arch=|--amdgpu-target=|--offload-jobs=|-parallel-jobs=|-MM?D$|-MP$|-f(no-)?(color-diagnostics|diagnostics-color)|-[DU].)/;

/** The only global symbol that holds the id, unless device code is relocatable or missing. Nothing refers to it. */
const MARKER = '__hip_cuid_';

/** The ids of the sources of one call. */
export class UnitIds {
  /** The `-cuid` options that passes were given. */
  readonly options = new Set<string>();
  readonly renamed: [from: string, to: string][] = [];

  /** `passesOf` waits for the preprocessors of all of a source's passes. */
  constructor(
    private readonly call: CompilerCall,
    private readonly args: DriverReply['args'],
    private readonly followText: boolean,
    private readonly passesOf: (source: string) => Promise<PreprocessSummary[]>,
  ) {}

  async optionFor(source: string): Promise<string> {
    const { ofPaths, ofBuild } = await this.#identities(source);
    const option = `-cuid=${(this.followText ? ofBuild : ofPaths).slice(0, 16)}`;
    this.options.add(option);
    return option;
  }

  /** Makes the marker of a host object follow the unit's text, which costs no step its reuse. */
  async withOwnMarker(source: string, object: Artifact): Promise<Artifact> {
    const { session } = this.call;
    const file = await session.fileOf(object);
    const marker = strongSymbols(file).find((name) => name.startsWith(MARKER));
    if (!marker || cannotBeLinkedTwice(file)) return object;
    const own = (MARKER + (await this.#identities(source)).ofBuild).slice(0, marker.length);
    const copy = session.scratch.fresh();
    fs.copyFileSync(file, copy, fs.constants.COPYFILE_FICLONE);
    renameSymbol(copy, marker, own);
    this.renamed.push([marker, own]);
    return artifactOf(copy);
  }

  async #identities(source: string): Promise<{ ofPaths: Digest; ofBuild: Digest }> {
    const { call, args } = this;
    const passes = await this.passesOf(source);
    const isUsed = (option: string): boolean => passes.some((pass) => !pass.unusedMacros.includes(macroName(option)));
    const options = [...without(args, VARYING, /^-(M[FTQ]|[oDU])$/), ...macroOptions(args).filter(isUsed)];
    const ofPaths = unitIdentity(call, [source, valuesOf(args, '-o').at(-1) ?? ''], options);
    const tokens = passes.map((pass) => pass.tokens.digest);
    return { ofPaths, ofBuild: buildIdentity(call.session, ofPaths, tokens) };
  }
}
