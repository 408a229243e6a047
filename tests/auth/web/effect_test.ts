// What the review puts first, and how it shows each kind of difference. In real Chromium, on both engines.
import assert from "node:assert/strict";
import { inBatches, series } from "../../support/batches.ts";
import { browserTest } from "../../support/browser.ts";
import { batch } from "../../support/changes.ts";
import { Sqlite } from "../../support/engines.ts";
import { Postgres } from "../../support/postgres.ts";

const range = (length, make) => Array.from({ length }, (_, i) => make(i + 1));
const TERMS = range(60, (i) => `Clause ${i} applies to each order placed in the shop.`).join(" ");
const SETTINGS = { name: "Ada", theme: "dark", tags: range(80, (i) => `tag ${i}`), account: { role: "viewer" } };
const DEACTIVATE = "UPDATE products SET active = NULL WHERE id = new.id";

const baseOf = (engine) => `
  CREATE TABLE products(id integer PRIMARY KEY, name text, price integer, active integer);
  INSERT INTO products ${series("i, 'Product ' || i, 100 + i, 1", 305)};
  ${
  engine === Sqlite
    ? `CREATE TRIGGER dear AFTER UPDATE OF price ON products WHEN new.price > 400 BEGIN ${DEACTIVATE}; END;`
    : `CREATE FUNCTION dear() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN ${DEACTIVATE}; RETURN NULL; END';
       CREATE TRIGGER dear AFTER UPDATE OF price ON products FOR EACH ROW WHEN (new.price > 400) EXECUTE FUNCTION dear();`
}
  CREATE TABLE pages(slug text PRIMARY KEY, body text, settings ${engine === Sqlite ? "text" : "jsonb"});
  INSERT INTO pages VALUES ('terms', '${TERMS}', '${
  JSON.stringify(SETTINGS)
}'), ('a', 'New York', NULL), ('b', 'café', NULL),
    ('c', '', '{"role": 1}');
  CREATE TABLE suppliers(id integer PRIMARY KEY, name text, fax text);
  INSERT INTO suppliers ${series("i, 'Supplier ' || i, CASE WHEN i <= 12 THEN '555-01' || i END", 30)};
  CREATE TABLE wide(id integer PRIMARY KEY, ${range(45, (i) => `field_${i} text DEFAULT 'value ${i}'`)});
  INSERT INTO wide(id) VALUES (7001), (7002);
  CREATE TABLE people(id integer PRIMARY KEY, email text, plan text);
  INSERT INTO people ${series("i, 'person' || i || '@x.test', 'free'", 5000)};`;

for (const engine of [Sqlite, Postgres]) {
  const options = { engine, base: baseOf(engine), skip: engine.skip };
  browserTest(`${engine.engine}: the review`, options, async (world, human, _, { step }) => {
    const { page } = human;
    const agent = await human.grant(await world.connect({ name: "shop-assistant" }));
    const review = async (name, args, tool = "apply_changes") => {
      const asked = await agent.ask(tool, args);
      await page.goto(asked.link);
      await human.fits(name);
      return asked;
    };
    const texts = (selector) => page.locator(selector).allTextContents();

    await step("5 deletes and a trigger's 10 rows are not buried under 300 prices", async () => {
      await review(
        "buried",
        batch("UPDATE products SET price = price + 10 WHERE id <= 300", "DELETE FROM products WHERE id > 300"),
      );
      assert.match(
        await page.innerText("#overview"),
        /^What is lost\s+Deletes 5 rows from products.*A trigger empties products.active in 10 rows.*price 300 rows\s+active 10 rows/s,
      );
      assert.match(await page.innerText("#rows"), /5 rows deleted.*Product 305.*300 rows updated.*Product 291.*NULL/s);
      const tops = await page.locator("h1, #overview, #sql, #rows, #foot")
        .evaluateAll((all) => all.map((part) => part.getBoundingClientRect().top));
      assert.deepEqual(tops, tops.toSorted((a, b) => a - b));
      await human.follow("10 rows");
      assert.deepEqual(await texts("td.key"), range(10, (i) => String(290 + i)));
    });

    await step("each edit of a long text is marked, JSON goes by path, and a value is named by its key", async () => {
      const body = TERMS.replace("2 applies", "2 never applies").replace("30 applies to each", "30 applies to no")
        .replace(/shop\.$/, "store.");
      const settings = JSON.stringify({ ...SETTINGS, theme: "light", account: { role: "admin" } });
      await review("edits", batch(["UPDATE pages SET body = ?, settings = ? WHERE slug = 'terms'", body, settings]));
      const marks = async (within) => (await texts(`${within} ins mark`)).map((text) => text.trim());
      assert.deepEqual(await marks("[data-label=body]"), ["never", "no", "store"]);
      const [role, theme] = (await texts(".path")).sort();
      assert.deepEqual([role, theme], ['$.account.role"viewer""admin"', '$.theme"dark""light"']);
      await human.follow("Open in full", page.locator("[data-label=body]"));
      await human.fits("value");
      assert.equal(await page.innerText("h1"), "pages.body of slug 'terms'");
      assert.deepEqual([await marks(""), await page.textContent("ins")], [["never", "no", "store"], `'${body}'`]);
    });

    await step("an item put into a JSON array is one path, and hides no other", async () => {
      const tags = ["first", ...SETTINGS.tags.filter((tag) => tag !== "tag 40")].with(60, { a: 1 });
      const settings = JSON.stringify({ ...SETTINGS, tags, account: { role: "admin" } });
      await review("array", batch(["UPDATE pages SET settings = ? WHERE slug = 'terms'", settings]));
      assert.deepEqual((await texts(".path")).sort(), [
        '$.account.role"viewer""admin"',
        '$.tags[0]added"first"',
        '$.tags[39]"tag 40"removed',
        '$.tags[60]"tag 61"{"a": 1}',
      ]);
    });

    await step("a no-break space and a decomposed accent are named", async () => {
      const set = (slug, body) => ["UPDATE pages SET body = ? WHERE slug = ?", body, slug];
      await review("alike", batch(set("a", "New\u00a0York"), set("b", "cafe\u0301")));
      assert.deepEqual(await texts("#rows ins"), ["'NewU+00A0York'", "'cafeU+0301'"]);
      await review("alike-key", batch(["UPDATE pages SET settings = ? WHERE slug = 'c'", '{"r\u043ele": 1}']));
      assert.deepEqual(await texts(".path > code"), ["$.r\u043eU+043Ele", "$.role"]);
    });

    await step("a dropped column leads, with the values that are lost, also in what is signed", async () => {
      const { summary } = await review("column", batch("ALTER TABLE suppliers DROP COLUMN fax"));
      assert.match(summary, /^Drops fax; 12 values are lost/);
      assert.match(await page.innerText("#overview"), /^What is lost\s+Drops fax from suppliers; 12 values are lost/);
      await human.follow("12 values are lost");
      assert.equal((await texts("del")).length, 12);
    });

    await step("six changed columns of 46 are read beside the key, and the SQL has its SET", async () => {
      const set = Object.fromEntries([3, 11, 19, 27, 35, 44].map((i) => [`field_${i}`, `new ${i}`]));
      set.field_19 = TERMS.slice(0, 300);
      await review("wide", { table: "wide", set, where: "id > ?", params: [7000] }, "update_rows");
      for (const width of [375, 1280]) {
        await page.setViewportSize({ width, height: 700 });
        const boxes = await page.locator("tbody tr").first().locator(".key, ins")
          .evaluateAll((all) => all.map((element) => element.getBoundingClientRect().toJSON()));
        assert.equal(boxes.filter(({ left, right }) => left > 0 && right < width).length, 7);
        assert.ok(boxes.at(-1).bottom - boxes[0].top < 700);
      }
      assert.match(
        await page.innerText("#sql"),
        /UPDATE wide SET field_\d+ = 'new.*WHERE id > \?\s+Parameter 1\s+7000/s,
      );
      assert.doesNotMatch(await page.innerText("main"), /not shown/);
      await human.follow("Open this updated row");
      await human.fits("row");
      assert.equal((await texts("dt")).length, 46);
    });

    await step("one row among thousands is found by its key or a value, and a search is text", async () => {
      await review(
        "batches",
        inBatches(
          "UPDATE people SET plan = CASE id WHEN 4321 THEN 'vip' ELSE 'basic' END, " +
            "email = CASE id WHEN 3210 THEN NULL ELSE email END",
          1000,
        ),
      );
      assert.match(
        await page.innerText("#overview"),
        /not atomic.*Empties people.email in 1 row.*email 1 row\s+plan 5,000 rows/s,
      );
      assert.ok((await texts("td.key")).includes("3210"));
      const search = async (text) => {
        await page.getByRole("searchbox").fill(text);
        await Promise.all([page.waitForEvent("load"), human.press("Search")]);
        return await texts("td.key");
      };
      assert.deepEqual(await search("VIP"), ["4321"]);
      assert.deepEqual(await search("PERSON4999@"), ["4999"]);
      assert.equal((await search("42"))[0], "42");
      await human.fits("search");
      assert.deepEqual(await search('<img src=x onerror=alert(1)>"[\\'), []);
      assert.equal(await page.innerText("h1"), 'No row holds <img src=x onerror=alert(1)>"[\\');
    });
  });
}
