/** A tool is a declaration. It cannot reach the database without a `Clearance`, and only the gate hands those out. */
import type * as z from "zod";
import type { Action, Clearance, DestructiveAction } from "../auth/call.ts";
import type { Answer } from "../auth/refusal.ts";
import type { Scope } from "../auth/scopes.ts";
import type { Job } from "../db/sqlite/process/protocol.ts";

export interface Workbench {
  run<T extends object | null>(job: Job, clearance: Clearance): Promise<Answer<T>>;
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
  action(args: z.output<z.ZodObject<Shape>>, bench: Workbench): ActionFor<S>;
}

export interface Tool extends Omit<Declaration<Scope, z.ZodRawShape>, "action"> {
  action(args: object, bench: Workbench): Action | DestructiveAction;
}

export function defineTool<S extends Scope, Shape extends z.ZodRawShape>(declaration: Declaration<S, Shape>): Tool {
  const { scope } = declaration;
  const action: (args: never, bench: Workbench) => object = declaration.action;
  return {
    ...declaration,
    action: (args, bench) => ({ ...action(args as never, bench), scope, args }) as Action | DestructiveAction,
  };
}
