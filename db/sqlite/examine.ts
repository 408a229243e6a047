import { Connection } from "./connection.ts";
import { fileFaultOf, isBusy } from "./errors.ts";

/** Throws a message for the owner if the file is damaged or its disk has no room. It reads the whole file. */
export function examineFile(path: string): void {
  const connection = new Connection(path, 5000);
  try {
    const [verdict] = connection.first<[string]>("PRAGMA quick_check(1)")!;
    if (verdict !== "ok") throw new Error(`database disk image is malformed`, { cause: verdict });
  } catch (error) {
    // A module or collation of the owner's application, or its lock, keeps the check from running. That is no damage.
    const fault = isBusy(error) ? undefined : fileFaultOf(error);
    if (fault) throw new Error(`${path}: ${fault}. ${(error as Error).cause ?? ""}`.trim());
  } finally {
    connection.close();
  }
  const probe = `${path}-probe-${crypto.randomUUID()}`;
  try {
    using file = Deno.openSync(probe, { write: true, createNew: true });
    for (let written = 0; written < 262_144;) written += file.writeSync(new Uint8Array(65_536));
  } catch (error) {
    // A folder that takes no writes still serves reads.
    if (/no space|quota|too large/i.test((error as Error).message)) {
      throw new Error(`${path}: its disk is full. Free some space.`);
    }
  } finally {
    try {
      Deno.removeSync(probe);
    } catch { /* It was never made. */ }
  }
}
