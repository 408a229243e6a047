/** What a verified call may ask of the database. A permit has no method beyond its scope, and nor has its access. */
import { Buffer } from "node:buffer";
import type { Permits } from "./call.ts";
import type { CallContext } from "./call_context.ts";

const CHANGES_IN_A_PAGE = 50;

function listChanges({ setup }: CallContext, offset: number): object {
  const copies = setup.store.copies.list(setup.subject, offset, CHANGES_IN_A_PAGE + 1);
  let room = setup.maxBytes - 50;
  const changes = copies.slice(0, CHANGES_IN_A_PAGE).map((
    { id, createdAt, tool, summary, agent, status, expiresAt },
  ) => ({
    undo_id: id,
    at: new Date(createdAt).toISOString(),
    tool,
    summary,
    agent,
    status: status === "restored" ? "undone" : status,
    kept_until: new Date(expiresAt).toISOString(),
  })).filter((change, i) => (room -= Buffer.byteLength(JSON.stringify(change)) + 1) > 0 || i === 0);
  return { changes, next_offset: copies.length > changes.length ? offset + changes.length : undefined };
}

export const PERMITS: { [S in keyof Permits]: (context: CallContext) => Permits[S] } = {
  "db:read"(context) {
    const [{ database }, job] = [context.setup, context.job("db:read")];
    return {
      list: (offset) => database.list(offset, job),
      describe: (table) => database.describe(table, job),
      query: (query) => database.query(query, job),
      changes: (offset) => Promise.resolve({ ok: true, value: listChanges(context, offset) }),
    };
  },

  "db:write": (context) => ({
    async insert(insertion) {
      const { database, undo } = context.setup;
      const copy = undo.days > 0 ? context.writeCopy(undo.max_bytes) : undefined;
      const intend = context.intend(({ manifest, irreversible }) => {
        if (!copy?.whole || irreversible) return undefined;
        copy.finish(manifest, 0);
        return copy.id;
      });
      // db:read only lets a refusal quote names and values.
      const answer = await database.insert(insertion, context.job("db:write", "db:read"), { keep: copy?.keep, intend });
      if (!context.entry.undo_id) copy?.discard();
      return answer.ok ? { ok: true, value: { ...answer.value, undo_id: context.entry.undo_id ?? null } } : answer;
    },
  }),
};
