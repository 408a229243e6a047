/** A copy of the state file, and the first start from one. */
import { DatabaseSync } from "node:sqlite";
import { utc } from "../text.ts";
import { writeNewFile } from "./new_file.ts";
import type { Store } from "./store.ts";

/** A source's SQLite file. */
export interface SourceFile {
  source: string;
  /** Its real path, which is what grants and copies call it. */
  database: string;
  /** Its path from the config's folder, which stays the same when the two are put somewhere else together. */
  relative: string;
}

/** Returns the number of the last audit record in the copy. */
export function backUp({ state }: Store, path: string, files: SourceFile[]): Promise<number> {
  return writeNewFile(path, async (draft) => {
    const note = JSON.stringify({ time: Date.now(), files });
    await state.copyTo(draft);
    using copy = new DatabaseSync(draft);
    // With no write-ahead log it is one file, and can be read where nothing can be written.
    copy.exec("PRAGMA journal_mode = DELETE");
    // By the time that it is needed, these may have been used, declined or taken back.
    copy.exec(`
      UPDATE confirmations SET status = 'withdrawn', preview = NULL, outcome = 'The server was started from a backup.'
        WHERE status IN ('waiting', 'approved');
      UPDATE enrolments SET expiresAt = 0;
      DELETE FROM oauth_secrets WHERE kind IN ('ticket', 'code')`);
    copy.prepare("INSERT OR REPLACE INTO settings VALUES ('backup', ?)").run(note);
    return copy.prepare("SELECT coalesce(max(seq), 0) AS seq FROM audit").get()!.seq as number;
  });
}

/**
 * Records the first start from a backup, and returns a sentence on it. A source's grants and copies follow its file to
 * the new folder when that source is first served, since a server on stdio has only one.
 */
export function recover({ state, audit }: Store, files: SourceFile[]): string | undefined {
  return state.transaction(() => {
    const note = state.note("backup");
    if (!note) return undefined;
    const backup: { time: number; files: SourceFile[]; started?: true } = JSON.parse(note);
    const moves = new Set<string>();
    for (const { source, database, relative } of files) {
      const old = backup.files.find((file) => file.source === source && file.relative === relative)?.database;
      if (!old || old === database) continue;
      for (const table of ["grants", "copies", "open_commits"]) {
        state.run(`UPDATE ${table} SET database = ? WHERE source = ? AND database = ?`, database, source, old);
      }
      moves.add(`, with ${database} in place of ${old}`);
    }
    const left = backup.files.filter((old) => !files.some(({ source }) => source === old.source));
    state.setNote("backup", left.length > 0 ? JSON.stringify({ ...backup, files: left, started: true }) : undefined);
    if (backup.started && moves.size === 0) return undefined;
    const summary = `Start from the backup of ${utc(backup.time)}${[...moves].join("")}`;
    audit.append({ event: "recovery", summary });
    return summary;
  });
}
