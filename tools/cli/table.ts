/** The owner's commands. Help and argument checks come from this table, and a command is loaded only to be run. */
import type { Invocation } from "./invocation.ts";

export interface Command {
  about: string;
  /** Such as `[export | verify [FILE]]`, and how many words that can be. */
  operands?: [usage: string, most: number];
  /** A flag that takes a value is written with it, as `since TIME`. */
  flags?: Record<string, string>;
  load(): Promise<{ run(invocation: Invocation): void | Promise<void> }>;
}

export const COMMON_FLAGS = {
  "config FILE": "The settings. Default: agentadmit.yaml, if there is one",
  "db FILE": "The SQLite file or postgres:// URL. Default: the one in the settings, or demo.db",
  "source NAME": "One of the `sources` in the settings",
  "dir FOLDER": "Where to look for agentadmit.yaml, demo.db and state/. Default: the current folder",
  "help": "Show this text",
};

export const COMMANDS: Record<string, Command> = {
  "serve": {
    about: "Run the MCP server on standard input and output, or as an HTTP service",
    flags: {
      http: "Serve every source over HTTP, at http.url. Default: http://localhost:8080",
      permissions: "Start up, print what each process may still do as JSON, and stop",
    },
    load: () => import("./serve.ts"),
  },
  "connect": {
    about: "Print the entry that connects an MCP client to this database",
    flags: {
      http: "Print the URLs of `serve --http`, which is the default if the settings have `http`",
      json: "Print only the mcpServers JSON",
    },
    load: () => import("./connect.ts"),
  },
  "enroll": {
    about: "Print a link on which a person creates a passkey",
    flags: { "name NAME": "Whose it is. Default: owner" },
    load: () => import("./enroll.ts"),
  },
  "token": {
    about: "Print a link, and once that is approved a bearer token, for a client of the service that has no browser",
    flags: {
      "name NAME": "What will use it, such as nightly-report",
      "for PERSON": "Whom it is for. It ends when they are removed. Default: whoever approves it",
    },
    load: () => import("./token.ts"),
  },
  "passkeys": {
    about: "List the passkeys, remove one or all of one person's, or reset them all and revoke every local grant",
    operands: ["[remove FINGERPRINT | remove NAME | reset]", 2],
    load: () => import("./passkeys.ts"),
  },
  "grants": {
    about: "List the agents that have access",
    flags: { all: "Include revoked and expired grants" },
    load: () => import("./grants.ts"),
  },
  "revoke": { about: "End one agent's access now", operands: ["ID", 1], load: () => import("./revoke.ts") },
  "console": { about: "Print a link to the owner's console, and serve it", load: () => import("./console.ts") },
  "audit": {
    about: "Show the audit trail, export it as JSON Lines, verify it or exports of it, or archive its oldest records",
    operands: ["[export | verify [FILE...] | archive FILE]", Infinity],
    flags: {
      "agent NAME": "Only this agent, by its whole name or its grant id",
      "tool NAME": "Only this tool",
      "table NAME": "Only calls that name or change this table",
      "verdict CODE": "Only allowed, refused, or one refusal code",
      "since TIME": "From this time on: 2026-01-31, 2026-01-31T09:00 (UTC), or an age such as 90m, 2h, 7d",
      "until TIME": "Before this time",
      "limit COUNT": "How many of the latest records to show. Default: 100",
      "head HASH": "For verify: a head that you saved earlier, which must still be in the chain",
      "key FINGERPRINTS": "For verify: the only passkeys that may appear, separated by commas",
      "after NUMBER": "For export: only the records after this one",
      "follow": "For export: keep running, and print each new record",
      "before TIME": "For archive: move the records from before this time to FILE",
    },
    load: () => import("./audit.ts"),
  },
  "backup": {
    about: "Copy the state file to a new file, also while it is served",
    operands: ["FILE", 1],
    load: () => import("./backup.ts"),
  },
  "forget": {
    about: "Erase a text, such as an email address, from kept rows and the audit trail",
    operands: ["TEXT", 1],
    flags: { "dry-run": "Say what would be erased, and change nothing" },
    load: () => import("./forget.ts"),
  },
  "restore": {
    about: "List the changes that have a kept copy, or undo one",
    operands: ["[ID]", 1],
    flags: {
      sql: "Print the copy as SQL and change nothing",
      accept: "Go ahead although a row may have been replaced by another under the same key",
      purge: "Erase the copy, or with the ID `all` every copy",
    },
    load: () => import("./restore.ts"),
  },
  "doctor": {
    about: "Check the set-up and show each process's permissions",
    flags: { http: "Check the running service too, which is the default if the settings have `http`" },
    load: () => import("./doctor.ts"),
  },
  "role": {
    about: "Print the SQL for the PostgreSQL role that this config needs, or run it",
    flags: {
      "admin URL": "An administrator's URL. Default: the one in the settings",
      apply: "Run the SQL, and give a new role a password",
    },
    load: () => import("./role.ts"),
  },
  "seed": { about: "Create the demo database, unless the file exists", load: () => import("./seed.ts") },
  "register-scopes": {
    about: "Tell the hosted AgentAdmit service about this server's scopes",
    load: () => import("./register_scopes.ts"),
  },
  "install": {
    about: "Install this program as demo-database-mcp",
    flags: { "root FOLDER": "Install under this folder. Default: DENO_INSTALL_ROOT, or .deno in your home" },
    load: () => import("./install.ts"),
  },
};
