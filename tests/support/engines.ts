// The databases that tests run on. Each gives a world its `database` setting, and plays the owner's own application.
import { DatabaseSync } from "node:sqlite";
import { LooselyPooled, Pooled, Postgres } from "./postgres.ts";

export class Sqlite {
  static engine = "SQLite";
  /** Why this engine's tests cannot run here, if they cannot. */
  static skip = false;
  static SHOP = `
    CREATE TABLE u(id INTEGER PRIMARY KEY, name TEXT, email TEXT);
    INSERT INTO u VALUES (1,'Ada','a@x.test'),(2,'Bo',NULL),(3,'Cy',NULL);
    CREATE TABLE o(id INTEGER PRIMARY KEY, uid INTEGER REFERENCES u(id) ON DELETE CASCADE, name TEXT);
    INSERT INTO o VALUES (10,1,'kettle'),(11,1,'lamp'),(12,2,'mug');
    CREATE TABLE secret(token TEXT); INSERT INTO secret VALUES ('s1');`;

  /** `options` are the world's. */
  static create(world, { base = Sqlite.SHOP, sql = "" }) {
    const engine = new Sqlite();
    engine.database = `${world.folder}/data.db`;
    engine.settings = { database: "data.db" };
    engine.exec(base + sql);
    return engine;
  }

  open() {
    return new DatabaseSync(this.database, { timeout: 5000, enableDoubleQuotedStringLiterals: true });
  }

  exec(sql) {
    using db = this.open();
    db.exec(sql);
  }

  column(sql) {
    using db = this.open();
    return db.prepare(sql).all().map((row) => Object.values(row)[0]);
  }

  /** Every definition, and every row with its row id, types and bytes. */
  dump() {
    using db = this.open();
    const all = (sql, ...params) => db.prepare(sql).all(...params);
    const quote = (name) => `"${name.replaceAll('"', '""')}"`;
    const tables = all("SELECT name, wr FROM pragma_table_list WHERE schema = 'main' AND type IN ('table', 'virtual')")
      .filter(({ name }) => !name.endsWith("_schema"));
    const rows = tables.map(({ name, wr }) => {
      const cells = all("SELECT name FROM pragma_table_info(?)", name).map((column) => quote(column.name))
        .map((cell) => `iif(typeof(${cell}) = 'text', 'T' || hex(${cell}), quote(${cell}))`);
      const key = wr || name === "sqlite_sequence" ? "''" : "_rowid_";
      return [
        name,
        all(`SELECT concat_ws('|', ${key}, ${cells}) AS row FROM ${quote(name)}`).map(({ row }) => row).sort(),
      ];
    });
    return {
      schema: all("SELECT sql FROM sqlite_schema").map(({ sql }) => sql).sort(),
      rows: Object.fromEntries(rows),
    };
  }
}

/** `ENGINES=Sqlite,Postgres` runs the contract tests on those alone. */
export const ENGINES = [Sqlite, Postgres, Pooled, LooselyPooled].filter(({ name }) =>
  Deno.env.get("ENGINES")?.split(",").includes(name) ?? true
);
