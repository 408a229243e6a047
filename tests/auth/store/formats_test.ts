// What users stored with any release still opens. Each format version adds a file under formats/, which never changes.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { ROOT } from "../../support/process.ts";
import { test } from "../../support/world.ts";

const EXPORT = `${ROOT}tests/formats/audit_1.jsonl`;
const fixture = (name) => Deno.readTextFileSync(`${ROOT}tests/formats/${name}`);

test("an export of format 1 verifies", async (world) => {
  assert.match(await world.output("audit", "verify", EXPORT), /intact: 8 records, 2 passkey signatures/);
});

test("a state file of format 1 opens whole, and its copy restores", { prepared: false }, async (world) => {
  Deno.mkdirSync(world.stateDir);
  using state = new DatabaseSync(`${world.stateDir}/state.db`);
  state.exec(Deno.readTextFileSync(`${ROOT}tests/formats/state_1.sql`));
  const { id } = state.prepare("UPDATE copies SET database = ?, expiresAt = 9e12 RETURNING id").get(world.database);

  assert.equal(await world.output("audit", "export"), Deno.readTextFileSync(EXPORT));
  assert.match(await world.output("grants", "--all"), /analyst +db:read db:write db:delete/);
  assert.match(await world.output("passkeys"), /My passkey/);
  await world.unchanged(async () => {
    world.exec("DELETE FROM u WHERE id = 1");
    await world.output("restore", id);
  });
});

/** What was done to formats/shop.sql to make each of these state files. */
const CHANGES =
  `UPDATE u SET id = 9 WHERE id = 2; DELETE FROM u WHERE id = 1; UPDATE k SET v = 5; UPDATE w SET v = 7 WHERE a = 1;
  DROP TABLE o;`;

for (
  const [file, more] of [["copies_1.sql", ""], [
    "state_2.sql",
    "ALTER TABLE u DROP email; INSERT INTO u(name) VALUES ('Di')",
  ]]
) {
  test(
    `each kind of copy in ${file} restores, newest first`,
    { base: fixture("shop.sql"), prepared: false },
    async (world) => {
      Deno.mkdirSync(world.stateDir);
      using state = new DatabaseSync(`${world.stateDir}/state.db`);
      state.exec(fixture(file));
      state.prepare("UPDATE copies SET database = ?, expiresAt = 9e12").run(world.database);
      await world.unchanged(async () => {
        world.exec(CHANGES + more);
        for (const id of (await world.output("restore")).match(/^undo_\w+/gm)) await world.output("restore", id);
      });
      assert.match(await world.output("audit", "verify"), /intact/);
    },
  );
}

test("an export of format 2 verifies", async (world) => {
  assert.match(
    await world.output("audit", "verify", `${ROOT}tests/formats/audit_2.jsonl`),
    /intact: \d+ records, 7 passkey signatures/,
  );
});
