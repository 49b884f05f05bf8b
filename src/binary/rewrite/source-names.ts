// How each writer of line tables divides a source's path into a folder and a name.
import { type LineTable, pathOf } from './line-table.ts';
import { check, type Move } from './move.ts';

/** The new text of each folder and file of a table, by number. */
export interface Names {
  folders: (string | undefined)[];
  files: string[];
}

/** The GNU assembler and ptxas divide at the last slash, so a folder that moves is whole in one field. */
export function movedNames({ folders, files }: LineTable, move: Move): Names {
  const names = {
    folders: folders.map((folder) => folder && move.path(folder.text)),
    files: files.map(({ name }) => move.path(name.text)),
  };
  for (const [at, { folder, name }] of files.entries()) {
    const old = pathOf(folders[folder]?.text, name.text);
    const isRelative = folder === 0 && name.text[0] !== '/';
    check(
      isRelative || pathOf(names.folders[folder], names.files[at] ?? '') === move.path(old),
      'a folder is divided between two fields',
    );
  }
  return names;
}

const partsOf = (path: string): string[] => path.split('/').filter(Boolean);

/** How many names an absolute path has in common with the working folder, at its start. */
function commonParts(file: string, workingFolder: string): number {
  const [parts, own] = [partsOf(file), partsOf(workingFolder)];
  const differing = own.findIndex((part, at) => part !== parts[at]);
  return workingFolder[0] !== '/' ? 0 : differing < 0 ? own.length : differing;
}

/** clang's folder is what the path has in common with the working folder, if that is more than `/`. */
function dividedByClang(file: string, workingFolder: string): [folder: string, name: string] {
  const [parts, common] = [partsOf(file), commonParts(file, workingFolder)];
  if (common > 0) return [`/${parts.slice(0, common).join('/')}`, parts.slice(common).join('/')];
  const slash = file.lastIndexOf('/');
  return [file.slice(0, slash) || '/', file.slice(slash + 1)];
}

/** Throws unless clang would group the files into folders as it did before. */
export function movedNamesOfClang({ folders, files }: LineTable, move: Move, workingFolder: string): Names {
  const here = move.path(workingFolder);
  const moved: Names['folders'] = folders.map((folder, at) =>
    folder && at === 0 ? move.path(folder.text) : undefined,
  );
  const renamed = files.map(({ name: { text: name }, folder: number }) => {
    const folder = number === 0 ? undefined : folders[number]?.text;
    if (name[0] === '/') {
      // The unit's own source has a second entry only if its path is divided.
      const [wasWhole, isWhole] = [commonParts(name, workingFolder) === 0, commonParts(move.path(name), here) === 0];
      check(wasWhole === isWhole, 'clang would number the sources otherwise');
      return move.path(name);
    }
    if (folder?.[0] !== '/') {
      // The source may have had this name, or an absolute one inside the working folder.
      const relative = pathOf(folder, name);
      check(
        move.path(pathOf(workingFolder, relative)) === pathOf(here, relative),
        'a root has left the working folder',
      );
      if (folder) moved[number] = folder;
      return name;
    }
    const old = pathOf(folder, name).replace(/^\/\//, '/');
    check(dividedByClang(old, workingFolder)[0] === folder, 'a path is not divided as clang does');
    const [newFolder, newName] = dividedByClang(move.path(old), here);
    check(newFolder !== here && newFolder === (moved[number] ?? newFolder), 'clang would group the sources otherwise');
    moved[number] = newFolder;
    return newName;
  });
  check(
    folders.every((folder, at) => !folder || moved[at] !== undefined),
    'a line table has a folder without files',
  );
  return { folders: moved, files: renamed };
}
