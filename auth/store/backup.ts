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
    copy.prepare("INSERT OR REPLACE INTO settings VALUES ('backup', ?)").run(note);
    return copy.prepare("SELECT coalesce(max(seq), 0) AS seq FROM audit").get()!.seq as number;
  });
}

/**
 * If the state file is a backup that nothing has started from, records that, and returns a sentence on it. A source's
 * grants and copies follow its file to the new folder.
 */
export function recover({ state, audit }: Store, files: SourceFile[]): string | undefined {
  if (!state.note("backup")) return undefined;
  return state.transaction(() => {
    const note = state.note("backup");
    if (!note) return undefined;
    const backup: { time: number; files: SourceFile[] } = JSON.parse(note);
    let summary = `Start from the backup of ${utc(backup.time)}`;
    for (const { source, database, relative } of files) {
      const old = backup.files.find((file) => file.source === source && file.relative === relative)?.database;
      if (!old || old === database) continue;
      for (const table of ["grants", "copies"]) {
        state.run(`UPDATE ${table} SET database = ? WHERE source = ? AND database = ?`, database, source, old);
      }
      summary += `, with ${database} in place of ${old}`;
    }
    state.setNote("backup", undefined);
    audit.append({ event: "recovery", summary });
    return summary;
  });
}
