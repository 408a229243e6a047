import type { Config, Overrides } from "../../config.ts";
import type { Program } from "../../db/runtime/program.ts";

/** What a command is given. It fails by throwing its cause and the next step. */
export interface Invocation {
  program: Program;
  /** The command's name and its arguments, as they were typed. */
  words: string[];
  operands: string[];
  /** A flag that takes no value is "true" when it is given. */
  flags: Record<string, string | undefined>;
  overrides: Overrides;
  /** Not read until asked for: `serve` has something to do first, and `audit verify FILE` needs none. */
  config(): Promise<Config>;
  /** Resolves a path against the folder in which the command was typed. */
  locate(path: string): string;
}
