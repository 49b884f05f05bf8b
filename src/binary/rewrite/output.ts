// Gives a compiler's output the paths, times, sizes and checksums that its sources have now. Only listed fields of a
// parsed format change (docs/reuse.md has the list). Anything else throws `CannotRewrite`.
import { EM_AMDGPU, EM_CUDA, ET_REL, isElf64, readElfHeader, type Section } from '../elf.ts';
import { FATBIN_MAGIC, FATBIN_SECTIONS } from '../fatbin.ts';
import { startsWith } from '../source.ts';
import { isBundle, mapBundle } from './bundle.ts';
import { loadCodecs, sourceOf } from './compress.ts';
import { rewriteCubin } from './cubin.ts';
import { debugInfoOf, editDebugInfo, listedPaths } from './debug-info.ts';
import { ElfEditor } from './elf-editor.ts';
import { rewriteFatbin, unpackedFatbin } from './fatbin.ts';
import { editFatbinLength } from './fatbin-length.ts';
import { check, type Move } from './move.ts';
import { rewritePtx } from './ptx.ts';

/** x86-64 and AArch64. */
const HOSTS = [62, 183];
/** These hold bitcode, or a hash of the whole file. */
const OPAQUE_SECTION =
  /^(\.llvm(\.offloading|\.lto|bc)|\.gnu\.(debug)?lto_|__CLANG_OFFLOAD_BUNDLE__|\.note\.gnu\.build-id)/;
const PTX = /^(\s|\/\/.*\n)*\.version /;

const machineOf = (bytes: Buffer): number | undefined =>
  isElf64(bytes) ? readElfHeader(sourceOf(bytes)).machine : undefined;

function editDeviceCode(editor: ElfEditor, section: Section, move: Move): void {
  const old = editor.bytes(section);
  const bytes = rewrite(old, move);
  editor.edit(section, [{ at: 0, length: old.length, bytes }]);
  const info = bytes.length !== old.length && FATBIN_SECTIONS.includes(section.name) && debugInfoOf(editor);
  if (info) editFatbinLength(editor, info.section, info.unit, old.length, bytes.length);
}

function rewriteObject(object: Buffer, move: Move): Buffer {
  const editor = new ElfEditor(object);
  const { header, sections } = editor.elf;
  for (const section of [...FATBIN_SECTIONS, '.hip_fatbin'].flatMap((name) => editor.section(name) ?? []))
    editDeviceCode(editor, section, move);
  if (move.folders.length > 0) {
    const isHosts = header.type === ET_REL && HOSTS.includes(header.machine);
    check(isHosts || header.machine === EM_AMDGPU, 'the output is for an unknown processor, or is linked');
    for (const { name } of sections) check(!OPAQUE_SECTION.test(name), `${name} cannot be rewritten`);
    editDebugInfo(editor, move);
  }
  return editor.finish(move);
}

function rewrite(output: Buffer, move: Move): Buffer {
  if (isElf64(output)) return machineOf(output) === EM_CUDA ? rewriteCubin(output, move) : rewriteObject(output, move);
  if (startsWith(output, FATBIN_MAGIC)) return rewriteFatbin(output, move);
  if (move.folders.length === 0) return output;
  if (isBundle(output)) return mapBundle(output, (code) => rewrite(code, move));
  check(PTX.test(output.toString('latin1', 0, 4096)), 'the output has an unknown format');
  return rewritePtx(output, move);
}

export async function rewriteOutput(output: Buffer, move: Move): Promise<Buffer> {
  await loadCodecs();
  return rewrite(output, move);
}

const WITHOUT_STAMPS: Move = { folders: [], path: (old) => old, stamp: () => [0, 0], checksums: new Map() };

/** What a rewrite changes in an object's own debug sections. Empty for one that no rewrite would take. */
export async function pathsInDebugInfo(object: Buffer): Promise<Buffer> {
  await loadCodecs();
  return pathsIn(object);
}

function pathsIn(object: Buffer): Buffer {
  try {
    return Buffer.from(machineOf(object) === EM_CUDA ? '' : listedPaths(new ElfEditor(object)).join('\n'), 'latin1');
  } catch {
    return Buffer.alloc(0);
  }
}

function comparableParts(code: Buffer): Buffer[] {
  if (machineOf(code) === EM_CUDA) return [rewriteCubin(code, WITHOUT_STAMPS)];
  if (startsWith(code, FATBIN_MAGIC)) return unpackedFatbin(rewriteFatbin(code, WITHOUT_STAMPS));
  if (machineOf(code) === EM_AMDGPU) {
    const editor = new ElfEditor(code);
    const sections = editor.elf.sections.filter(({ name }) => /^(?!\.debug_)./.test(name));
    return [...sections.map((one) => editor.bytes(one)), pathsIn(code)];
  }
  if (!isBundle(code)) return [code];
  const parts: Buffer[] = [];
  mapBundle(code, (object) => {
    parts.push(...comparableParts(object));
    return object;
  });
  return parts;
}

/** Device code less what a rewrite may leave otherwise than the compiler: compression, times, and all but the paths of AMD's debug sections. */
export async function comparable(code: Buffer): Promise<Buffer> {
  await loadCodecs();
  return Buffer.concat(comparableParts(code));
}
