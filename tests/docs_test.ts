// The manual keeps up with the program.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { REFUSAL_CODES } from "../auth/refusal.ts";
import { SECTIONS, SETTINGS } from "../config.ts";
import { COMMANDS, COMMON_FLAGS } from "../tools/cli/table.ts";
import { ROOT } from "./support/process.ts";
import { test } from "./support/world.ts";

const read = (path) => Deno.readTextFileSync(ROOT + path);

function assertNames(page, names) {
  const text = read(page);
  assert.deepEqual(names.filter((name) => !new RegExp(`\`${RegExp.escape(name)}[\`? ]`).test(text)), [], page);
}

test("every tool, argument and refusal code is documented", async (world) => {
  const { tools } = await (await world.connect()).client.listTools();
  assertNames("README.md", tools.map(({ name }) => name));
  assertNames(
    "docs/tools.md",
    tools.flatMap(({ name, inputSchema }) => [name, ...Object.keys(inputSchema.properties)]),
  );
  assertNames("docs/tools.md", [...REFUSAL_CODES]);
});

Deno.test("every command, task, flag and config key is documented", () => {
  const flags = [COMMON_FLAGS, ...Object.values(COMMANDS).map(({ flags = {} }) => flags)].flatMap(Object.keys);
  const keysOf = (key) => SECTIONS[key] ? Object.keys(SECTIONS[key].shape).map((inner) => `${key}.${inner}`) : key;
  assertNames("docs/configuration.md", [
    ...Object.keys({ ...COMMANDS, ...JSON.parse(read("deno.json")).tasks }),
    ...flags.map((flag) => `--${flag.split(" ")[0]}`),
    ...Object.keys(SETTINGS.shape).flatMap(keysOf),
  ]);
});

Deno.test("every test that the security page cites exists", () => {
  const cited = [...read("docs/security.md").matchAll(/`([\w/]+_test\.ts)`: ([^`|]+)/g)];
  assert.ok(cited.length > 10);
  for (const [, file, titles] of cited) {
    for (const [, title] of titles.matchAll(/"(.+?)"/g)) assert.ok(read(`tests/${file}`).includes(title), title);
  }
});

Deno.test("every link between pages leads somewhere", () => {
  const pages = [...Deno.readDirSync(`${ROOT}docs`)].map(({ name }) => `docs/${name}`).filter((name) =>
    name.endsWith(".md")
  );
  for (const page of ["README.md", "CONTRIBUTING.md", "SECURITY.md", ...pages]) {
    for (const [link, target, anchor] of read(page).matchAll(/\]\((?!http)([^)#]*)(?:#([^)]+))?\)/g)) {
      const path = target ? page.replace(/[^/]*$/, target) : page;
      assert.ok(existsSync(ROOT + path), `${page}: ${link}`);
      const anchors = [...read(path).matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
        heading.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-")
      );
      assert.ok(!anchor || anchors.includes(anchor), `${page}: ${link}`);
    }
  }
});
