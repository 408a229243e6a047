/** The login role is the boundary: whatever it may do, an agent's SQL may do. So it must not be able to do too much. */
import type { Access } from "../database.ts";
import { unfit } from "../rejection.ts";
import type { Connection, Step } from "./connection.ts";
import { checkOwnerRole } from "./owner_role.ts";
import { fitnessStep, listCauses, powersOf } from "./powers.ts";
import { DEFAULT_ROLE, roleSql } from "./role_sql.ts";

const OLDEST_VERSION = 15;

/** The steps that start a read, and stop it unless the server and the role are as safe as they were at the start. */
export function beginRead(connection: Connection, { ownerRole }: Access): Step[] {
  const refusal = (): Error => unfit("The role or the server's settings changed during the check. Try again.");
  return [...connection.begin("READ ONLY"), fitnessStep(ownerRole, refusal)];
}

/** Throws, with the SQL for a right role, if the server or the role cannot be served. */
export async function checkRole(connection: Connection, access: Access): Promise<void> {
  const [version, counts, setting, user] = (await connection.rows(
    `SELECT current_setting('server_version_num')::int / 10000, current_setting('track_counts'),
      current_setting('session_replication_role'), session_user`,
  ))[0]!;
  if (Number(version) < OLDEST_VERSION) {
    throw unfit(`It is PostgreSQL ${version}; ${OLDEST_VERSION} or newer is needed.`);
  }
  if (counts !== "on") throw unfit("track_counts is off, so the effect of a change cannot be found. Turn it on.");
  if (setting === "replica") {
    throw unfit("session_replication_role is replica, which turns off foreign keys. Reset it.");
  }
  const powers = await powersOf(connection, user!);
  if (powers.length === 0) return await checkOwnerRole(connection, access);
  const lead = `An agent's SQL would run as the role ${user}, which may do too much: ${listCauses(powers)}.`;
  if (powers.every(({ revoke }) => revoke)) {
    throw unfit(`${lead} As an administrator, run:\n\n${powers.map(({ revoke }) => revoke).join("\n")}`);
  }
  const sql = await roleSql(connection, access, DEFAULT_ROLE);
  throw unfit(`${lead} \`role --apply\` makes a role for this server alone, like this:\n\n${sql.join("\n")}`);
}
