// The audit format as an outsider reads it: written from docs/audit.md, and sharing no code with the program.
import { hash } from "node:crypto";
import { DatabaseSync } from "node:sqlite";
import { task } from "./process.ts";

function H(value) {
  const sorted = (_key, item) =>
    item?.constructor === Object ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => a < b ? -1 : 1)) : item;
  return hash("sha256", JSON.stringify(value, sorted));
}

/** The record with each field that has a salt erased. */
export function erased({ salts = {}, ...record }) {
  for (const [field, salt] of Object.entries(salts)) {
    record.erased = { ...record.erased, [field]: H([salt, record[field] ?? null]) };
    delete record[field];
  }
  return record;
}

function hashOf({ hash: _, ...record }) {
  return H(record.v < 3 ? record : erased(record));
}

/** What a forger does after an edit. */
export function rechain(records) {
  let prev = "0".repeat(64);
  return records.map((record, i) => {
    const linked = { ...record, seq: i + 1, prev };
    return { ...linked, hash: prev = hashOf(linked) };
  });
}

export const linesOf = (records) => records.map((record) => JSON.stringify(record) + "\n").join("");
export const recordsOf = (text) => text.split("\n").filter(Boolean).map((line) => JSON.parse(line));
export const stateOf = (world) => new DatabaseSync(`${world.stateDir}/state.db`, { timeout: 5000 });

export function verify(world, text, ...flags) {
  Deno.writeTextFileSync(`${world.folder}/export.jsonl`, text);
  return task(["audit", "verify", "export.jsonl", ...flags], { cwd: world.folder });
}
