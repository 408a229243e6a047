// db:admin: SQL that no rehearsal can show runs as it is written, and only once it is signed.
import assert from "node:assert/strict";
import { batch, pageText } from "../../support/changes.ts";
import { LooselyPooled, Postgres } from "../../support/postgres.ts";
import { isAlive, until } from "../../support/process.ts";
import { approveAndRun, reaches } from "../../support/requests.ts";
import { test, testBoth, WITH_ADMIN, WITH_SCHEMA } from "../../support/world.ts";

const admin = { engine: Postgres, settings: { scopes: WITH_ADMIN }, sql: "CREATE SEQUENCE runs;" };
const file = (script, more) => ({ script, reason: "The next migration", ...more });
/** A sequence does not roll back, so it shows whether anything has run at all. */
const COUNT = "DO $$ BEGIN PERFORM nextval('runs'); END $$";
const runs = async (world) => (await world.column("SELECT coalesce(pg_sequence_last_value('runs'), 0)"))[0];

testBoth("as written: nothing runs before the signature, and it says that there is no undo", admin, async (world) => {
  const agent = await world.agent(WITH_ADMIN);
  const args = file(`${COUNT};
    CREATE EXTENSION citext;
    CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT $1 * 2; END;
    CREATE PROCEDURE tidy() LANGUAGE plpgsql AS $$ BEGIN DELETE FROM o WHERE id = twice(5); END $$;
    CALL tidy();
    CREATE POLICY own ON u USING (true); GRANT SELECT ON u TO PUBLIC;`);
  const asked = await world.unchanged(async () => {
    const preview = await agent.ok("apply_changes", { ...args, dry_run: true });
    assert.deepEqual([preview.effect.unrehearsed, preview.can_undo], ["as_written", false]);
    return await agent.ask("apply_changes", args);
  });
  assert.match(asked.summary, /^Run 7 statements as written, not rehearsed: DO, CALL, CREATE EXTENSION.* no undo/);
  if (!world.service) assert.match(await pageText(asked.link), /not rehearsed.*no undo.*CALL tidy\(\)/);
  assert.equal(await runs(world), 0);
  await world.approve(asked);
  assert.equal((await asked.retry()).value.undo_id, null);
  assert.equal((await asked.retry()).code, "confirmation_required");
  assert.deepEqual([await runs(world), await world.column("SELECT id FROM o")], [1, [11, 12]]);
  const [intent, done] = world.records().filter(({ effect }) => effect?.unrehearsed).slice(-2);
  assert.deepEqual([intent.event, done.outcome], ["intent", "executed"]);
  await world.output("audit", "verify");
});

test("db:admin is off unless it is listed, and never stands beside hide or only", admin, async (world) => {
  const agent = await world.agent(WITH_SCHEMA);
  await agent.refused("insufficient_scope", "apply_changes", batch(COUNT), /DO is not allowed.*db:admin/);
  world.configure({});
  const other = await world.connect();
  const { link } = await other.refused("authorization_required", "list_tables");
  assert.doesNotMatch(await pageText(link), /db:admin/);
  await world.grant(other, WITH_SCHEMA);
  await other.refused("not_permitted", "apply_changes", batch(COUNT), /owner has not offered/);
  for (const more of [{ hide: ["u.email"] }, { only: ["u"] }, { database: "data.db" }]) {
    world.configure({ scopes: WITH_ADMIN, ...more });
    await assert.rejects(async () => await world.config(), /lists db:admin/);
  }
  assert.equal(await runs(world), 0);
});

test("an approval runs nothing once the owner no longer offers db:admin", admin, async (world) => {
  const agent = await world.agent(WITH_ADMIN);
  const asked = await agent.ask("apply_changes", batch(COUNT));
  await world.approve(asked);
  world.configure({});
  const later = Object.assign(await world.connect(), { token: agent.token });
  await later.refused("insufficient_scope", "apply_changes", {
    ...batch(COUNT),
    action_attestation_id: asked.attestation,
  });
  assert.equal(await runs(world), 0);
});

test("as written: what fails names its line and changes nothing, and a decline holds", admin, async (world) => {
  const agent = await world.agent(WITH_ADMIN);
  await world.unchanged(async () => {
    await agent.refused("sql_error", "apply_changes", file(`${COUNT};\nGRANT u;`), /2 of 2, line 2: syntax/);
    await agent.refused("sql_error", "apply_changes", batch(`${COUNT}; DELETE FROM o`), /multiple commands/);
    await agent.refused("not_permitted", "apply_changes", batch(COUNT, "COMMIT"), /COMMIT is not allowed/);
    await agent.refused("invalid_arguments", "apply_changes", { ...batch(COUNT), batch_rows: 5 });
    await world.decline(await agent.ask("apply_changes", batch(COUNT)));
    await agent.refused("confirmation_declined", "apply_changes", file(`/* Again */ ${COUNT.replace("DO", "do")};`));
    assert.equal(await runs(world), 0);
    const asked = await agent.ask("apply_changes", file("DELETE FROM o;\nDO $$ BEGIN RAISE 'No'; END $$;"));
    await world.approve(asked);
    assert.match((await asked.retry()).text, /^sql_error: Statement 2 of 2, line 2: No/);
  });
  await world.output("audit", "verify");
});

for (const engine of [Postgres, LooselyPooled]) {
  const sql = "CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE u ADD mood mood;";
  test(
    `${engine.engine}: a file that cannot be one transaction runs in parts`,
    { ...admin, engine, sql },
    async (world) => {
      const agent = await world.agent(WITH_ADMIN);
      const asked = await agent.ask(
        "apply_changes",
        file(`ALTER TYPE mood ADD VALUE 'glad'; UPDATE u SET mood = 'glad';
        CREATE INDEX CONCURRENTLY by_mood ON u (mood); VACUUM u;
        DO $$ BEGIN DELETE FROM o WHERE id = 10; COMMIT; END $$;`),
      );
      assert.match(asked.text, /NOT ATOMIC.*commits in parts/s);
      await world.approve(asked);
      assert.ok((await asked.retry()).value);
      assert.deepEqual(await world.column("SELECT DISTINCT mood FROM u"), ["glad"]);

      const broken = await agent.ask("apply_changes", file("DELETE FROM o; VACUUM o; DROP TABLE nope"));
      await world.approve(broken);
      assert.match((await broken.retry()).text, /3 of 3.*before number 3 are committed and stay/);
      assert.match((await reaches(world, broken, "stopped")).outcome, /3 of 3.*are committed and stay/);

      const loop = await agent.ask("apply_changes", file("DO $$ BEGIN DELETE FROM u; COMMIT; RAISE 'No'; END $$"));
      assert.match(loop.summary, /NOT ATOMIC/);
      await approveAndRun(world, loop);
      assert.match((await loop.retry()).text, /^outcome_unknown: .*No.*has committed stays/);
      assert.deepEqual(await world.column("SELECT id FROM u"), []);
      await world.output("audit", "verify");
    },
  );
}

test("as written: a kill is settled by asking the server", admin, async (world) => {
  const agent = await world.grant(await world.spawn(), WITH_ADMIN);
  const asked = await agent.ask("apply_changes", file(`DELETE FROM o; ${COUNT}; SELECT pg_sleep(600)`));
  await world.unchanged(async () => {
    await approveAndRun(world, asked);
    await until(async () => await runs(world) === 1);
    assert.equal(world.records().at(-1).event, "intent");
    Deno.kill(agent.pid, "SIGKILL");
    await until(async () => !await isAlive(agent.pid));
    await world.spawn();
    assert.match((await reaches(world, asked, "failed")).outcome, /stopped before it committed/);
  });
  assert.equal(await runs(world), 1);
  await world.output("audit", "verify");
});
