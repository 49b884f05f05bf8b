// What a text's constructs rule out, as `kiln why` words it.
import type { Tokens } from './tokens.ts';

export const isUnlisted = (tokens: Tokens | undefined): string | undefined =>
  tokens?.unlisted && `${tokens.unlisted} is not known to be harmless`;

export const seesItsLines = (tokens: Tokens | undefined): string | undefined =>
  isUnlisted(tokens) ?? (tokens?.positional && `${tokens.positional} can see line numbers`);

/** A code generator that runs alone does not know the pragma, and so might not give the warning. */
export const enablesUnlistedWarning = ({ unlistedWarning }: Tokens): string | undefined =>
  unlistedWarning && `${unlistedWarning} may turn on a warning of the code generator`;

export const expandsInPragma = ({ namesInPragmas }: Tokens): string | undefined =>
  namesInPragmas && `${namesInPragmas} may have a macro for an operand`;
