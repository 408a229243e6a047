/** What an ALTER TABLE, CREATE INDEX or DROP INDEX is about. This reads text, so it only chooses how to look at one. */
import type { Statement } from "../../database.ts";
import { tokenize } from "../sql_text.ts";

const NAME = String.raw`(?<name>\S+(?: \. \S+)?)`;
const FORMS = {
  "alter table": String.raw`^alter table (?:if exists )?(?:only )?${NAME} `,
  "create index": String.raw`^create (?:unique )?index (?<concurrently>concurrently )?(?<lenient>if not exists )?` +
    String.raw`(?:(?<index>\S+) )??on (?:only )?${NAME} `,
  "drop index": String.raw`^drop index (?<concurrently>concurrently )?(?<lenient>if exists )?${NAME} `,
};
const HEAD_TOKENS = 16;

export interface Subject {
  verb: keyof typeof FORMS;
  /** The table, or for DROP INDEX the index, as the statement writes it. */
  name: string;
  /** The name that CREATE INDEX gives, folded and unquoted. */
  index?: string;
  isConcurrent: boolean;
  /** It has IF EXISTS or IF NOT EXISTS about its index. */
  isLenient: boolean;
  /** The statement about another table, in a form that can run inside a transaction. */
  about(name: string): string;
}

export function readSubject(sql: string): Subject | undefined {
  const tokens = tokenize(sql).slice(0, HEAD_TOKENS);
  const head = tokens.map(({ text, word }) => /^(\w+|\.)$/.test(text) ? `${word} ` : "? ").join("");
  for (const [verb, form] of Object.entries(FORMS)) {
    const spans = new RegExp(form, "d").exec(head)?.indices?.groups;
    if (!spans) continue;
    const tokenAt = (offset: number): (typeof tokens)[number] => tokens[head.slice(0, offset).split(" ").length - 1]!;
    const [start, last] = [tokenAt(spans.name![0]).start, tokenAt(spans.name![1])];
    const end = last.start + last.text.length;
    const cut = spans.concurrently && tokenAt(spans.concurrently[0]);
    const lead = cut ? sql.slice(0, cut.start) + sql.slice(cut.start + cut.text.length, start) : sql.slice(0, start);
    return {
      verb: verb as Subject["verb"],
      name: tokens.filter((token) => token.start >= start && token.start < end).map(({ text }) => text).join(""),
      index: spans.index && tokenAt(spans.index[0]).word,
      isConcurrent: cut !== undefined,
      isLenient: spans.lenient !== undefined,
      about: (name) => `${lead} ${name} ${sql.slice(end)}`,
    };
  }
}

export function isConcurrent(statement: Statement): boolean {
  return statement.kind === "sql" && !!readSubject(statement.sql)?.isConcurrent;
}
