// Which files are the project's, and by which name a fact finds a file in another checkout.
//
// A trace does not show where an absolute path came from. `/a/src/x` may be written out somewhere, and then means the same
// file in every checkout; or it was worked out from the working folder, as Python does for its modules. When it could be
// either, a fact is noted under both names.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { homeStore } from '../base/config.ts';
import { ancestors, isInside, statOf } from '../base/files.ts';
import { DIST } from '../base/install.ts';
import { privateFolder } from '../base/temporary.ts';
import { isCatcherFile } from '../toolchain/catcher.ts';
import type { ExecJob } from './job.ts';

const INSTALLED =
  /^\/((usr\/(local\/)?|opt\/[^/]+\/)?(s?bin|lib(32|64|exec)?|include|share|etc)|usr\/local\/cuda[^/]*|nix|snap|run|var\/(run|lib))(?=\/|$)/;
export const LIBRARY = /\/((site|dist)-packages|node_modules|lib(64)?\/python\d[\d.]*t?(\.zip)?)(\/|$)/;
const KILNS_TEMPORARY = /\/\.kiln-[0-9a-f-]{36}\.tmp(\/|$)/;

export class Places {
  /** The folders that relative names lead to by `..` or links. They differ between checkouts, and are not in the key. */
  readonly outside = new Set<string>();
  readonly #cwd: string;
  readonly #repository: string | undefined;
  readonly #kilns: string[];
  readonly #temporary: string[];
  readonly #reached = new Set<string>();

  constructor({ cwd, settings }: ExecJob) {
    this.#cwd = cwd;
    this.#repository = [...ancestors(cwd)].find((folder) => statOf(`${folder}/.git`));
    const module = path.resolve(DIST, '../python');
    const home = homeStore(process.env, cwd);
    this.#kilns = [DIST, module, settings.dir, home, privateFolder()]
      .flatMap((folder) => (statOf(folder) ? [folder, fs.realpathSync.native(folder)] : folder))
      .filter((folder) => !isInside(folder, cwd));
    this.#temporary = ['/tmp', '/var/tmp', os.tmpdir()];
  }

  isKilns(file: string): boolean {
    return this.#kilns.some((folder) => isInside(folder, file)) || KILNS_TEMPORARY.test(file) || isCatcherFile(file);
  }

  isTemporaryFolder(folder: string): boolean {
    return this.#temporary.includes(folder) && folder !== this.#cwd;
  }

  /** Installed software, and a user's settings and tools in hidden folders of HOME. */
  isInstalled(file: string): boolean {
    const home = `${os.homedir()}/`;
    const hidden = file.startsWith(`${home}.`) ? home + file.slice(home.length).split('/')[0] : undefined;
    // A project may be checked out in /opt, and have a `lib` of its own.
    const prefix = hidden ?? INSTALLED.exec(file)?.[0].replace(/^(\/opt\/[^/]+)\/.*/, '$1');
    return prefix !== undefined && !isInside(prefix, this.#cwd);
  }

  /** Whether the file is in the checkout for certain. */
  isInCheckout(file: string): boolean {
    if (isInside(this.#cwd, file) || this.#reached.has(this.topOf(file))) return true;
    return this.#repository !== undefined && isInside(this.#repository, file) && !this.isInstalled(file);
  }

  isProjects(file: string): boolean {
    const below = isInside(this.#cwd, file) ? file.slice(this.#cwd.length) : file;
    return !LIBRARY.test(below) && (this.isInCheckout(file) || !this.isInstalled(file));
  }

  /** Notes that a name relative to `origin` led to the file. */
  noteOrigin(file: string, origin: string): void {
    if (!origin || !isInside(this.#cwd, origin) || isInside(this.#cwd, file)) return;
    const top = this.topOf(file);
    this.#reached.add(top);
    if (statOf(top) && !isInside(top, this.#cwd) && path.dirname(top) !== '/') this.outside.add(path.dirname(top));
  }

  /** The working folder for a file in it. For any other, the first folder on its path that does not hold the working folder. */
  topOf(file: string): string {
    if (isInside(this.#cwd, file)) return this.#cwd;
    let top = file;
    while (!isInside(path.dirname(top), this.#cwd)) top = path.dirname(top);
    return top;
  }

  /** `writtenOut` holds the tops whose absolute path is in something that the work was given or read. */
  namesOf(file: string, writtenOut: ReadonlySet<string>): string[] {
    const [top, relative] = [this.topOf(file), path.relative(this.#cwd, file) || '.'];
    if (this.isInCheckout(file)) return writtenOut.has(top) ? [relative, file] : [relative];
    const isFar = path.dirname(top) === '/' && path.dirname(this.#cwd) !== '/';
    return isFar || this.isInstalled(file) ? [file] : [relative, file];
  }
}
