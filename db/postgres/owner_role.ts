/**
 * How a migration gets to run as `owner_role`.
 *
 * The login role is not a member of that role. If it were, any function that an agent can call could SET ROLE. Instead a
 * procedure of the administrator's makes it a member inside one transaction, and takes that back before the commit. The
 * procedure obeys only a CALL that is the client's whole statement, which an agent's SQL never is.
 */
import { BEYOND_REACH, requireScope } from "../change/statements.ts";
import type { Access } from "../database.ts";
import { forbidden, unfit } from "../rejection.ts";
import type { Connection, Step } from "./connection.ts";
import { restricts } from "./hidden.ts";
import { listCauses, powersOf } from "./powers.ts";
import { hasOneReading, quoteBody, quoteName, quoteText, wordsOf } from "./sql_text.ts";
import type { VisibleSchema } from "./visible_schema.ts";

export const OWNER_SCHEMA = "demo_database_mcp_owner";

const procedureOf = (owner: string): string => `${OWNER_SCHEMA}.${quoteName(owner)}`;
const callOf = (owner: string): string => `CALL ${procedureOf(owner)}($1)`;
const bodyOf = (owner: string): string => `
BEGIN
  IF current_query() IS DISTINCT FROM ${quoteText(callOf(owner))} THEN RAISE insufficient_privilege; END IF;
  IF enter THEN GRANT ${quoteName(owner)} TO SESSION_USER; ELSE REVOKE ${quoteName(owner)} FROM SESSION_USER; END IF;
END `;

/** Whoever owns the procedure or its schema could put another in its place. */
const ARRANGEMENT = `
  SELECT quote_ident(session_user) AS login, pg_has_role(session_user, o.oid, 'MEMBER') OR current_user = o.rolname AS "isMember",
    EXISTS (SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
      WHERE nspname = '${OWNER_SCHEMA}' AND proname = o.rolname AND prokind = 'p' AND prosecdef AND prosrc = $2
        AND proconfig = '{"search_path=pg_catalog, pg_temp"}'
        AND has_schema_privilege(n.oid, 'USAGE') AND has_function_privilege(p.oid, 'EXECUTE')
        AND NOT EXISTS (SELECT FROM unnest(ARRAY[proowner, nspowner]) AS keeper
          WHERE pg_has_role(session_user, keeper, 'MEMBER') OR pg_has_role(o.oid, keeper, 'MEMBER'))) AS "isInstalled"
  FROM pg_roles o WHERE o.rolname = $1`;

const OWN_FUNCTIONS = `
  SELECT FROM pg_proc p JOIN pg_language l ON l.oid = prolang
  WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal') AND prorettype <> 'trigger'::regtype
    AND proname = ANY (ARRAY(SELECT json_array_elements_text($1))::name[])`;

/** What an administrator runs, once. `login` is quoted. */
export function ownerRoleSql(owner: string, login: string): string[] {
  const procedure = `PROCEDURE ${procedureOf(owner)}`;
  return [
    `CREATE SCHEMA IF NOT EXISTS ${OWNER_SCHEMA};`,
    `CREATE OR REPLACE ${procedure}(enter boolean) LANGUAGE plpgsql\n` +
    `SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS ${quoteBody(bodyOf(owner))};`,
    `REVOKE ALL ON ${procedure} FROM PUBLIC;`,
    `GRANT USAGE ON SCHEMA ${OWNER_SCHEMA} TO ${login};`,
    `GRANT EXECUTE ON ${procedure} TO ${login};`,
  ];
}

/** A migration is rehearsed before anyone has approved it, so its role must be no more powerful than the login role. */
export async function checkOwnersPowers(connection: Connection, owner: string): Promise<void> {
  const powers = await powersOf(connection, owner);
  if (powers.length === 0) return;
  const next = powers.every(({ revoke }) => revoke)
    ? `As an administrator, run:\n\n${powers.map(({ revoke }) => revoke).join("\n")}`
    : "Give owner_role a new name, such as app_owner, and run `role`. It makes that role and shares the tables with it.";
  throw unfit(`A migration would run as ${owner}, which may do too much: ${listCauses(powers)}. ${next}`);
}

export async function checkOwnerRole(connection: Connection, { ownerRole: owner, scopes }: Access): Promise<void> {
  if (owner === undefined) return;
  type Arrangement = { login: string; isMember: boolean; isInstalled: boolean };
  const [found] = await connection.records<Arrangement>(ARRANGEMENT, owner, bodyOf(owner));
  if (found?.isMember) {
    throw unfit(
      `The role ${found.login} can act as the owner_role ${owner} in every call, not only in a migration. ` +
        "Run `role` for a role that cannot. If it is a direct member, first run as an administrator:\n\n" +
        `REVOKE ${quoteName(owner)} FROM ${found.login};`,
    );
  }
  if (!scopes.includes("db:schema")) return;
  if (found) await checkOwnersPowers(connection, owner);
  if (found?.isInstalled) return;
  const cause = found ? "is not set up for this server's role" : "does not exist";
  throw unfit(`The owner_role ${owner} ${cause}. Run \`role\` with an administrator's URL in --admin.`);
}

/** The owner can read what is hidden, so privileges cannot stop its statement. One that could do so is refused. */
async function checkNames({ connection, catalog, hidden }: VisibleSchema, sql: string): Promise<void> {
  if (!hasOneReading(sql)) forbidden("While data is hidden, a migration cannot hold \\' or a name with a $ in it.");
  const words = wordsOf(sql);
  const isIndex = /^create (unique )?index$/.test(words.slice(0, words.indexOf("index") + 1).join(" "));
  for (const relation of catalog.relations) {
    const [isHidden, columns] = [hidden.hasTable(relation), hidden.columnsOf(relation)];
    if (!isHidden && columns.length === 0) continue;
    for (const [at, word] of words.entries()) {
      if (word !== relation.bareName) continue;
      // A table with a hidden column may be altered, indexed and referred to. Anywhere else its name can mean whole rows.
      const lead = words.slice(0, words[at - 1] === "." ? at - 2 : at).join(" ");
      const isSubject = /^alter table( if exists)?( only)?$| references$/.test(lead) ||
        (isIndex && / on( only)?$/.test(lead));
      const exposes = words.some((other) => columns.includes(other) || /^(rename|inherit|partition)$/.test(other));
      if (isHidden || !isSubject || exposes) forbidden(BEYOND_REACH);
    }
  }
  // The application's own functions would run with the owner's rights.
  if ((await connection.rows(OWN_FUNCTIONS, JSON.stringify(words))).length > 0) forbidden(BEYOND_REACH);
}

/**
 * The steps that run one statement of a migration as `owner_role`, or the statement alone if there is no such role.
 * They insert one row into pg_auth_members and delete it, and hold other migrations up until the transaction ends.
 */
export async function asOwner(visible: VisibleSchema, statement: Step): Promise<Step[]> {
  const { access, access: { ownerRole: owner } } = visible;
  if (owner === undefined) return [statement];
  requireScope(access, "db:schema");
  if (restricts(access)) await checkNames(visible, statement.sql);
  return ownerSteps(access, [statement]);
}

/** For the server's own statements, which need no check. `lasting` keeps the role past the COMMIT, until the reset. */
export function ownerSteps({ ownerRole: owner }: Access, steps: Step[], lasting: boolean = false): Step[] {
  if (owner === undefined) return steps;
  return [
    { sql: callOf(owner), values: ["true"] },
    { sql: `SET ${lasting ? "" : "LOCAL "}ROLE ${quoteName(owner)}` },
    ...steps,
    { sql: "SET LOCAL role TO DEFAULT" },
    { sql: callOf(owner), values: ["false"] },
  ];
}
