// What may differ between the rehearsal that was signed and the commit, and what may not.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { askedAgain, committed } from "../support/changes.ts";
import { contract } from "../support/world.ts";
import { batch, now, on, serial, stamp, trigger } from "./dialect.ts";

const POSTS = `CREATE TABLE post (id integer PRIMARY KEY, status text, views integer, v text, due date, fee integer);
  INSERT INTO post VALUES (1, 'paid', 0, 'old', '2001-01-01', NULL), (2, 'paid', 0, 'old', '2001-01-01', NULL);`;

contract(
  "a column that the change does not alter may move, unless the row is deleted",
  { sql: POSTS },
  async (world) => {
    const agent = await world.agent();
    const bump = "UPDATE post SET views = views + 1";
    const { undo_id } = await committed(world, agent, batch("UPDATE post SET status = 'refunded'"), bump);
    await world.exec(bump);
    await world.confirmed(agent, "undo", { undo_id });
    assert.deepEqual(await world.column("SELECT status || views FROM post"), ["paid2", "paid2"]);
    await askedAgain(world, agent, batch("DELETE FROM post WHERE id = 2"), bump, /post 2 \(id\).*"views"/);
    await askedAgain(world, agent, batch("UPDATE post SET fee = views WHERE id = 1"), bump, /post 1 \(id\).*"fee"/);
    // The rehearsal left this cell as it was, and the commit would not.
    const args = batch("UPDATE post SET v = 'new', status = 'paid' WHERE id = 1");
    await askedAgain(world, agent, args, "UPDATE post SET status = 'disputed'", /"status"/);
  },
);

contract("the clock and chance excuse only what they give", { sql: POSTS }, async (world) => {
  const agent = await world.agent();
  const more = "INSERT INTO o (uid) SELECT 3 FROM o";
  for (
    const [set, meanwhile, column] of [
      ["v = 'expired ' || current_timestamp", "UPDATE post SET v = 'precious'", "v"],
      ["v = random()", "UPDATE post SET v = 'dear'", "v"],
      ["fee = CASE WHEN due < current_date THEN (SELECT count(*) FROM o) END", more, "fee"],
      ["fee = (SELECT -count(*) FROM o) + 0 * random()", more, "fee"],
      ["v = current_timestamp || ' ' || (SELECT count(*) FROM o)", more, "v"],
      ["v = random() || ' ' || (SELECT token FROM secret)", "UPDATE secret SET token = 's2'", "v"],
      ["v = CASE WHEN random() = 2 THEN '' ELSE (SELECT token FROM secret) END", "UPDATE secret SET token = 's3'", "v"],
      ["v = coalesce(CAST(due AS text), CAST(current_date AS text))", "UPDATE post SET due = '2001-01-02'", "v"],
    ]
  ) {
    const args = batch(`UPDATE post SET ${set} WHERE id = 1`);
    await askedAgain(world, agent, args, meanwhile, new RegExp(`post 1 \\(id\\).*"${column}"`));
  }
});

contract("a time, also inside text or JSON, is that of the commit and needs one approval", {
  sql: POSTS,
}, async (world) => {
  const agent = await world.agent();
  const json = `${on(world.engine, { sqlite: "json_object", postgres: "json_build_object" })}('at', current_timestamp)`;
  const args = batch(
    `UPDATE post SET v = 'expired ' || current_timestamp, status = ${json} WHERE id = 1`,
    `UPDATE post SET v = ${now(world.engine)}, fee = abs(random()) / 1e10 WHERE id = 2`,
  );
  let approved;
  const { summary } = await committed(world, agent, args, async () => approved = await sleep(1100, Date.now() + 1000));
  assert.match(summary, /computed/);
  const [stored] = await world.column("SELECT substr(v, 1, 19) FROM post WHERE id = 2");
  assert.ok(Date.parse(`${stored}Z`) > approved - 1000, stored);
});

contract("a row that the application stamps and tallies meanwhile still commits", (engine) => ({
  sql: `${POSTS} ALTER TABLE post ADD at timestamp; ${stamp(engine, "post", "at")}
    CREATE TABLE stock (id integer PRIMARY KEY, n integer); INSERT INTO stock VALUES (1, 100);
    ${trigger(engine, "back", "DELETE ON o", "UPDATE stock SET n = n + 1")}`,
}), async (world) => {
  const agent = await world.agent();
  const [bump, sale] = ["UPDATE post SET views = views + 1", "UPDATE stock SET n = n - 7"];
  await committed(world, agent, batch("UPDATE post SET status = 'a'"), bump);
  await committed(world, agent, batch("UPDATE post SET status = 'b'"), bump);
  await committed(world, agent, batch("DELETE FROM o WHERE uid = 1"), sale);
  assert.deepEqual(await world.column("SELECT n FROM stock"), [95]);
  // The agent's own sum is no tally: the human signed 95 to 90.
  await askedAgain(world, agent, batch("UPDATE stock SET n = n - 5"), sale, /stock 1 \(id\).*"n"/);
  await askedAgain(world, agent, batch("UPDATE stock SET n = n - 4", "DELETE FROM o"), sale, /"n"/);
});

contract("a new row may get another key, and what points at it must follow", (engine) => ({
  sql: `CREATE TABLE p (id ${serial(engine)}, email text); INSERT INTO p (email) VALUES ('a');
    CREATE TABLE c (id integer PRIMARY KEY, p integer REFERENCES p (id), loose_id integer);
    INSERT INTO c VALUES (1, 1, 1);`,
}), async (world) => {
  const agent = await world.agent();
  const adopt = (email, column) =>
    batch(
      `INSERT INTO p (email) VALUES ('${email}')`,
      `UPDATE c SET ${column} = (SELECT min(id) FROM p WHERE email = '${email}')`,
    );
  await committed(world, agent, adopt("b", "p"), "INSERT INTO p (email) VALUES ('other')");
  assert.deepEqual(await world.column("SELECT email FROM p JOIN c ON c.p = p.id"), ["b"]);
  for (const [email, column] of [["c", "p"], ["d", "loose_id"]]) {
    await askedAgain(world, agent, adopt(email, column), `UPDATE p SET email = '${email}' WHERE id = 1`, /c 1 \(id\)/);
    await askedAgain(
      world,
      agent,
      adopt(email + 2, column),
      `INSERT INTO p (email) VALUES ('${email}2')`,
      /c 1 \(id\)/,
    );
  }
});

contract("a decline is compared row for row", {
  sql: `CREATE TABLE t (id integer PRIMARY KEY);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600) INSERT INTO t SELECT i FROM n;`,
}, async (world) => {
  const agent = await world.agent();
  const remove = (where) => ["delete_rows", { table: "t", where }];
  await world.decline(await agent.ask(...remove("id BETWEEN 500 AND 509")));
  await world.exec("DELETE FROM t WHERE id = 505");
  await world.unchanged(async () => {
    assert.match((await agent.ask(...remove("id > 499 AND id < 510"))).summary, /9 .*declined/);
    await world.decline(await agent.ask(...remove("id <= 170 OR id BETWEEN 401 AND 450")));
    await agent.refused("confirmation_declined", ...remove("id < 171 OR id > 400 AND id < 451"));
    await agent.ask(...remove("id <= 50 OR id BETWEEN 201 AND 320 OR id BETWEEN 401 AND 450"));
    await agent.ask(...remove("id <= 170 OR id BETWEEN 401 AND 449 OR id = 451"));
  });
});

contract("an approval does not pass to a table that has since got a trigger", async (world) => {
  const agent = await world.agent();
  const silent = trigger(world.engine, "later", "DELETE ON secret", "DELETE FROM u WHERE id = 99");
  const asked = await agent.ask("apply_changes", batch("DELETE FROM secret"));
  await world.approve(asked);
  await world.exec(silent);
  assert.equal((await world.unchanged(asked.retry)).code, "confirmation_required");
});

contract(
  "when the clock moves a row into the predicate, the reply says to use a fixed time",
  { sql: POSTS },
  async (world) => {
    const args = batch("DELETE FROM post WHERE due < current_date");
    const meanwhile = "INSERT INTO post (id, due) VALUES (3, '2002-01-01')";
    await askedAgain(world, await world.agent(), args, meanwhile, /post 3 \(id\).*clock.*fixed time/);
  },
);

contract("a cell that a trigger sets is held to what was shown", { sql: POSTS }, async (world) => {
  await world.exec(`CREATE TABLE total (id integer PRIMARY KEY, sum integer); INSERT INTO total VALUES (1, 0);
    ${trigger(world.engine, "adds", "UPDATE OF status ON post", "UPDATE total SET sum = sum + NEW.views + 3")}`);
  const args = batch("UPDATE post SET status = 'done' WHERE id = 1");
  await askedAgain(world, await world.agent(), args, "UPDATE post SET views = 5000", /"sum" would get another value/);
});
