/** Output for the owner. Names come from agents and databases, so nothing here can move the cursor or start a line. */
import { printable } from "../../auth/text.ts";
import { writeStdout } from "../../db/runtime/lines.ts";

export function print(...lines: string[]): void {
  writeStdout(lines.map((line) => printable(line) + "\n").join(""));
}

export function warn(...lines: string[]): void {
  for (const line of lines) console.error("%s", printable(line));
}

export function printTable(rows: string[][]): void {
  const shown = rows.map((cells) => cells.map(printable));
  const widths = shown[0]!.map((_, i) => shown.reduce((widest, cells) => Math.max(widest, cells[i]!.length), 0));
  for (const cells of shown) print(cells.map((cell, i) => cell.padEnd(widths[i]!)).join("  ").trimEnd());
}

/** For data that is already safe and may be long. */
export function printStream(lines: Iterable<string>): void {
  let pending = "";
  for (const line of lines) {
    if ((pending += line + "\n").length < 65_536) continue;
    writeStdout(pending);
    pending = "";
  }
  writeStdout(pending);
}
