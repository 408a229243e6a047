// Each guide's worked example, taken from the page as it is written.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { cluster, Postgres } from "./support/postgres.ts";
import { ROOT, startTask, task } from "./support/process.ts";
import { test, WITH_SCHEMA } from "./support/world.ts";

function blocks(page, language, heading = "") {
  const text = Deno.readTextFileSync(`${ROOT}docs/${page}.md`);
  return [...text.slice(text.indexOf(heading)).matchAll(new RegExp(`\`\`\`${language}\\n(.*?)\\n\`\`\``, "gs"))].map((
    [, block],
  ) => block);
}

/** Runs a block of `deno task` lines in the world's folder, and returns what the last one printed. */
async function follow(world, block) {
  let printed;
  for (const line of block.split("\n")) {
    const words = [...line.replace(/^deno task /, "").split(" "), "--dir", world.folder];
    if (words[0] === "enroll") {
      await using enrolment = await startTask(words);
      await world.passkey.enrol(enrolment.link);
      continue;
    }
    const { code, out, err } = await task(words);
    assert.equal(code, 0, `${line}\n${out}${err}`);
    printed = out;
  }
  return printed;
}

function agentFrom(world, printed) {
  const [, line] = /^claude mcp add \S+ --scope user -- (.*)/m.exec(printed);
  return world.spawn({ command: "sh", args: ["-c", line] });
}

test("the SQLite guide", { prepared: false }, async (world) => {
  Deno.writeTextFileSync(world.configFile, blocks("sqlite", "yaml")[0]);
  world.engine.database = `${world.folder}/shop.db`;
  const [seed, enroll, connect, look] = blocks("sqlite", "sh");
  const agent = await world.grant(await agentFrom(world, await follow(world, [seed, enroll, connect].join("\n"))));
  await agent.refused("not_permitted", "run_query", { sql: "SELECT email FROM customers" });
  await world.unchanged(async () => {
    const { summary } = await world.confirmed(agent, "delete_rows", JSON.parse(blocks("sqlite", "json")[0]));
    assert.equal(summary, blocks("sqlite", "text")[0]);
    await follow(world, `deno task restore ${/undo_\w+/.exec(await follow(world, look))}`);
  });
});

test("the PostgreSQL guide", { engine: Postgres, base: "" }, async (world) => {
  const { db } = world.engine;
  // The provider's role owns the database, and the guide's `gate` gets a name that no other test has.
  await db.sql("ALTER ROLE $role CREATEROLE BYPASSRLS");
  const gate = `${db.role}_agents`;
  const own = (text) =>
    text.replaceAll('"$ADMIN_URL"', db.url).replace("TO gate", `TO ${gate}`)
      .replace(/postgresql:\S+/, cluster().urlOf(gate, "", db.name));
  const [settings, , trusted] = blocks("postgres", "yaml").map(own);
  const [makeRole, connect] = blocks("postgres", "sh").map(own);
  Deno.writeTextFileSync(world.configFile, settings);
  await follow(world, `deno task seed --db ${db.url}\n${makeRole}`);
  const agent = await world.grant(await agentFrom(world, await follow(world, connect)));
  await agent.refused("not_permitted", "run_query", { sql: "SELECT email FROM customers" });
  await world.unchanged(async () => {
    const { deleted, undo_id } = await world.confirmed(agent, "delete_rows", JSON.parse(blocks("postgres", "json")[0]));
    assert.equal(deleted, 3);
    await follow(world, `deno task restore ${undo_id}`);
  });

  for (const sql of blocks("postgres", "sql").slice(0, 2)) await db.asRole(own(sql));
  await db.sql(`UPDATE orders SET tenant = '${gate}' WHERE id = 2`);
  Deno.writeTextFileSync(world.configFile, `${settings}\n${trusted}`);
  await follow(world, makeRole.split("\n")[1]);
  const later = await world.agent();
  assert.deepEqual(await later.rows("SELECT domain FROM customer_domains WHERE id = 1"), [["example.com"]]);
  assert.deepEqual(await later.rows("SELECT id FROM orders"), [[2]]);
});

test("the migration guide", { settings: { database: "demo.db" } }, async (world) => {
  world.engine.database = `${world.folder}/demo.db`;
  const agent = await world.agent(WITH_SCHEMA);
  for (const [i, call] of blocks("migrations", "json").entries()) {
    await world.unchanged(async () => {
      const { summary, undo_id } = await world.confirmed(agent, "apply_changes", JSON.parse(call));
      assert.equal(summary, blocks("migrations", "text")[i]);
      assert.deepEqual(world.column("SELECT count(*) FROM orders"), [7]);
      await follow(world, blocks("migrations", "sh")[0].replace("ID", undo_id));
    });
  }
});

test("the guide to the hosted authority", { authority: "hosted", prepared: false }, async (world) => {
  const { appId, apiKey, url } = world.service;
  const config = blocks("hosted", "yaml")[0].replace("app_PASTE_YOUR_APP_ID", appId).replace(
    "aa_test_PASTE_YOUR_API_KEY",
    apiKey,
  );
  Deno.writeTextFileSync(world.configFile, `${config}\nagentadmit_api_url: ${url}`);
  const agent = await world.grant(await agentFrom(world, await follow(world, blocks("hosted", "sh")[0])));
  assert.equal((await world.confirmed(agent, "delete_rows", { table: "orders", where: "id = 1" })).deleted, 1);
});

test("the guide to upgrading", { prepared: false }, async (world) => {
  Deno.mkdirSync(world.stateDir);
  using state = new DatabaseSync(`${world.stateDir}/state.db`);
  state.exec(Deno.readTextFileSync(`${ROOT}tests/formats/state_1.sql`) + "UPDATE copies SET expiresAt = 9e12");
  assert.match(await follow(world, blocks("upgrading", "sh", "## Upgrade")[0]), /Delete 1 row from u/);
  assert.match(await world.output("passkeys"), /owner +localhost/);
  assert.equal(state.prepare("PRAGMA user_version").get().user_version, 3);
});
