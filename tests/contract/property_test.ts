// A change, with a write by the application between approval and commit, or between commit and undo.
// The test reads every row itself, before and after each step. SEED and RUNS choose other cases.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Store } from "../../auth/store/store.ts";
import { nameOf, plainText, ROW_KINDS } from "../../db/database.ts";
import { contract } from "../support/world.ts";
import { batch, on } from "./dialect.ts";
import { applicationWrites, changes, schemaOf, schemas, statementOf, TABLES } from "./generated.ts";

const TIME = /\d{4}-\d\d-\d\d[ T][\d:.]+/g;
const text = (value) => value === null ? "null" : String(value).replace(/(?<=\d)T(?=\d)/, " ");

/** Every row by table and tag. A log's rows have no tag, and go by their id. */
async function readRows(world) {
  const rows = new Map();
  for (const table of TABLES) {
    let found;
    if (on(world.engine, { sqlite: true, postgres: false })) {
      using db = world.open();
      found = db.prepare(`SELECT * FROM ${table}`).all();
    } else found = (await world.column(`SELECT to_json(t)::text FROM ${table} t`)).map(JSON.parse);
    for (const row of found) {
      rows.set(
        `${table} ${row.tag ?? row.id}`,
        Object.fromEntries(Object.entries(row).map(([name, value]) => [name, text(value)])),
      );
    }
  }
  return rows;
}

/** The rows that differ, as `{before, after}` by table and tag. */
function difference(first, second) {
  return new Map(
    [...new Set([...first.keys(), ...second.keys()])].map((
      id,
    ) => [id, { before: first.get(id), after: second.get(id) }])
      .filter(([, { before, after }]) => JSON.stringify(before) !== JSON.stringify(after)),
  );
}

const altered = ({ before, after }) => Object.keys(before ?? after).filter((name) => before?.[name] !== after?.[name]);

/** The rows of a request's page, in the same form. A row that moves may be shown as deleted and inserted. */
function shownRows(store, request) {
  const { manifest, rows } = store.copies.recorded(request.copy);
  const shown = new Map();
  for (const [at, layout] of manifest.tables.entries()) {
    const named = (cells) =>
      cells &&
      Object.fromEntries(
        layout.columns.flatMap((column, i) => column.implicit ? [] : [[nameOf(column), plainText(cells[i])]]),
      );
    const pairs = ROW_KINDS.flatMap((kind) => [...rows(at, kind)]).map((row) => [named(row.before), named(row.after)]);
    // A new row that takes the key of a deleted one may be shown as an update of it.
    const byTag = ([was, is]) => was && is && was.tag !== is.tag ? [[was, undefined], [undefined, is]] : [[was, is]];
    for (const [before, after] of pairs.flatMap(byTag)) {
      // Each batch is rehearsed and rolled back, so on SQLite the log rows of two batches can have the same id.
      const id = `${nameOf(layout)} ${(before ?? after).tag ?? shown.size}`;
      const known = shown.get(id);
      // One batch can update a row that a later one deletes. The update then has the row as it was at first.
      if (known?.isDeleted && before) shown.set(id, { ...known, before, update: { before, after } });
      else shown.set(id, { before: before ?? known?.before, after, isDeleted: known?.isDeleted ?? !after });
      // The tally is shown once for each batch.
      if (id.startsWith("tally")) shown.get(id).moves = (known?.moves ?? 0) + (after.v - before.v);
    }
  }
  return shown;
}

function checkAsShown(actual, shown, request, mayLeaveOut) {
  const timeless = (value) => value?.replace(TIME, "time");
  const told = (id) => request.plan.effect.uncounted?.includes(id.split(" ")[0]);
  const logged = (rows) => [...rows].filter(([id]) => id.startsWith("log")).map(([, { after }]) => after.s).sort();
  const [wasLogged, isLogged] = [logged(shown), logged(actual)];
  if (!mayLeaveOut) assert.deepEqual(isLogged, wasLogged);
  const times = (tags, tag) => tags.filter((other) => other === tag).length;
  for (const tag of isLogged) {
    assert.ok(times(isLogged, tag) <= times(wasLogged, tag), `${tag} was logged more often than shown`);
  }
  for (const [id, row] of actual) {
    if (id.startsWith("log") || (told(id) && !shown.has(id))) continue;
    // Where the delete was left out, the update by an earlier batch remains.
    const page = (mayLeaveOut && row.after && shown.get(id)?.update) || shown.get(id) ||
      (id.startsWith("tally") && mayLeaveOut ? row : assert.fail(`${id} changed, and was not shown`));
    assert.deepEqual([!page.before, !page.after], [!row.before, !row.after], id);
    if (id.startsWith("tally")) {
      if (!mayLeaveOut) assert.equal(row.after.v - row.before.v, page.moves);
      continue;
    }
    for (const name of new Set([...altered(row), ...altered(page)])) {
      // Seeded values may go to other rows when rows have moved.
      const plain = (value) => timeless(value)?.replace(/dice [-\d.e]+/, "dice");
      assert.equal(plain(row.after?.[name]), plain(page.after?.[name]), `new ${name} of ${id}`);
      if (name !== "at" || !row.after) assert.equal(row.before?.[name], page.before?.[name], `old ${name} of ${id}`);
    }
  }
  for (const [id, page] of mayLeaveOut ? [] : shown) {
    assert.ok(
      id.startsWith("log") || actual.has(id) || altered(page).every((name) => name === "at"),
      `${id} was shown, and did not change`,
    );
  }
}

/** What the application wrote must still be there. A tally or a stamp may have moved on. */
function checkNotLost(written, end) {
  for (const [id, row] of written) {
    if (!row.after) assert.ok(!end.has(id), `${id} was deleted by the application, and is back`);
    for (const name of row.after && !id.startsWith("tally") ? altered(row).filter((name) => name !== "at") : []) {
      assert.equal(end.get(id)?.[name], row.after[name], `the application's ${name} of ${id}`);
    }
  }
}

/** The undo must take back each cell that the change altered, unless the first page said that it would stay. */
function checkUndone(made, written, between, end, warnings) {
  const said = (id, name) =>
    warnings.some((warning) =>
      warning.includes(`sets ${id.split(" ")[0]}.${name},`) ||
      new RegExp(`will leave .* ${id.split(" ")[0]}\\.`).test(warning)
    );
  for (const [id, row] of difference(between, end)) {
    const back = made.get(id);
    for (const name of altered(row).filter((name) => !back || !altered(back).includes(name))) {
      assert.ok(said(id, name), `the undo wrote ${name} of ${id}, and nobody was told`);
    }
  }
  for (const [id, row] of made) {
    for (const name of altered(row).filter((name) => !said(id, name) && !(name === "at" && written.has(id)))) {
      assert.equal(end.get(id)?.[name], row.before?.[name], `${name} of ${id} after the undo`);
    }
  }
}

contract("property: only what was shown is committed, no later write is lost, and an undo gives the rest back", {
  base: "",
}, async (world) => {
  const { engine } = world;
  const agent = await world.agent();
  using store = new Store(world.stateDir);
  const tally = {};
  const count = (outcome) => void (tally[outcome] = (tally[outcome] ?? 0) + 1);
  const application = async (step, who) => {
    const before = await readRows(world);
    // It may break a constraint, and then writes nothing.
    if (step) {
      await Promise.try(() => (engine.db?.sql ?? world.exec.bind(world))(statementOf(engine, step, who))).catch(
        () => {},
      );
    }
    const after = await readRows(world);
    return [after, difference(before, after)];
  };
  const cases = [schemas, changes, applicationWrites, applicationWrites, fc.nat(2)];
  const holds = fc.asyncProperty(...cases, async (schema, steps, early, late, mode) => {
    await world.exec(schemaOf(engine, schema));
    const inBatches = mode === 0 && !/insert|move/.test(steps[0].kind);
    const statements = steps.slice(0, inBatches ? 1 : 3).map((step, i) =>
      statementOf(engine, step, "agent" + "s".repeat(i))
    );
    const args = { ...batch(...statements), batch_rows: inBatches ? 2 : undefined };
    const start = await readRows(world);
    const asked = await agent.call("apply_changes", args);
    assert.deepEqual(await readRows(world), start);
    if (asked.code !== "confirmation_required") {
      assert.match(asked.text, /^(nothing_matched|sql_error: .*(constraint|row-level)|invalid_arguments: .*key)/);
      return count("refused before anyone was asked");
    }
    const request = store.confirmations.byId(asked.attestation);
    const shown = shownRows(store, request);
    await world.approve(asked);
    const [before, disturbed] = await application(early, "app");
    const done = await agent.call("apply_changes", { ...args, action_attestation_id: asked.attestation });
    const after = await readRows(world);
    const made = difference(before, after);
    // A row with no key, or one that is shown as deleted, is compared whole.
    const hasKey = (id) => schema[TABLES.indexOf(id.split(" ")[0])].key !== "none";
    const isInert = [...disturbed].every(([id, row]) =>
      altered(row).every((name) => name === "hits") && (!shown.has(id) || (!shown.get(id).isDeleted && hasKey(id)))
    );
    if (!done.value) {
      assert.deepEqual(after, before);
      assert.ok(!isInert, `nothing that it rests on has changed: ${done.text}`);
      if (done.attestation) store.confirmations.settle(store.confirmations.byId(done.attestation), "withdrawn", {});
      return count("stopped by the application's write");
    }
    // A count of the rows that earlier batches have deleted differs from its rehearsal, so its row is left out.
    const readsOwnWork = steps[0].kind === "count" && steps[0].table === "a" && schema[0].triggers.includes("delete");
    const mayLeaveOut = inBatches && (!isInert || readsOwnWork);
    checkAsShown(made, shown, request, mayLeaveOut);
    if (inBatches && !mayLeaveOut) assert.deepEqual([done.value.skipped, done.value.stopped], [0, undefined]);
    count(`committed${inBatches ? " in batches" : ""}${disturbed.size > 0 ? " beside a write" : ""}`);
    const { undo_id } = done.value;
    if (!undo_id) {
      if (made.size > 0) assert.match(asked.summary, /NO COPY/);
      return count("no copy, as was said");
    }

    const [between, written] = await application(late, "late");
    const undo = await agent.call("undo", { undo_id });
    if (undo.code !== "confirmation_required") {
      assert.equal(undo.code, "undo_conflict", undo.text);
      assert.ok(written.size > 0, `nothing has changed since: ${undo.text}`);
      assert.deepEqual(await readRows(world), between);
      return count("undo refused for later work");
    }
    await world.approve(undo);
    await agent.ok("undo", { undo_id, action_attestation_id: undo.attestation });
    const end = await readRows(world);
    checkNotLost(written, end);
    if (!inBatches || written.size === 0) checkUndone(made, written, between, end, request.preview.warnings);
    count(written.size > 0 ? "undone beside a write" : "undone");
  });
  const [seed, numRuns] = [Number(Deno.env.get("SEED") ?? 1), Number(Deno.env.get("RUNS") ?? 30)];
  await fc.assert(holds, { seed, numRuns, endOnFailure: true });
  if (Deno.env.has("RUNS")) console.log(tally);
  for (const outcome of ["undone", "undone beside a write", "committed in batches beside a write"]) {
    assert.ok(tally[outcome] > 0, `${outcome}: ${JSON.stringify(tally)}`);
  }
});
