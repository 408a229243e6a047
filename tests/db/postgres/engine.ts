/** The engine alone, driven as the gate drives it. */
import assert from "node:assert/strict";
import { compare, nameOf, readHeader, readRows, recordedOf } from "../../../db/database.ts";
import { openPostgres } from "../../../db/postgres/database.ts";
import { freshDatabase } from "../../support/postgres.ts";

export const ALL = ["db:read", "db:write", "db:delete", "db:schema"];
export const LIMITS = { seconds: 20, maxRows: 100, maxBytes: 50_000 };
export const SHOP = `
  CREATE TABLE u (id int PRIMARY KEY, name text, email text, credit float8);
  INSERT INTO u VALUES (1, 'Ada', 'a@x.test', 10), (2, 'Bo', NULL, 20), (3, 'Cy', NULL, 30);
  CREATE TABLE o (id int PRIMARY KEY, uid int REFERENCES u ON DELETE CASCADE ON UPDATE CASCADE, name text);
  INSERT INTO o VALUES (10, 1, 'kettle'), (11, 1, 'lamp'), (12, 3, 'mug');`;
export const GRANT_ALL = "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO $role;";

export function trigger(name, when, body, options = "") {
  return `CREATE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql ${options} AS $$ BEGIN ${body} END $$;
    CREATE TRIGGER ${name} ${when} FOR EACH ROW EXECUTE FUNCTION ${name}();`;
}

export function value(answer) {
  assert.ok(answer.ok, `${answer.code}: ${answer.message}`);
  return answer.value;
}

export function refused(answer, code, pattern = /./) {
  assert.equal(answer.code, code, JSON.stringify(answer).slice(0, 500));
  assert.match(answer.message, pattern);
}

export function changeOf(given) {
  if (given.manifest) return { reverse: given, seed: "5eed" };
  return {
    seed: "5eed",
    statements: [given].flat().map((item) => typeof item === "string" ? { kind: "sql", sql: item, params: [] } : item),
  };
}

/** Counts as `{table: [deleted, updated, inserted]}`. */
export function counts({ effect }) {
  const sums = {};
  for (const { table, deleted, updated, inserted } of effect.tables) {
    sums[table] = [deleted, updated, inserted].map((count, i) => count + (sums[table]?.[i] ?? 0));
  }
  return sums;
}

function withCopy(changed, parts) {
  const rows = (table) =>
    parts.filter((part) =>
      readHeader(part).kind !== "parent" && nameOf(changed.manifest.tables[readHeader(part).table]) === table
    )
      .flatMap(readRows);
  return {
    ...changed,
    rows,
    recorded: recordedOf(changed.manifest, parts),
    copy: { manifest: JSON.stringify(changed.manifest), parts: () => parts },
  };
}

export function drive(database, access) {
  const context = (more = {}) => ({ access, signal: new AbortController().signal, ...more });
  const committing = async (run, rehearsed) => {
    const parts = [];
    let changed;
    const intend = async (given) => {
      changed = given;
      const [difference] = rehearsed ? await compare(rehearsed.recorded, recordedOf(given.manifest, parts)) : [];
      if (difference || given.basis !== (rehearsed ?? given).basis) {
        throw { code: "rows_changed", message: JSON.stringify(difference ?? "basis") };
      }
    };
    const answer = await run({ keep: (part) => parts.push(part), intend }).catch((error) =>
      error.code === "rows_changed" ? error : Promise.reject(error)
    );
    return answer.ok ? { ok: true, value: { ...answer.value, ...withCopy(changed, parts) } } : answer;
  };
  const engine = {
    database,
    context,
    query: (sql, params = [], more = {}) => database.query({ sql, params, offset: 0, ...more }, context()),
    rows: async (sql, ...params) => value(await engine.query(sql, params)).rows,
    insert: (table, columns, rows) =>
      committing((hooks) => database.insert({ table, columns, rows }, context(), hooks)),
    async rehearse(given) {
      const parts = [];
      const answer = await database.rehearse(changeOf(given), context(), (part) => parts.push(part));
      return answer.ok ? { ok: true, value: withCopy(answer.value, parts) } : answer;
    },
    apply: (given, rehearsed) => committing((hooks) => database.apply(changeOf(given), context(), hooks), rehearsed),
    /** Rehearses and commits statements, or the undo of a copy. What it says of the undo is the rehearsal's word. */
    async change(given) {
      const rehearsed = value(await engine.rehearse(given));
      const { irreversible, warnings } = rehearsed;
      return { ...value(await engine.apply(given, rehearsed)), irreversible, warnings, rehearsed };
    },
    restore: (copy) =>
      committing((hooks) => database.apply(changeOf(copy), context({ access: { scopes: ALL, hide: [] } }), hooks)),
  };
  return engine;
}

export async function openEngine(schema = SHOP, { owner, limits, via = (url) => url, ...given } = {}) {
  const access = { scopes: ALL, hide: [], ...given };
  await using stack = new AsyncDisposableStack();
  const db = stack.use(await freshDatabase(schema, { owner }));
  const database = stack.use(await openPostgres({ url: via(db.url), limits: { ...LIMITS, ...limits }, access }));
  const engine = drive(database, access);
  const kept = stack.move();
  return {
    ...db,
    ...engine,
    /** Makes the change and undoes it, and checks that every row is as it was. */
    async roundTrip(statements) {
      const start = await db.dump();
      const changed = await engine.change(statements);
      assert.equal(changed.irreversible, undefined);
      const undone = await engine.change(changed.copy);
      assert.deepEqual(await db.dump(), start);
      return { ...changed, undone };
    },
    [Symbol.asyncDispose]: () => kept.disposeAsync(),
  };
}

/** Polls, since a server notices a closed connection only after a moment. */
export async function eventually(check) {
  for (let left = 400; !await check(); left--) {
    assert.ok(left > 0, `never came true: ${check}`);
    await new Promise((resolve) => setTimeout(resolve, 25));
  }
}
