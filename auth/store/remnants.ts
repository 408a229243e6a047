/**
 * `secure_delete` clears what SQLite deletes, but not what it moves: when it rearranges a page, old copies of rows can
 * stay in the page's unused middle. VACUUM would drop them, but needs every permission and locks the whole file. So this
 * looks for them in the file's bytes, and has SQLite write over them.
 */
import { Buffer } from "node:buffer";
import { openSync, readSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Matcher } from "./matcher.ts";
import type { State } from "./state.ts";

/** These are from https://sqlite.org/fileformat.html. */
const [TABLE_LEAF, HEADER_BYTES, OVERFLOW_MARGIN] = [13, 8, 35];
/** A longer value can take this many more bytes to state its length. */
const LENGTH_BYTES = 3;
/** Old cell pointers lie there too, and no four of their bytes in a row look like this. */
const TEXT = /[ -\xff]{4}/;
const PAGES_AT_ONCE = 100;
const ROUNDS = 5;

interface Remnant {
  page: number;
  /** A row of that page, and how many bytes it can gain without spilling onto another. */
  rowid: number;
  room: number;
  isWanted: boolean;
}

function readVarint(bytes: Buffer, at: number): [value: number, next: number] {
  for (let value = 0;; at++) {
    value = value * 128 + (bytes[at]! & 127);
    if (!(bytes[at]! & 128)) return [value, at + 1];
  }
}

/** Each round picks another row of a page, in case the last one's padding went elsewhere. */
function* remnantsIn(file: number, size: number, matches: Matcher, round: number): Generator<Remnant> {
  const [bytes, zeros] = [Buffer.alloc(size), Buffer.alloc(size)];
  // The first page holds the schema.
  for (let page = 2; readSync(file, bytes, 0, size, (page - 1) * size) === size; page++) {
    const cells = bytes[0] === TABLE_LEAF ? bytes.readUInt16BE(3) : 0;
    const gap = bytes.subarray(HEADER_BYTES + 2 * cells, cells && bytes.readUInt16BE(5));
    if (gap.equals(zeros.subarray(0, gap.length)) || !TEXT.test(gap.toString("latin1"))) continue;
    const [length, next] = readVarint(bytes, bytes.readUInt16BE(HEADER_BYTES + 2 * (round % cells)));
    const room = length < size - OVERFLOW_MARGIN ? size - OVERFLOW_MARGIN - length : size;
    yield { page, rowid: readVarint(bytes, next)[0], room, isWanted: matches(gap.toString()) };
  }
}

/** A row grows until its page is full, and shrinks again in the same transaction, which leaves zeros. */
async function overwrite(state: State, remnants: Remnant[]): Promise<void> {
  const byPage = new Map(remnants.map((remnant) => [remnant.page, remnant]));
  const pages = state.all<{ page: number; unused: number; name: string; text: string }>(
    `SELECT pageno AS page, unused, dbstat.name, (
       SELECT name FROM pragma_table_info(dbstat.name) WHERE type = 'TEXT' AND "notnull" AND NOT pk ORDER BY cid DESC
     ) AS text FROM dbstat WHERE pageno IN (SELECT value FROM json_each(?)) AND text NOTNULL`,
    JSON.stringify([...byPage.keys()]),
  );
  for (; pages.length > 0; await sleep(5)) {
    state.quickTransaction(() => {
      for (const { page, unused, name, text } of pages.splice(0, PAGES_AT_ONCE)) {
        const { rowid, room } = byPage.get(page)!;
        const padding = Math.max(0, Math.min(unused, room) - LENGTH_BYTES);
        const shortened = `CAST(substr(CAST(${text} AS BLOB), 1, octet_length(${text}) - ?) AS TEXT)`;
        state.run(`UPDATE ${name} SET ${text} = ${text} || ? WHERE rowid = ?`, " ".repeat(padding), rowid);
        state.run(`UPDATE ${name} SET ${text} = ${shortened} WHERE rowid = ?`, BigInt(padding), rowid);
      }
    });
  }
}

/** Returns false if an old copy of the text may be left, as when a long read by another process keeps old pages. */
export async function wipeRemnants(state: State, matches: Matcher): Promise<boolean> {
  const { path, size } = state.get<{ path: string; size: number }>(
    "SELECT file AS path, page_size AS size FROM pragma_database_list, pragma_page_size WHERE name = 'main'",
  )!;
  // It is never closed: closing any descriptor of the file drops the locks that SQLite holds in this process.
  const file = openSync(path, "r");
  for (let round = 0; round < ROUNDS && state.scrub(); round++) {
    // At first all go, since a remnant can hold a part of the text that is too short to match.
    const remnants = [...remnantsIn(file, size, matches, round).filter(({ isWanted }) => isWanted || round === 0)];
    if (remnants.length === 0) return true;
    await overwrite(state, remnants);
  }
  return false;
}
