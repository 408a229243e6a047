// Imports run one way, as docs/architecture.md says.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./support/process.ts";

const RULES = [
  [/^db\//, /^(auth|tools)\/|^config/],
  [/^db\/sqlite\//, /^db\/postgres\//],
  [/^db\/postgres\//, /^db\/sqlite\//],
  [/^auth\//, /^tools\/|^config|^db\/(?!database\.ts)/],
  [/^tools\/(schema\/)?\w+\.ts/, /^db\/(?!database\.ts)|^tools\/(cli|mcp)\//],
  [/^tools\//, /^db\/(sqlite|postgres|change)\//],
  [/^(?!tools\/mcp\/)/, /^@modelcontextprotocol/],
  [/^(?!db\/postgres\/)/, /^pg$/],
];

const imports = ["auth", "db", "tools"]
  .flatMap((folder) => readdirSync(ROOT + folder, { recursive: true }).map((name) => `${folder}/${name}`))
  .concat("main.ts", "config.ts").filter((file) => file.endsWith(".ts"))
  .flatMap((file) =>
    [...Deno.readTextFileSync(ROOT + file).matchAll(/(?:from |import\()"([^"]+)"/g)]
      .map(([, target]) => [file, target.startsWith(".") ? join(file, "..", target) : target])
  );

Deno.test("no file imports what its folder may not", () => {
  assert.ok(imports.length > 300);
  assert.deepEqual(
    imports.filter(([file, target]) => RULES.some(([from, to]) => from.test(file) && to.test(target))),
    [],
  );
});

Deno.test("imports form no circle, not even of types", () => {
  const [byFile, done] = [Map.groupBy(imports, ([file]) => file), new Set()];
  const visit = (file, path) => {
    assert.ok(!path.includes(file), [...path.slice(path.indexOf(file)), file].join(" -> "));
    if (done.has(file)) return;
    for (const [, target] of byFile.get(file) ?? []) visit(target, [...path, file]);
    done.add(file);
  };
  for (const file of byFile.keys()) visit(file, []);
});
