// Where the engines differ, a test says how.
import { Sqlite } from "../support/engines.ts";

/** Takes an engine, or a world's instance of one. */
export const on = (engine, { sqlite, postgres }) => engine === Sqlite || engine instanceof Sqlite ? sqlite : postgres;

/** A row trigger that runs after the event. */
export function trigger(engine, name, event, statement) {
  return on(engine, {
    sqlite: `CREATE TRIGGER ${name} AFTER ${event} BEGIN ${statement}; END;`,
    postgres: `CREATE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${statement}; RETURN NULL; END $$;
      CREATE TRIGGER ${name} AFTER ${event} FOR EACH ROW EXECUTE FUNCTION ${name}();`,
  });
}

export const batch = (...all) => ({
  statements: all.map((sql) => typeof sql === "string" ? { sql } : sql),
  reason: "Tidying",
});

/** As `{table: [deleted, updated, inserted]}`. */
export const counts = ({ effect }) =>
  Object.fromEntries(
    effect.tables.map(({ table, deleted, updated, inserted }) => [table, [deleted, updated, inserted]]),
  );

export const serial = (engine) => `${on(engine, { sqlite: "integer", postgres: "serial" })} PRIMARY KEY`;

/** The present time in UTC, with fractions of a second. */
export const now = (engine) => on(engine, { sqlite: "datetime('subsec')", postgres: "(now() AT TIME ZONE 'UTC')" });

/** A trigger that sets a column of the row that is written. `value` may use NEW. */
export function stamp(engine, table, column, value = now(engine), event = "UPDATE") {
  const name = `${table}_${column}_${event}`;
  return on(engine, {
    sqlite: trigger(
      engine,
      name,
      `${event} ON ${table}`,
      `UPDATE ${table} SET ${column} = ${value} WHERE rowid = NEW.rowid`,
    ),
    postgres:
      `CREATE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.${column} := ${value}; RETURN NEW; END $$;
      CREATE TRIGGER ${name} BEFORE ${event} ON ${table} FOR EACH ROW EXECUTE FUNCTION ${name}();`,
  });
}
