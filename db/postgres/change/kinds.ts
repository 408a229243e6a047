/**
 * Which statements a rehearsal understands. This reads text, so it only chooses a path or refuses: what a statement did is
 * found from the server's counters and catalogs.
 */
import { isFromScript } from "../../change/script.ts";
import type { Statement } from "../../database.ts";
import { tokenize } from "../sql_text.ts";
import { readSetting } from "./script_settings.ts";

export type Kind =
  /** A `query`, which changes nothing, and a `setting` are taken only from a script. */
  | { kind: "rows" | "schema" | "query" | "setting" }
  /** `what` names the statement or the clause that no rehearsal can show, such as "create function". */
  | { kind: "other"; what: string };

const OBJECTS = "table|index|view|materialized view|trigger|type|domain|sequence|schema";
const DEFINES = new RegExp(
  `^((create( or replace)?( unique| recursive| constraint| unlogged)?|alter|drop) (${OBJECTS})|` +
    `comment on (${OBJECTS}|column|constraint|policy|rule)|truncate|refresh materialized view) `,
);
/** These change who may see the rows, which rules bind them or where they belong. No undo can take that back. */
const OWNERS_BUSINESS = [
  /^((?:create(?: unique)?|drop) index concurrently|refresh materialized view concurrently) /,
  /^create schema (?:.* )?(authorization|grant) /s,
  / (owner to|row level security|(disable|enable( replica| always)?) (trigger|rule)|set schema|pg_temp\w*) /,
  / ((attach|detach) partition|inherits(?= \()|set (tablespace|access method)) /,
  /^alter table .*(?<! add| drop| column| alter| rename| to) (inherit) /s,
];
/** The verb, with the kind of object if it has one. */
const HEAD =
  /^(?:(?:create|alter|drop|comment on)(?: (?:or replace|global|local|temp|temporary|unlogged|default|event|foreign|materialized|text))* \S+|(?:re)?set(?: local| session)? \S+|\S+)/;
/** A function that a query calls may do anything, so only these may stand before a bracket. */
const CALL = /(?<!\S)(?!(?:select|from|join|where|and|or|not|in|exists|as|count) )[\w"]+ \(/;

/** Text and quoted names are blanked, so that they cannot pass for keywords. */
function keywordsOf(sql: string): string {
  const blanked = tokenize(sql).map(({ text, word }) =>
    /^([eE]?'|\$[^$]*\$)/.test(text) ? "''" : text.startsWith('"') && !word.startsWith("pg_temp") ? '""' : word
  );
  return `${blanked.join(" ")} `;
}

export function classify(statement: Statement): Kind {
  if (statement.kind !== "sql") return { kind: statement.kind === "drop" ? "schema" : "rows" };
  const keywords = keywordsOf(statement.sql);
  const onlyReads = keywords.startsWith("with ") && !/ (insert|update|delete|merge) /.test(keywords);
  if (/^(insert|update|delete|merge|with) /.test(keywords) && !(onlyReads && isFromScript(statement))) {
    return { kind: "rows" };
  }
  if (isFromScript(statement) && readSetting(statement.sql)) return { kind: "setting" };
  if (isFromScript(statement) && /^(lock|set constraints) /.test(keywords)) return { kind: "query" };
  if (isFromScript(statement) && /^(select|with) /.test(keywords)) {
    const what = keywords.includes(" into ") ? "select into" : CALL.test(keywords) && "select of a function";
    return what ? { kind: "other", what } : { kind: "query" };
  }
  if (!DEFINES.test(keywords)) return { kind: "other", what: HEAD.exec(keywords)?.[0] ?? "" };
  const [what] = OWNERS_BUSINESS.flatMap((pattern) => pattern.exec(keywords)?.[1] ?? []);
  return what ? { kind: "other", what } : { kind: "schema" };
}
