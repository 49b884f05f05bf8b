/** Ends a request in favour of the plain compiler. The reason is counted; the detail explains this one case. */
export class Bypass extends Error {
  override readonly name = 'Bypass';

  constructor(
    readonly reason: string,
    readonly detail = '',
  ) {
    super(detail ? `${reason}: ${detail}` : reason);
  }
}

/**
 * Starts a request's steps again; those already stored cost nothing. `exact` asks for results
 * made from these very line numbers and paths, as is needed once a step has something to say.
 */
export class Redo extends Error {
  override readonly name = 'Redo';

  constructor(readonly exact: boolean) {
    super(exact ? 'messages need exact positions' : 'a stored file is missing or damaged');
  }
}
