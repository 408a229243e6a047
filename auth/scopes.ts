/** What a human can grant, in the words that they are shown. */
export const SCOPES = {
  "db:read": "List tables and read their rows.",
  "db:write": "Add new rows.",
  "db:delete": "Ask to delete rows or drop tables, and with write access to overwrite rows. You confirm every one.",
  "db:schema": "With the other three, ask to create, alter or drop tables, indexes, views and triggers.",
  "db:admin": "With the other four, ask to run SQL that cannot be rehearsed or undone, such as functions and grants.",
} as const;

export type Scope = keyof typeof SCOPES;

export const SCOPE_NAMES = Object.keys(SCOPES) as Scope[];

/** What a source offers unless the owner lists its scopes. */
export const DEFAULT_SCOPES: Scope[] = SCOPE_NAMES.filter((scope) => scope !== "db:admin");

/** Those, and whatever else these sources offer. */
export function scopesInUse(sources: { scopes: string[] }[]): Scope[] {
  return SCOPE_NAMES.filter((name) =>
    DEFAULT_SCOPES.includes(name) || sources.some(({ scopes }) => scopes.includes(name))
  );
}

/** The one scope whose every use needs the human's confirmation. */
export const CONFIRMED_SCOPE = "db:delete" satisfies Scope;

export const DURATIONS = {
  "1h": { label: "1 hour", seconds: 3600 },
  "24h": { label: "24 hours", seconds: 86_400 },
  "7d": { label: "7 days", seconds: 604_800 },
} as const;

/** How long a link waits for the human, and how long a decline holds unless the authority says otherwise. */
export const WINDOW_MS = 15 * 60_000;

const ALL_ROWS: Scope[] = [CONFIRMED_SCOPE, "db:read", "db:write"];

/** Part of the audit format, since a verifier has no tools to ask. A test keeps it in step with their declarations. */
const NEEDS = new Map<string | undefined, Scope[]>(Object.entries<Scope[]>({
  list_tables: ["db:read"],
  describe_table: ["db:read"],
  run_query: ["db:read"],
  list_changes: ["db:read"],
  insert_row: ["db:write"],
  insert_rows: ["db:write"],
  update_rows: [CONFIRMED_SCOPE, "db:write"],
  delete_rows: [CONFIRMED_SCOPE],
  drop_table: [CONFIRMED_SCOPE],
  apply_changes: ALL_ROWS,
  undo: ALL_ROWS,
}));

/** The scope under which the tool is verified comes first. */
export function scopesNeededBy(
  tool: string | undefined,
  effect?: { schema?: unknown; unrehearsed?: string },
): Scope[] | undefined {
  const needs = NEEDS.get(tool);
  if (needs === ALL_ROWS && effect?.unrehearsed === "as_written") return [...needs, "db:schema", "db:admin"];
  return needs === ALL_ROWS && effect?.schema ? [...needs, "db:schema"] : needs;
}
