// clang's own unit id hashes every option, so it would change with the list of architectures, or with a macro that
// nothing uses. Where a linker sees it, Kiln's hashes the source, the output and the other options, since a script may
// compile one source to one name with several, and link the renamed objects.
import fs from 'node:fs';
import { type Digest, digestOfRecord } from '../../base/digest.ts';
import { renameSymbol, strongSymbols } from '../../binary/object-file.ts';
import { valuesOf, without } from '../../command/options.ts';
import { macroName, macroOptions } from '../../cxx/sources.ts';
import { type Artifact, artifactOf } from '../../engine/artifact.ts';
import type { DriverReply } from '../ask-driver.ts';
import type { CompilerCall } from '../nodes.ts';
import type { PreprocessSummary } from '../preprocess.ts';
import { buildFolderName, buildIdentity, ownSymbols, unitIdentity } from '../unit-id.ts';

const VARYING =
  /^(--(no-)?(offload|cuda-gpu)-arch=|--amdgpu-target=|--offload-jobs=|-parallel-jobs=|-MM?D$|-MP$|-f(no-)?(color-diagnostics|diagnostics-color)|-[DU].)/;

/** The only global symbol that holds the id, unless device code is relocatable or missing. Nothing refers to it. */
const MARKER = '__hip_cuid_';

/**
 * What an id follows. `name` is the source's, in any checkout: it serves where no linker sees the id. `paths` are the
 * unit's paths and options. With `headers` too, two units differ if their symbols may, and an edit to a function of the
 * source keeps the id. With `text`, so do any two compiles that could be in one link.
 */
export type Follows = 'name' | 'paths' | 'headers' | 'text';

/** The ids of the sources of one call. */
export class UnitIds {
  /** The `-cuid` options that passes were given. */
  readonly options = new Set<string>();
  readonly renamed: [from: string, to: string][] = [];

  /** `passesOf` waits for the preprocessors of all of a source's passes. */
  constructor(
    private readonly call: CompilerCall,
    private readonly args: DriverReply['args'],
    private readonly follows: Follows,
    private readonly passesOf: (source: string) => Promise<PreprocessSummary[]>,
  ) {}

  async optionFor(source: string): Promise<string> {
    const { follows, call } = this;
    const id =
      follows === 'name'
        ? digestOfRecord(call.session.resolver.mask(source))
        : (await this.#identities(source))[follows];
    const option = `-cuid=${id.slice(0, 16)}`;
    this.options.add(option);
    return option;
  }

  /** Makes the marker of a host object follow its own symbols, or its text if it has none, which costs no step its reuse. */
  async withOwnMarker(source: string, object: Artifact): Promise<Artifact> {
    const { session } = this.call;
    const file = await session.fileOf(object);
    const marker = strongSymbols(file).find((name) => name.startsWith(MARKER));
    if (!marker) return object;
    const [symbols, { paths, text }] = [ownSymbols(file).sort(), await this.#identities(source)];
    const own = (MARKER + (symbols.length > 0 ? digestOfRecord([paths, symbols]) : text)).slice(0, marker.length);
    const copy = session.scratch.fresh();
    fs.copyFileSync(file, copy, fs.constants.COPYFILE_FICLONE);
    renameSymbol(copy, marker, own);
    this.renamed.push([marker, own]);
    return artifactOf(copy);
  }

  async #identities(source: string): Promise<Record<Exclude<Follows, 'name'>, Digest>> {
    const { call, args } = this;
    const passes = await this.passesOf(source);
    const isUsed = (option: string): boolean => passes.some((pass) => !pass.unusedMacros.includes(macroName(option)));
    const options = [...without(args, VARYING, /^-(M[FTQ]|[oDU])$/), ...macroOptions(args).filter(isUsed)];
    const paths = unitIdentity(call, [source, valuesOf(args, '-o').at(-1) ?? ''], options);
    const tokens = passes.map((pass) => pass.tokens.digest);
    const configuration = new Set(passes.map(({ codeOfHeaders, signature }) => codeOfHeaders + signature));
    const headers = digestOfRecord([paths, buildFolderName(call.layout), [...configuration].sort()]);
    return { paths, headers, text: buildIdentity(call.session, paths, tokens) };
  }
}
