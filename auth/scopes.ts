/** What a human can grant, in the words that they are shown. */
export const SCOPES = {
  "db:read": "List tables and read their rows.",
  "db:write": "Add new rows.",
  "db:delete": "Ask to delete rows or drop tables, and with write access to overwrite rows. You confirm every one.",
} as const;

export type Scope = keyof typeof SCOPES;

export const SCOPE_NAMES = Object.keys(SCOPES) as Scope[];

/** The one scope whose every use needs the human's confirmation. */
export const CONFIRMED_SCOPE = "db:delete" satisfies Scope;

export const DURATIONS = {
  "1h": { label: "1 hour", seconds: 3600 },
  "24h": { label: "24 hours", seconds: 86_400 },
  "7d": { label: "7 days", seconds: 604_800 },
} as const;

/** How long a link waits for the human, and how long a decline holds unless the authority says otherwise. */
export const WINDOW_MS = 15 * 60_000;
