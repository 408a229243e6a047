/** A tool is a declaration. It cannot reach the database without a `Permit`, and only the gate hands those out. */
import type * as z from "zod";
import type { Action, DestructiveAction, Permit } from "../auth/call.ts";
import type { Answer } from "../auth/refusal.ts";
import type { Scope } from "../auth/scopes.ts";
import type { Job } from "../db/sqlite/process/protocol.ts";

export interface ToolContext {
  run<T extends object | null>(job: Job, permit: Permit): Promise<Answer<T>>;
  undo: { days: number; max_bytes: number };
}

/** The scope decides the kind of action: one that needs confirming can only be rehearsed. */
type ActionFor<S extends Scope> = Omit<
  S extends DestructiveAction["scope"] ? DestructiveAction : Action,
  "scope" | "args"
>;

interface Declaration<S extends Scope, Shape extends z.ZodRawShape> {
  name: string;
  title: string;
  description: string;
  scope: S;
  input: Shape;
  /** The fields that every result has, as JSON Schema. */
  output: Record<string, object>;
  /** Only describes the work. This runs before the caller is known. */
  action(args: z.output<z.ZodObject<Shape>>, bench: ToolContext): ActionFor<S>;
}

export interface Tool extends Omit<Declaration<Scope, z.ZodRawShape>, "action"> {
  action(args: object, bench: ToolContext): Action | DestructiveAction;
}

export function defineTool<S extends Scope, Shape extends z.ZodRawShape>(declaration: Declaration<S, Shape>): Tool {
  const { scope } = declaration;
  const action: (args: never, bench: ToolContext) => object = declaration.action;
  return {
    ...declaration,
    action: (args, bench) => ({ ...action(args as never, bench), scope, args }) as Action | DestructiveAction,
  };
}
