/** A tool is a declaration. Its scope decides what it is handed, and so all that it can ask of the database. */
import type * as z from "zod";
import type { Action, DestructiveAction, Permits } from "../auth/gate/call.ts";

type ToolScope = keyof Permits | DestructiveAction["scope"];

type ActionFor<S extends ToolScope> = Omit<S extends keyof Permits ? Action<S> : DestructiveAction, "scope" | "args">;

interface Declaration<S extends ToolScope, Shape extends z.ZodRawShape> {
  name: string;
  title: string;
  description: string;
  scope: S;
  input: Shape;
  /** The fields that every result has, as JSON Schema. */
  output: Record<string, object>;
  /** Says what is wrong with arguments that are each right by themselves. */
  check?(args: z.output<z.ZodObject<Shape>>): string | undefined;
  /** Only describes the work. This runs before the caller is known. */
  action(args: z.output<z.ZodObject<Shape>>): ActionFor<S>;
}

export interface Tool extends Omit<Declaration<ToolScope, z.ZodRawShape>, "action"> {
  action(args: object): Action | DestructiveAction;
}

export function defineTool<S extends ToolScope, Shape extends z.ZodRawShape>(declaration: Declaration<S, Shape>): Tool {
  const { scope } = declaration;
  const action: (args: never) => object = declaration.action;
  return {
    ...declaration as Omit<Tool, "action">,
    action: (args) => ({ ...action(args as never), scope, args }) as Action | DestructiveAction,
  };
}
