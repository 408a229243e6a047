/** What a verified call may ask of the database. A permit has no method beyond its scope, and nor has its access. */
import { Buffer } from "node:buffer";
import type { Changed, Value } from "../../db/database.ts";
import { refuse, type Reply } from "../refusal.ts";
import type { Copies, Copy } from "../store/copies.ts";
import { maxKeptBytes } from "./actor.ts";
import type { Permits } from "./call.ts";
import type { CallContext } from "./call_context.ts";

const PAGE = 50;

/** `items` has one more than a page if there are more. */
function pageOf(name: string, items: object[], offset: number, maxBytes: number): Reply {
  let room = maxBytes - 50;
  const page = items.slice(0, PAGE).filter((item, i) =>
    (room -= Buffer.byteLength(JSON.stringify(item)) + 1) > 0 || i === 0
  );
  return {
    ok: true,
    value: { [name]: page, next_offset: items.length > page.length ? offset + page.length : undefined },
  };
}

function describeChange(copies: Copies, copy: Omit<Copy, "manifest">): object {
  const { id, createdAt, tool, summary, agent, status, expiresAt } = copy;
  const [at, keptUntil] = [createdAt, expiresAt].map((time) => new Date(time).toISOString());
  return {
    undo_id: id,
    at,
    tool,
    summary,
    agent,
    status: copies.isUndone(copy) ? "undone" : status === "restored" ? "kept" : status,
    kept_until: keptUntil,
  };
}

async function listChanges(
  context: CallContext,
  offset: number,
  row?: { table: string; key: Record<string, Value> },
): Promise<Reply> {
  const { store: { copies, history }, subject, database, maxBytes } = context.setup;
  const describe = (copy: Omit<Copy, "manifest">): object => describeChange(copies, copy);
  if (!row) return pageOf("changes", copies.list(subject, offset, PAGE + 1).map(describe), offset, maxBytes);
  // The engine knows the table's real name, and whether it and its key are kept from agents today.
  const described = await database.describe(row.table, context.job("db:read"));
  if (!described.ok) return described;
  const { name, columns, primary_key: key } = described.value as {
    name: string;
    columns: { name: string }[];
    primary_key?: string[];
  };
  const [given, shown] = [Object.keys(row.key), key ?? ["rowid", ...columns.map(({ name }) => name)]]
    .map((names) => new Set(names.map((name) => name.toLowerCase())));
  if (!given!.isSubsetOf(shown!) || (key && given!.size < key.length)) {
    return refuse(
      "invalid_arguments",
      `key needs a value for each column of the table's key${key ? `: ${key.join(", ")}` : ", and no other"}.`,
    );
  }
  const text = (value: Value): string =>
    String(typeof value === "object" && value ? value.integer ?? value.real : value);
  const sought = Object.fromEntries(Object.entries(row.key).map(([column, value]) => [column, text(value)]));
  const isOwn = ({ database, source }: Copy): boolean => database === subject.database && source === subject.source;
  const touches = await history.of(name, [sought], isOwn, offset, PAGE + 1);
  return pageOf("changes", touches.map(({ copy, kind }) => ({ ...describe(copy), row: kind })), offset, maxBytes);
}

function listRequests({ setup: { store, maxBytes }, entry }: CallContext, offset: number): Reply {
  const requests = store.confirmations.ofGrant(entry.connection!, offset, PAGE + 1)
    .map(({ id, state, summary, note, result }) => ({
      id,
      state,
      summary,
      note: note ?? undefined,
      undo_id: result?.undo_id ?? undefined,
    }));
  return pageOf("requests", requests, offset, maxBytes);
}

export const PERMITS: { [S in keyof Permits]: (context: CallContext) => Permits[S] } = {
  "db:read"(context) {
    const [{ database }, job] = [context.setup, context.job("db:read")];
    return {
      list: (offset, search) => database.list(offset, job, search),
      describe: (table) => database.describe(table, job),
      query: (query) => database.query(query, job),
      changes: (offset, row) => listChanges(context, offset, row),
      requests: (offset) => Promise.resolve(listRequests(context, offset)),
    };
  },

  "db:write": (context) => ({
    async insert(insertion) {
      const { database, undo, store } = context.setup;
      const copy = undo.days > 0 ? context.writeCopy(maxKeptBytes(context.setup)) : undefined;
      const intend = ({ effect, manifest, irreversible }: Changed): void =>
        context.intend(effect, () => {
          if (!copy?.whole || irreversible) return {};
          copy.finish(manifest, 0);
          return { copy: copy.id, days: undo.days };
        });
      // db:read only lets a refusal quote names and values.
      const answer = await database.insert(insertion, context.job("db:write", "db:read"), { keep: copy?.keep, intend });
      if (copy && !context.entry.undo_id) store.tidy(() => store.copies.discard(copy.id));
      return answer.ok ? { ok: true, value: { ...answer.value, undo_id: context.entry.undo_id ?? null } } : answer;
    },
  }),
};
