import { applyChanges } from "../apply_changes.ts";
import { deleteRows } from "../delete_rows.ts";
import { describeTable } from "../describe_table.ts";
import { dropTable } from "../drop_table.ts";
import { insertRow } from "../insert_row.ts";
import { insertRows } from "../insert_rows.ts";
import { listChanges } from "../list_changes.ts";
import { listTables } from "../list_tables.ts";
import { runQuery } from "../run_query.ts";
import type { Tool } from "../tool.ts";
import { undo } from "../undo.ts";
import { updateRows } from "../update_rows.ts";

/** Every tool, in the order that clients list them. */
export const TOOLS: Tool[] = [
  ...[listTables, describeTable, runQuery, insertRow, updateRows, deleteRows, dropTable],
  ...[insertRows, applyChanges, listChanges, undo],
];
