// Generated schemas, changes and writes by the application, for the property test.
import * as fc from "fast-check";
import { now, on, serial, stamp, trigger } from "./dialect.ts";

const one = (...choices) => fc.constantFrom(...choices);
export const TABLES = ["a", "b", "tally", "log"];

/** `tag` is never changed and never used twice, so the test knows each row without the program's help. */
const ROWS = "(1, 't1', 1, 'x', NULL), (2, 't2', NULL, 'y', 1), (3, 't3', 3, NULL, 2), (4, 't4', 4, 'x', 2)";

const table = fc.record({
  key: one("plain", "plain", "serial", "none", "partitioned"),
  onDelete: one("CASCADE", "CASCADE", "SET NULL", "NO ACTION"),
  triggers: fc.subarray(["stamp", "tally", "log", "delete"], { maxLength: 2 }),
  secured: one(false, false, false, true),
});
export const schemas = fc.tuple(table, table);

function tableOf(engine, name, { key, onDelete, triggers, secured }, hasParent) {
  const isPostgres = on(engine, { sqlite: false, postgres: true });
  const id = { none: "integer", serial: serial(engine) }[key] ?? "integer PRIMARY KEY";
  const layout = key === "partitioned"
    ? on(engine, { sqlite: "WITHOUT ROWID", postgres: "PARTITION BY RANGE (id)" })
    : "";
  const after = (event, statement) =>
    trigger(engine, `${name}_${statement.split(" ")[0]}_${event}_after`, `${event} ON ${name}`, statement);
  const definitions = {
    stamp: () => stamp(engine, name, "at").replace("rowid = NEW.rowid", "tag = NEW.tag"),
    tally: () => after("INSERT", "UPDATE tally SET v = v + 1") + after("DELETE", "UPDATE tally SET v = v - 1"),
    log: () => after("DELETE", "INSERT INTO log (s) VALUES (OLD.tag)"),
    delete: () => name === "a" ? after("UPDATE", "DELETE FROM b WHERE v = NEW.v") : "",
  };
  return `
    CREATE TABLE ${name} (id ${id}, tag text, v integer, s text,
      ref integer ${
    hasParent ? `REFERENCES a (id) ON DELETE ${onDelete}` : ""
  }, at timestamp, hits integer DEFAULT 0) ${layout};
    ${
    isPostgres && layout
      ? `CREATE TABLE ${name}_low PARTITION OF ${name} FOR VALUES FROM (0) TO (3); CREATE TABLE ${name}_high PARTITION OF ${name} DEFAULT;`
      : ""
  }
    INSERT INTO ${name} (id, tag, v, s, ref) VALUES ${ROWS};
    ${isPostgres && key === "serial" ? `SELECT setval('${name}_id_seq', 100);` : ""}
    ${
    isPostgres && secured
      ? `ALTER TABLE ${name} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY own ON ${name} USING (tag <> 't4');`
      : ""
  }
    ${triggers.map((kind) => definitions[kind]()).join("")}`;
}

export function schemaOf(engine, [a, b]) {
  const clear = on(engine, {
    sqlite: `PRAGMA foreign_keys = OFF; ${TABLES.map((name) => `DROP TABLE IF EXISTS ${name};`).join("")}`,
    postgres: "DROP SCHEMA public CASCADE; CREATE SCHEMA public;",
  });
  return `${clear}
    CREATE TABLE tally (id integer PRIMARY KEY, tag text, v integer); INSERT INTO tally VALUES (1, 't1', 100);
    CREATE TABLE log (id ${serial(engine)}, s text, at timestamp DEFAULT current_timestamp);
    ${tableOf(engine, "a", a, a.key !== "none")} ${tableOf(engine, "b", b, a.key !== "none")}`;
}

const where = one("id = 1", "id = 2", "id > 2", "id > 0", "s = 'x'", "v >= 3", "ref = 2");
const step = (kinds) =>
  fc.record({ table: one("a", "b"), kind: one(...kinds), where, n: fc.integer({ min: 1, max: 4 }) });

const WRITES = {
  delete: ({ table, where }) => `DELETE FROM ${table} WHERE ${where}`,
  set: ({ table, where, n }) => `UPDATE ${table} SET v = ${n} WHERE ${where}`,
  add: ({ table, where }) => `UPDATE ${table} SET v = coalesce(v, 0) + 1 WHERE ${where}`,
  text: ({ table, where, n }, who) => `UPDATE ${table} SET s = '${who} ${n}' WHERE ${where}`,
  count: ({ table, where }) =>
    `UPDATE ${table} SET v = (SELECT count(*) FROM b) WHERE ${where} AND current_date NOTNULL`,
  clock: ({ table, where }, _, engine) =>
    `UPDATE ${table} SET s = coalesce(s, '') || ' at ' || ${now(engine)} WHERE ${where}`,
  random: ({ table, where }) => `UPDATE ${table} SET s = 'dice ' || random() WHERE ${where}`,
  detach: ({ table, where }) => `UPDATE ${table} SET ref = NULL WHERE ${where}`,
  move: ({ table, n }, who) => `UPDATE ${table} SET id = ${who.length * 10 + n} WHERE id = ${n}`,
  insert: ({ table, n }, who) => `INSERT INTO ${table} (id, tag, v, ref) VALUES (${n * 2}, '${who}', ${n}, 1)`,
  hit: ({ table, where }) => `UPDATE ${table} SET hits = hits + 1 WHERE ${where}`,
  sell: () => "UPDATE tally SET v = v - 7",
};

const CHANGES = ["delete", "delete", "set", "add", "text", "count", "clock", "random", "detach", "move", "insert"];
export const changes = fc.array(step(CHANGES), { minLength: 1, maxLength: 3 });
export const applicationWrites = fc.option(step(["hit", "hit", "hit", "sell", "set", "text", "delete", "insert"]), {
  freq: 3,
});

/** `who` makes its new rows and texts its own. */
export function statementOf(engine, step, who) {
  return WRITES[step.kind](step, who, engine);
}
