/** What the owner's commands do on the server: make the role, and say what keeps it from seeing what it should. */
import type { Access } from "../database.ts";
import { unfit } from "../rejection.ts";
import { Connection, type Step } from "./connection.ts";
import { explainToOwner } from "./errors.ts";
import { grantsOn } from "./grants.ts";
import { type Credentials, Login } from "./login.ts";
import { powersOf } from "./powers.ts";
import { grantNewColumns } from "./reach.ts";
import { DEFAULT_ROLE, roleSql } from "./role_sql.ts";
import { allRowsPolicy, currentRole, policiesOf } from "./row_security.ts";
import { settingsOf } from "./settings.ts";
import { quoteName } from "./sql_text.ts";
import { nameOfUrl, parseUrl, withoutPassword } from "./url.ts";
import { VisibleSchema } from "./visible_schema.ts";

const SECONDS = 120;

const STANDING = `
  SELECT (SELECT rolsuper OR rolcreaterole FROM pg_roles WHERE rolname = current_user) AS "mayApply",
    ARRAY(SELECT rolname FROM pg_roles WHERE rolname IN ($1, $2)) AS existing,
    EXISTS (SELECT FROM pg_roles r WHERE rolname = $1 AND (
      EXISTS (SELECT FROM pg_class WHERE relowner = r.oid) OR EXISTS (SELECT FROM pg_database WHERE datdba = r.oid))) AS owns`;
type Standing = { mayApply: boolean; existing: string[]; owns: boolean };

/** The password travels as a value. In the text of a statement it would be kept by pg_stat_statements. */
const SET_PASSWORD = [
  "SELECT set_config('demo_database_mcp.role', $1, true), set_config('demo_database_mcp.password', $2, true)",
  `DO $$ BEGIN EXECUTE format('ALTER ROLE %I PASSWORD %L',
    current_setting('demo_database_mcp.role'), current_setting('demo_database_mcp.password')); END $$`,
] as const;

const READS_ALL = "SELECT FROM pg_roles WHERE rolname = 'pg_read_all_data' AND pg_has_role(oid, 'MEMBER')";

export interface RoleRequest {
  administrator: Credentials;
  /** The source's URL, which may be the administrator's. */
  url: string;
  /** The source's name, if it has one. */
  source: string;
  access: Access;
}

export interface RolePlan {
  /** The role's own URL, without a password. */
  url: string;
  name: string;
  isNew: boolean;
  /** Whether the source's URL names this role already. */
  isConfigured: boolean;
  /** Each item is a statement or a comment. */
  sql: string[];
  /** Runs all of it or nothing. Only a new role is given the password. */
  apply(password: string | undefined): Promise<void>;
}

async function withConnection<T>(
  credentials: Credentials,
  failed: string,
  work: (connection: Connection) => Promise<T>,
): Promise<T> {
  const login = new Login(credentials);
  let connection: Connection | undefined;
  try {
    connection = await Connection.open(login, settingsOf(login.address, SECONDS));
    return await work(connection);
  } catch (error) {
    throw new Error(`${failed} ${nameOfUrl(credentials.url)}: ${explainToOwner(error)}`);
  } finally {
    await connection?.end();
  }
}

async function applyAll(connection: Connection, sql: string[], passwordSteps: Step[]): Promise<void> {
  const steps = sql.filter((line) => !line.startsWith("--")).map((sql): Step => ({
    sql,
    onError: ({ message }) => unfit(`${message}. Nothing was changed. The statement was:\n${sql}`),
  }));
  await connection.run([...connection.begin(""), ...steps, ...passwordSteps, { sql: "COMMIT" }]);
}

/** The role is the one in the source's URL, unless that one has other work: as an administrator, or as an owner. */
export function planRole({ administrator, url, source, access }: RoleRequest): Promise<RolePlan> {
  const { user, database, searchPath = ["public"] } = parseUrl(url);
  const admin = parseUrl(administrator.url);
  if (admin.database !== database) {
    throw new Error(
      `--admin leads to the database ${admin.database}, and the source to ${database}. Give the same one.`,
    );
  }
  return withConnection(administrator, "Cannot make the role through", async (connection) => {
    // Names are to mean what they will mean to the new role, whatever the administrator's own path is.
    const path = { sql: `SET LOCAL search_path = ${searchPath.map(quoteName)}` };
    await connection.run([...connection.begin("READ ONLY"), path]);
    // Supabase's pooler takes the project from the end of the user's name.
    const self = (await connection.rows("SELECT session_user"))[0]![0]!;
    const suffix = admin.user.startsWith(`${self}.`) ? admin.user.slice(self.length) : "";
    const configured = suffix && user.endsWith(suffix) ? user.slice(0, -suffix.length) : user;
    const fallback = [DEFAULT_ROLE, source.toLowerCase().replaceAll("-", "_")].filter(Boolean).join("_");
    const { mayApply, existing, owns } = (await connection.records<Standing>(STANDING, configured, fallback))[0]!;
    const powers = existing.includes(configured) ? await powersOf(connection, configured) : [];
    const isConfigured = !owns && configured !== access.ownerRole && powers.every(({ revoke }) => revoke);
    const name = isConfigured ? configured : fallback;
    const isNew = !existing.includes(name);
    const sql = await roleSql(connection, access, name);
    await connection.execute("ROLLBACK");
    const apply: RolePlan["apply"] = (password) =>
      withConnection(administrator, "Cannot make the role through", (connection) => {
        if (!mayApply) throw unfit(`${self} cannot create roles. Give an administrator's URL in --admin.`);
        const passwordSteps = [{ sql: SET_PASSWORD[0], values: [name, password!] }, { sql: SET_PASSWORD[1] }];
        return applyAll(connection, sql, isNew && password ? passwordSteps : []);
      });
    return { url: withoutPassword(url, isConfigured ? user : name + suffix), name, isNew, isConfigured, sql, apply };
  });
}

/** What is safe, but keeps rows or columns from agents with no word of why. Each warning ends with its SQL. */
export function findWarnings(credentials: Credentials, access: Access): Promise<string[]> {
  return withConnection(credentials, "Cannot read", async (connection) => {
    await connection.run(connection.begin("READ ONLY"));
    const { catalog, hidden, relations } = await VisibleSchema.load(connection, access);
    const role = await currentRole(connection);
    const policies = await policiesOf(connection, role);
    const bound = relations.filter(({ oid }) =>
      policies.has(oid) && !policies.get(oid)!.hasOwn && !policies.get(oid)!.showsAll
    );
    const listed = (access.only ?? []).map((name) => catalog.find(name)!).filter(({ usable }) => !usable);
    const grants = await grantNewColumns(connection, hidden, relations);
    for (const relation of listed) grants.push(...await grantsOn(catalog, hidden, access, relation, role));
    const readsAll = (await connection.rows(READS_ALL)).length > 0;
    await connection.execute("ROLLBACK");
    const warnings: [string, string[]][] = [
      [
        `No policy is made for ${role}, so row-level security may hide rows. To show agents all of them, run:`,
        bound.map((relation) => allRowsPolicy(relation, role)),
      ],
      ["The settings offer columns or tables that the role cannot read. To grant them, run:", grants],
      [
        "The role can read every schema, those made later too. To narrow that, run `role --apply` and:",
        readsAll ? [`REVOKE pg_read_all_data FROM ${role};`] : [],
      ],
    ];
    return warnings.filter(([, sql]) => sql.length > 0).map(([lead, sql]) => `${lead}\n\n${sql.join("\n")}\n`);
  });
}
