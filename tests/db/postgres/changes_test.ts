import assert from "node:assert/strict";
import { exportSql } from "../../../db/postgres/undo/export.ts";
import { cluster, postgresTest as test } from "../../support/postgres.ts";
import { changeOf, counts, eventually, GRANT_ALL, openEngine, refused, SHOP, trigger, value } from "./engine.ts";

test("a changed key, a row without a key, a reused key and a row written twice are each shown as what they are", async () => {
  await using e = await openEngine(
    `${SHOP} CREATE TABLE bag (a int, j json); INSERT INTO bag VALUES (1, '{}'), (1, '{}'), (2, NULL)`,
  );
  for (
    const [statements, expected] of [
      ["UPDATE u SET id = 7 WHERE id = 1", { u: [0, 1, 0], o: [0, 2, 0] }],
      ["UPDATE bag b SET a = 5 WHERE a = 1 RETURNING b.a", { bag: [0, 2, 0] }],
      [["DELETE FROM bag WHERE a = 2", "INSERT INTO bag VALUES (1, '{}')"], { bag: [1, 0, 1] }],
      [[
        "DELETE FROM o WHERE id = 12",
        "INSERT INTO o VALUES (12, 2, 'vase')",
        "UPDATE o SET name = 'pot' WHERE id = 10",
      ], { o: [1, 1, 1] }],
      [["UPDATE u SET credit = credit + 1", "UPDATE u SET credit = credit - 1 WHERE id > 1"], { u: [0, 1, 0] }],
      ["WITH gone AS (DELETE FROM o WHERE uid = 1 RETURNING *) INSERT INTO bag (a) SELECT id FROM gone", {
        bag: [0, 0, 2],
        o: [2, 0, 0],
      }],
      ["INSERT INTO u AS x VALUES (2, 'Bob'), (4, 'Di') ON CONFLICT (id) DO UPDATE SET name = excluded.name", {
        u: [0, 1, 1],
      }],
      [
        "MERGE INTO u USING (VALUES (3), (9)) v(id) ON u.id = v.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (v.id)",
        { u: [1, 0, 1], o: [1, 0, 0] },
      ],
      [["INSERT INTO u VALUES (8, 'Ada')", "UPDATE o SET uid = 8 WHERE uid = 1", "DELETE FROM u WHERE id = 1"], {
        u: [1, 0, 1],
        o: [0, 2, 0],
      }],
    ]
  ) assert.deepEqual(counts(await e.roundTrip(statements)), expected, `${statements}`);
});

test("it commits only the effect that was rehearsed, whatever other writers do", async () => {
  await using e = await openEngine();
  const sql = "DELETE FROM u WHERE id = 3";
  const rehearsed = value(await e.rehearse(sql));
  for (
    const [meddle, mend] of [
      ["INSERT INTO o VALUES (13, 3, 'new')", "DELETE FROM o WHERE id = 13"],
      ["UPDATE o SET name = 'cup' WHERE id = 12", "UPDATE o SET name = 'mug' WHERE id = 12"],
    ]
  ) {
    await e.sql(meddle);
    const before = await e.dump();
    refused(await e.apply(sql, rehearsed), "rows_changed");
    assert.deepEqual(await e.dump(), before);
    await e.sql(mend);
  }
  await using writer = await e.connect();
  await writer.sql(
    "BEGIN; UPDATE u SET credit = 0 WHERE id = 1; DELETE FROM o WHERE id = 10; INSERT INTO o VALUES (20, 2, 'x')",
  );
  assert.deepEqual(counts(value(await e.apply(sql, rehearsed))), { u: [1, 0, 0], o: [1, 0, 0] });
  await writer.sql("COMMIT");
  assert.deepEqual(await e.sql("SELECT id FROM o ORDER BY id"), [[11], [20]]);
});

test("a row that another writer commits while the change waits for it is noticed, and a held lock is `busy`", async () => {
  await using e = await openEngine();
  const sql = "DELETE FROM u WHERE id = 3";
  const rehearsed = value(await e.rehearse(sql));
  await using writer = await e.connect();
  await writer.sql("BEGIN; INSERT INTO o VALUES (13, 3, 'late')");
  refused(await e.rehearse(sql), "busy");
  const applying = e.apply(sql, rehearsed);
  await eventually(async () => (await e.sql("SELECT FROM pg_locks WHERE NOT granted")).length > 0);
  await writer.sql("COMMIT");
  refused(await applying, "rows_changed");
  assert.deepEqual(await e.sql("SELECT id FROM o WHERE uid = 3 ORDER BY id"), [[12], [13]]);
});

test("under a stream of other writes, each change holds its own rows and no others", async () => {
  await using e = await openEngine(
    `CREATE TABLE t (id serial PRIMARY KEY, n int); INSERT INTO t (n) SELECT 0 FROM generate_series(1, 50)`,
  );
  await using writer = await e.connect();
  let running = true;
  const stream = (async () => {
    while (running) await writer.sql("UPDATE t SET n = n + 1 WHERE id BETWEEN 21 AND 50; INSERT INTO t (n) VALUES (0)");
  })();
  try {
    const changes = await Promise.all(
      [1, 2, 3, 4, 5, 6].map((id) =>
        e.change([`UPDATE t SET n = 1 WHERE id = ${id}`, `UPDATE t SET n = 2 WHERE id = ${id}`])
      ),
    );
    for (const [i, { rows }] of changes.entries()) {
      assert.deepEqual(rows("t"), [{ before: [`${i + 1}`, "0"], after: [`${i + 1}`, "2"] }]);
    }
  } finally {
    running = false;
    await stream;
  }
});

test("a one-row change with a cascade, a tally and a log scans no table", async () => {
  await using e = await openEngine(`
    CREATE TABLE p (id int PRIMARY KEY, total int); INSERT INTO p SELECT g, 1 FROM generate_series(1, 30000) g;
    CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p ON DELETE CASCADE); INSERT INTO c SELECT id, id FROM p;
    CREATE INDEX ON c (p); CREATE TABLE log (id serial PRIMARY KEY, c int); INSERT INTO log (c) SELECT id FROM p; ANALYZE;
    ${
    trigger(
      "tally",
      "AFTER DELETE ON c",
      "UPDATE p SET total = total - 1 WHERE id = OLD.p; INSERT INTO log (c) VALUES (OLD.id); RETURN NULL;",
    )
  }
    SELECT pg_stat_force_next_flush();`);
  await e.sql("SELECT pg_stat_reset()");
  assert.deepEqual(counts(await e.change("DELETE FROM c WHERE id = 7")), {
    c: [1, 0, 0],
    log: [0, 0, 1],
    p: [0, 1, 0],
  });
  assert.deepEqual(counts(await e.change("DELETE FROM p WHERE id = 9")), {
    p: [1, 0, 0],
    c: [1, 0, 0],
    log: [0, 0, 1],
  });
  await e.database[Symbol.asyncDispose]();
  await eventually(async () => (await e.sql("SELECT FROM pg_stat_activity WHERE usename = '$role'")).length === 0);
  assert.deepEqual(await e.sql("SELECT sum(seq_tup_read)::int, sum(idx_scan) > 0 FROM pg_stat_user_tables"), [[
    0,
    true,
  ]]);
});

test("identities, uuids, stamps and what follows from them need one confirmation; nothing else is left out", async () => {
  await using e = await openEngine(`
    CREATE TABLE doc (id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY, uid uuid DEFAULT gen_random_uuid(), body text,
      size int GENERATED ALWAYS AS (length(body)) STORED, words tsvector, at timestamptz DEFAULT now());
    CREATE TABLE tag (doc bigint REFERENCES doc DEFERRABLE INITIALLY DEFERRED, name text);
    CREATE TRIGGER words BEFORE INSERT OR UPDATE ON doc FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.english', body);
    ${
    trigger(
      "stamp",
      "BEFORE UPDATE ON doc",
      "IF NEW IS DISTINCT FROM OLD THEN NEW.at = clock_timestamp(); END IF; RETURN NEW;",
    )
  }
    INSERT INTO doc (body) VALUES ('old cats')`);
  const computed = ({ rehearsed: { manifest } }, table = 0) =>
    manifest.tables[table].columns.filter((column) => column.computed).map(({ after }) => after);
  const added = await e.roundTrip(
    "WITH d AS (INSERT INTO doc (body) VALUES ('a'), ('b') RETURNING id) INSERT INTO tag SELECT id, 'x' FROM d",
  );
  assert.deepEqual([computed(added), computed(added, 1)], [["doc"], ["id", "uid", "at"]]);
  await e.roundTrip("DELETE FROM doc");

  const first = await e.change("UPDATE doc SET body = 'new dogs'");
  const second = await e.change("UPDATE doc SET body = 'more birds'");
  assert.deepEqual([computed(first), first.irreversible, first.rows("doc")[0].after[4]], [
    ["at"],
    undefined,
    `"'dog':2 'new':1"`,
  ]);
  await e.change(second.copy);
  await e.change(first.copy);
  assert.deepEqual(await e.sql("SELECT id, body, size, words FROM doc"), [[1, "old cats", 8, "'cat':2 'old':1"]]);
  refused(
    await e.apply("UPDATE doc SET body = 'other'", value(await e.rehearse("UPDATE doc SET body = 'this'"))),
    "rows_changed",
  );
  refused(await e.rehearse("INSERT INTO tag VALUES (99, 'dangling')"), "sql_error", /FOREIGN KEY/);
  await e.change(["INSERT INTO tag VALUES (50, 'early')", "INSERT INTO doc (id) OVERRIDING SYSTEM VALUE VALUES (50)"]);
});

test("partitions, inheritance, mixed case and the same name in two schemas are each written as themselves", async () => {
  await using e = await openEngine(`
    CREATE TABLE ev (id int, kind text, note text, PRIMARY KEY (id, kind)) PARTITION BY LIST (kind);
    CREATE TABLE ev_a PARTITION OF ev FOR VALUES IN ('a'); CREATE TABLE ev_b PARTITION OF ev FOR VALUES IN ('b');
    INSERT INTO ev VALUES (1, 'a', 'x'), (2, 'b', 'y');
    CREATE TABLE base (id int); CREATE TABLE heir (more int) INHERITS (base); INSERT INTO base VALUES (1); INSERT INTO heir VALUES (2, 3);
    CREATE SCHEMA "Old.Shop"; CREATE TABLE "Order" ("select" int PRIMARY KEY, "a ""b" text); CREATE TABLE "order" (x int);
    CREATE TABLE "Old.Shop"."Order" (LIKE "Order" INCLUDING ALL);`);
  const { tables } = value(await e.database.list(0, e.context()));
  assert.deepEqual(tables.map(({ name }) => name).sort(), ["Old.Shop.Order", "Order", "base", "ev", "heir", "order"]);
  assert.deepEqual(counts(await e.roundTrip("UPDATE ev SET note = 'z'")), { ev: [0, 2, 0] });
  assert.deepEqual(counts(await e.roundTrip("UPDATE ev SET kind = 'b' WHERE id = 1")), { ev: [1, 0, 1] });
  assert.deepEqual(counts(await e.roundTrip("DELETE FROM ev_a")), { ev: [1, 0, 0] });
  assert.deepEqual(counts(await e.roundTrip("DELETE FROM base")), { base: [1, 0, 0], heir: [1, 0, 0] });
  for (const [table, id] of [["Order", 1], ["Old.Shop.Order", 2]]) {
    assert.deepEqual(value(await e.insert(table, ["select", 'a "b'], [[id, "v"]])).keys, [{ select: id }]);
    const update = { kind: "update", table, set: { 'a "b': "w" }, where: "1", params: [] };
    assert.deepEqual(counts(await e.roundTrip(update)), { [table]: [0, 1, 0] });
  }
  assert.deepEqual(await e.sql(`SELECT * FROM "Order", "Old.Shop"."Order" AS other`), [[1, "v", 2, "v"]]);
});

test("db:write removes nothing: not by a trigger, a rule or TRUNCATE, and not where the role cannot look", async () => {
  await using e = await openEngine(
    `${SHOP} CREATE TABLE a (x int); CREATE TABLE b (x int); CREATE TABLE c (x int); CREATE TABLE d (x int);
    ${GRANT_ALL} CREATE TABLE secret AS SELECT 1 AS x;
    ${trigger("sweep", "AFTER INSERT ON a", "DELETE FROM o; RETURN NULL;")}
    ${trigger("wipe", "AFTER INSERT ON b", "TRUNCATE o; RETURN NULL;", "SECURITY DEFINER")}
    ${trigger("unseen", "AFTER INSERT ON c", "DELETE FROM secret; RETURN NULL;", "SECURITY DEFINER")}
    CREATE RULE also AS ON INSERT TO d DO ALSO DELETE FROM o;`,
    { owner: false },
  );
  const start = await e.dump();
  for (const table of "abcd") {
    refused(await e.insert(table, ["x"], [[1]]), "not_permitted", /delete or replace|truncate/);
  }
  refused(await e.rehearse("INSERT INTO b VALUES (1)"), "not_permitted", /truncate/);
  const blind = value(await e.rehearse("INSERT INTO c VALUES (1)"));
  assert.deepEqual(blind.effect.uncounted, ["secret"]);
  assert.match(`${blind.irreversible} ${blind.warnings}`, /secret that this server's role cannot read.*1 deleted/);
  assert.deepEqual(await e.dump(), start);
});

test("triggers fire in an undo: a tally is not counted twice, a log stays, and what cannot go back is said first", async () => {
  await using e = await openEngine(
    `${SHOP} CREATE TABLE final (id int PRIMARY KEY); CREATE TABLE fee (id int PRIMARY KEY, n int, version int);
    INSERT INTO fee VALUES (1, 5, 0); ${GRANT_ALL} CREATE TABLE log (what text); GRANT SELECT ON log TO $role;
    ${
      trigger(
        "tally",
        "AFTER INSERT OR DELETE ON o",
        `UPDATE u SET credit = credit + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END
      WHERE id = coalesce(NEW.uid, OLD.uid); INSERT INTO log VALUES (TG_OP); RETURN NULL;`,
        "SECURITY DEFINER",
      )
    }
    ${trigger("keep", "BEFORE DELETE ON final", "RAISE 'kept for ever';")}
    ${trigger("bump", "BEFORE UPDATE ON fee", "NEW.version := OLD.version + 1; RETURN NEW;")}`,
    { owner: false },
  );
  const deleted = await e.change("DELETE FROM o WHERE id = 12");
  assert.deepEqual([deleted.irreversible, deleted.warnings], [undefined, [
    "An undo will leave the rows that triggers add to log.",
  ]]);
  assert.deepEqual(counts(await e.change(deleted.copy)), { o: [0, 0, 1], u: [0, 1, 0], log: [0, 0, 1] });
  assert.deepEqual(await e.sql("SELECT credit, (SELECT count(*) FROM log) FROM u WHERE id = 3"), [[30, 2]]);
  assert.match(value(await e.rehearse("INSERT INTO final VALUES (1)")).irreversible, /undo was tried and failed/);
  assert.match(value(await e.insert("final", ["id"], [[1]])).irreversible, /undo was tried and failed/);
  const bumped = value(await e.rehearse("UPDATE fee SET n = 6"));
  assert.deepEqual([bumped.irreversible, bumped.warnings.length], [undefined, 1]);
  assert.match(value(await e.rehearse("UPDATE fee SET version = 9")).irreversible, /fee.version/);
});

test("what a hook throws is rethrown, and nothing is committed before `intend` returns", async () => {
  await using e = await openEngine();
  const start = await e.dump();
  const change = changeOf("DELETE FROM o");
  const fault = new Error("disk full");
  const fail = () => {
    throw fault;
  };
  await assert.rejects(e.database.apply(change, e.context(), { intend: fail }), fault);
  await assert.rejects(
    e.database.insert({ table: "u", columns: ["id"], rows: [[9]] }, e.context(), { keep: fail, intend() {} }),
    fault,
  );
  await assert.rejects(e.database.rehearse(change, e.context(), fail), fault);
  assert.deepEqual(await e.dump(), start);
  assert.deepEqual(await e.sql("SELECT FROM pg_stat_activity WHERE usename = '$role' AND xact_start IS NOT NULL"), []);
});

test("the exported script puts the rows back in psql", async () => {
  await using e = await openEngine(
    `${SHOP} CREATE TABLE bag (a text, b int); INSERT INTO bag VALUES (E'it''s \\\\ :x', 1), (NULL, 1);
    CREATE TABLE gone (id serial PRIMARY KEY, v bytea); INSERT INTO gone (v) VALUES ('\\x00ff')`,
  );
  const [rows, schema] = [await e.dump(), e.schema()];
  const { copy } = await e.change([
    "DELETE FROM u WHERE id = 1",
    "UPDATE u SET name = NULL",
    "UPDATE bag SET b = 2",
    "DROP TABLE gone",
  ]);
  cluster().psql(e.name, `SET ROLE ${e.role};\n${[...exportSql(copy)].join("\n")}`);
  assert.deepEqual([await e.dump(), e.schema()], [rows, schema]);
});

test("what helper functions, variables, views and dynamic SQL compute needs one confirmation too", async () => {
  await using e = await openEngine(`
    CREATE TABLE bill (id serial PRIMARY KEY, status text, slug text, paid timestamptz, seen timestamptz, token uuid);
    CREATE TABLE log (id serial PRIMARY KEY, at timestamptz DEFAULT now(), what text, data jsonb);
    CREATE TABLE raw (id serial PRIMARY KEY, what text); CREATE VIEW bills AS SELECT status FROM bill;
    CREATE FUNCTION slugify(text) RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN upper($1); END';
    CREATE FUNCTION utc_now() RETURNS timestamptz STABLE RETURN now();
    CREATE FUNCTION note(op text, content jsonb) RETURNS void LANGUAGE plpgsql AS
      'BEGIN INSERT INTO log (what, data) VALUES (op, content); END';
    ${
    trigger(
      "fill",
      "BEFORE INSERT OR UPDATE ON bill",
      `DECLARE t timestamptz := utc_now(); BEGIN NEW.slug = slugify(NEW.status);
      IF NEW.status = 'paid' THEN NEW.paid := t; SELECT gen_random_uuid() INTO NEW.token; END IF; RETURN NEW; END;`,
    )
  }
    ${
    trigger(
      "audit",
      "AFTER INSERT OR UPDATE ON bill",
      `PERFORM note(TG_OP, to_jsonb(NEW));
      EXECUTE 'INSERT INTO raw (what) VALUES ($1)' USING TG_OP; RETURN NULL;`,
    )
  }`);
  const computed = ({ rehearsed: { manifest } }, table) =>
    manifest.tables.find(({ after }) => after === table).columns.filter((column) => column.computed).map(({ after }) =>
      after
    );
  await e.change("INSERT INTO bills VALUES ('open')");
  const paid = await e.change("UPDATE bill SET status = 'paid'");
  assert.deepEqual([computed(paid, "bill"), computed(paid, "log")], [["paid", "token"], ["id", "at", "data"]]);
  assert.deepEqual([paid.irreversible, paid.warnings], [
    undefined,
    ["log", "raw"].map((name) => `An undo will leave the rows that triggers add to ${name}.`),
  ]);
  // A stamp that the trigger sets only sometimes goes back like any other cell.
  await e.change(paid.copy);
  assert.deepEqual(await e.sql("SELECT status, slug, paid, token FROM bill"), [["open", "OPEN", null, null]]);
});

test("cycles of keys, keys of extension types, rules and stamps written in C go back", async () => {
  await using e = await openEngine(`
    CREATE EXTENSION citext; CREATE TABLE hen (name citext PRIMARY KEY, egg int, at timestamptz);
    CREATE TABLE egg (id int PRIMARY KEY, hen citext NOT NULL REFERENCES hen ON DELETE CASCADE) PARTITION BY HASH (id);
    CREATE TABLE egg0 PARTITION OF egg FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE egg1 PARTITION OF egg FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO hen VALUES ('Ada', 1); INSERT INTO egg VALUES (1, 'ADA'), (2, 'ada'); ALTER TABLE hen ADD FOREIGN KEY (egg) REFERENCES egg;
    CREATE TABLE rank (id int PRIMARY KEY, n int UNIQUE DEFERRABLE); INSERT INTO rank VALUES (1, 1), (2, 2);
    CREATE VIEW ranks AS SELECT n FROM rank; CREATE RULE r AS ON DELETE TO ranks DO INSTEAD UPDATE rank SET n = NULL WHERE n = OLD.n`);
  assert.deepEqual(counts(await e.roundTrip("DELETE FROM hen WHERE name = 'aDA'")), { hen: [1, 0, 0], egg: [2, 0, 0] });
  assert.deepEqual(counts(await e.roundTrip("UPDATE rank SET n = 3 - n")), { rank: [0, 2, 0] });
  assert.deepEqual(counts(await e.roundTrip("DELETE FROM ranks WHERE n = 1")), { rank: [0, 1, 0] });

  await e.sql(
    `CREATE EXTENSION moddatetime; CREATE TRIGGER t BEFORE UPDATE ON hen FOR EACH ROW EXECUTE FUNCTION moddatetime(at)`,
  );
  const stamped = await e.change("UPDATE hen SET egg = 2");
  assert.deepEqual(stamped.warnings, ["A trigger sets hen.at, so an undo cannot put its old value back."]);
});
