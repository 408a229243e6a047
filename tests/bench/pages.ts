// The pages at scale: the review of a million rows, and one row's history among 100,000 changes.
import { CopyWriter } from "../../auth/store/copy_writer.ts";
import { Store } from "../../auth/store/store.ts";
import { consoleOf } from "../support/console.ts";
import { World } from "../support/world.ts";
import { toTheEnd } from "./large.ts";
import { median, round, rowsSql, timed } from "./subject.ts";

const [ROWS, CHANGES, TURNS] = [1_000_000, 100_000, 5];

/** Copies of one real change, each for a row of its own. Making so many through the gate would only take longer. */
function multiply({ stateDir }, id, key) {
  using store = new Store(stateDir);
  const { database, source, agent, connection, tool, summary, ...copy } = store.copies.kept(id);
  const [part] = store.copies.contentOf(copy).parts();
  const add = (row) => {
    const writer = new CopyWriter(store.state, { database, source, agent, connection, tool });
    writer.keep(part.replaceAll(String(key), row));
    writer.finish(JSON.parse(copy.manifest), copy.expiresAt);
    store.copies.promote(writer.id, summary, 7, undefined);
    store.copies.mark(writer.id, "kept");
    store.history.index(writer.id);
  };
  for (let start = 0; start < CHANGES; start += 1000) {
    store.state.quickTransaction(() => Array.from({ length: 1000 }, (_, i) => add(start + i + 1)));
  }
}

export async function pagesAtScale() {
  const settings = { limits: { query_seconds: 120, confirm_minutes: 60 }, undo: { max_bytes: 1e9 } };
  await using world = await World.create({ base: rowsSql(ROWS), settings });
  const agent = await world.grant(await world.spawn());
  const table = {};
  const measure = async (name, expected, load) => {
    const times = [];
    for (let turn = 0; turn < TURNS; turn++) {
      const [time, text] = await timed(load);
      if (!text.includes(expected)) throw new Error(`${name}: "${expected}" is not in ${text.slice(0, 2000)}`);
      times.push(time);
    }
    table[name] = { "first, ms": round(times[0]), "median, ms": round(median(times)) };
  };

  const args = { statements: [{ sql: "UPDATE t SET city = city || '!'" }], reason: "Measuring" };
  const asked = await toTheEnd(() => agent.call("apply_changes", args));
  const page = (path) => () => fetch(asked.link + path).then((response) => response.text());
  await measure("first page of a million rows", "1,000,000 rows updated", page(""));
  await measure("its last page", "name 1000000", page(`/rows/0?page=${ROWS / 50}`));
  await measure("search for a late key", "name 987654", page("/search?q=987654"));
  await measure("search for a common text", "Many rows hold", page("/search?q=city"));
  await measure("search that finds nothing", "No row holds", page("/search?q=nowhere"));
  await world.approve(asked);
  await toTheEnd(() => agent.call("apply_changes", { ...args, action_attestation_id: asked.attestation }));

  const key = 987654;
  const update = { table: "t", set: { city: "Oslo" }, where: `id = ${key}` };
  multiply(world, (await world.confirmed(agent, "update_rows", update)).undo_id, key);
  const { view } = await consoleOf(world);
  const changes = (query) => async () => (await view({ place: "changes", ...query })).copies;
  await measure("a row's history, in the console", "1,000,000 rows", changes({ table: "t", key: String(key) }));
  await measure(
    "a row's history, by list_changes",
    "1,000,000 rows",
    async () => (await agent.call("list_changes", { table: "t", key: { id: key } })).text,
  );
  await measure("first page of 100,000 changes", "Update 1 row", changes({}));
  await measure("a filter that matches none", "No change matches", changes({ table: "other", kind: "deleted" }));
  console.table(table);
}
