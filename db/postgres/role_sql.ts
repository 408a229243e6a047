/** The SQL for a role that can do what a source offers, and no more. It can be run again when the source changes. */
import type { Access } from "../database.ts";
import { unfit } from "../rejection.ts";
import { isStatistics } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import { grantsOn, privilegesOf, revokeDefaults } from "./grants.ts";
import { checkOwnersPowers, OWNER_SCHEMA, ownerRoleSql } from "./owner_role.ts";
import { type Facts, findFacts, type Owned, shownTables } from "./role_facts.ts";
import { allRowsPolicy, policiesOf } from "./row_security.ts";

export const DEFAULT_ROLE = "demo_database_mcp";

const list = (items: { sql: string }[]): string => items.map(({ sql }) => sql).join(", ");
/** A name can hold a line break, which would end the comment. */
const comment = (text: string): string => `-- ${text.replace(/[\r\n]/g, " ")}`;
const section = (title: string, lines: string[]): string[] => lines.length > 0 ? [comment(title), ...lines] : [];

function schemaGrants({ administrator, database, login, schemas, otherSchemas, catalog, access }: Facts): string[] {
  if (!database.isOpen) administrator.actFor(database.owner);
  // The owner of public is by default a role that stands for the owner of the database.
  for (const { owner } of schemas) {
    administrator.actFor(administrator.find(owner)!.name === "pg_database_owner" ? database.owner : owner);
  }
  const left = otherSchemas.filter(({ name }) =>
    catalog.relations.some((one) => one.schema === name && !isStatistics(one))
  );
  return [
    ...database.isOpen ? [] : [`GRANT CONNECT ON DATABASE ${database.sql} TO ${login};`],
    ...schemas.length > 0 ? [`GRANT USAGE ON SCHEMA ${list(schemas)} TO ${login};`] : [],
    ...left.length > 0 && !access.only
      ? [comment(`Schemas left out: ${list(left)}. To add one, name it in the URL, as in ?search_path=public,other`)]
      : [],
  ];
}

async function tableGrants(facts: Facts): Promise<string[]> {
  const { administrator, catalog, hidden, access, login, tables } = facts;
  const old = tables.filter(({ isGranted, owner }) => isGranted && administrator.actFor(owner));
  const lines = old.length > 0 ? [`REVOKE ALL ON ${list(old)} FROM ${login};`] : [];
  const sequences = new Set<string>();
  for (const table of shownTables(facts)) {
    if (!administrator.actFor(table.owner)) {
      lines.push(comment(`Left out: ${table.sql}, which only ${administrator.find(table.owner)!.sql} can grant.`));
      continue;
    }
    lines.push(...await grantsOn(catalog, hidden, access, table, login));
    if (privilegesOf(access).includes("INSERT")) table.sequences.forEach((name) => sequences.add(name));
  }
  return sequences.size > 0 ? [...lines, `GRANT USAGE ON SEQUENCE ${[...sequences].join(", ")} TO ${login};`] : lines;
}

/** A policy for everybody may be meant for agents too, so it is the owner who decides to go beyond one. */
async function policies(facts: Facts): Promise<string[]> {
  const { connection, administrator, login } = facts;
  const found = await policiesOf(connection, login);
  const closed = shownTables(facts).filter(({ oid, root, owner }) =>
    oid === root && found.has(oid) && !found.get(oid)!.hasOwn && !found.get(oid)!.showsAll &&
    administrator.actFor(owner)
  );
  const linesFor = (hasPublic: boolean): string[] =>
    closed.filter(({ oid }) => found.get(oid)!.hasPublic === hasPublic).map((table) => allRowsPolicy(table, login));
  return [
    ...section("Row-level security would hide every row of these tables. This shows all of them.", linesFor(false)),
    ...section("Here a policy for everybody decides. To show agents every row, run:", linesFor(true).map(comment)),
  ];
}

async function laterTables(facts: Facts): Promise<string[]> {
  const { connection, administrator, access, login, ownerRole, schemas } = facts;
  const old = await revokeDefaults(connection, login);
  if (access.only || schemas.length === 0) return section("Tables that are made later stay closed.", old);
  const privileges = privilegesOf(access);
  const grantsFor = (scope: string): string[] => [
    `ALTER DEFAULT PRIVILEGES FOR ROLE ${scope} GRANT ${privileges.join(", ")} ON TABLES TO ${login};`,
    ...privileges.includes("INSERT")
      ? [`ALTER DEFAULT PRIVILEGES FOR ROLE ${scope} GRANT USAGE ON SEQUENCES TO ${login};`]
      : [],
  ];
  const owners = [administrator.self.oid, ...shownTables(facts).map(({ owner }) => owner), facts.database.owner];
  const makers = [...new Set(owners)].filter((oid) => administrator.actFor(oid)).map((oid) => administrator.find(oid)!)
    .filter(({ sql }) => sql !== login && sql !== ownerRole);
  return section("Tables that are made later.", [
    ...old,
    ...makers.length > 0 ? grantsFor(`${list(makers)} IN SCHEMA ${list(schemas)}`) : [],
    ...ownerRole
      ? [...grantsFor(ownerRole), `ALTER DEFAULT PRIVILEGES FOR ROLE ${ownerRole} GRANT USAGE ON SCHEMAS TO ${login};`]
      : [],
  ]);
}

function statistics({ administrator, catalog, access, login, otherSchemas, earlier }: Facts): string[] {
  const ifAllowed = (sql: string): string =>
    administrator.mayGrant(administrator.find("pg_read_all_stats")!) ? sql : comment(`Only a superuser can: ${sql}`);
  if (!access.statistics) {
    return section(
      "No statistics.",
      earlier.readsStatistics ? [ifAllowed(`REVOKE pg_read_all_stats FROM ${login};`)] : [],
    );
  }
  const homes = otherSchemas.filter(({ name }) =>
    catalog.relations.some((one) => isStatistics(one) && one.schema === name)
  );
  return section("The statistics of every role's queries.", [
    ifAllowed(`GRANT pg_read_all_stats TO ${login};`),
    ...homes.map(({ sql, owner }) => {
      const usage = `GRANT USAGE ON SCHEMA ${sql} TO ${login};`;
      return administrator.actFor(owner) ? usage : comment(`Only its owner can: ${usage}`);
    }),
  ]);
}

/** The setting may be gone, or name another role now. */
function earlierOwnerRoles({ administrator, login, earlier: { lender } }: Facts): string[] {
  if (lender === null) return [];
  const lines = [`ALL ROUTINES IN SCHEMA ${OWNER_SCHEMA}`, `SCHEMA ${OWNER_SCHEMA}`].map((what) =>
    `REVOKE ALL ON ${what} FROM ${login};`
  );
  return section(
    "Takes back the way to an earlier owner_role.",
    administrator.actFor(lender) ? lines : lines.map((line) => comment(`Only its owner can: ${line}`)),
  );
}

/** A table's owner keeps all its rights by being a member of the role to which the table goes. */
async function migrations(facts: Facts): Promise<string[]> {
  const { connection, administrator, access, database, login, ownerRole, schemas, types } = facts;
  if (!ownerRole) {
    return access.scopes.includes("db:schema")
      ? [comment("Agents cannot change the schema until owner_role is set.")]
      : [];
  }
  const existing = administrator.find(access.ownerRole!);
  if (existing) {
    await checkOwnersPowers(connection, existing.name);
    if (!administrator.mayGrant(existing) || !administrator.actFor(existing.oid)) {
      const next = `Have GRANT ${ownerRole} TO ${administrator.self.sql} WITH ADMIN OPTION run by a role that may`;
      throw unfit(`${administrator.self.sql} may not grant the owner_role ${ownerRole}. ${next}.`);
    }
  }
  administrator.actFor(database.owner);
  const isHandedOver = ({ owner, isShared }: Owned): boolean =>
    owner !== existing?.oid && (existing ? isShared! : administrator.find(owner)!.inherits) &&
    administrator.find(owner)!.sql !== login && administrator.actFor(owner);
  const tables = shownTables(facts).filter((table) => table.kind === "table" && isHandedOver(table));
  const handed = [...tables, ...types.filter(isHandedOver)];
  const members = [...new Set(handed.map(({ owner }) => administrator.find(owner)!))];
  if (!existing && !members.includes(administrator.self)) administrator.borrow(ownerRole);
  return section(`Migrations run as ${ownerRole}. The role ${login} is its member only during one.`, [
    ...existing || members.length === 0 ? [] : [`GRANT ${ownerRole} TO ${list(members)};`],
    ...existing ? [] : [`GRANT CREATE ON DATABASE ${database.sql} TO ${ownerRole};`],
    ...(existing && handed.length === 0) || schemas.length === 0
      ? []
      : [`GRANT USAGE, CREATE ON SCHEMA ${list(schemas)} TO ${ownerRole};`],
    ...handed.map((one, i) => `ALTER ${i < tables.length ? "TABLE" : "TYPE"} ${one.sql} OWNER TO ${ownerRole};`),
    ...ownerRoleSql(access.ownerRole!, login),
  ]);
}

/** Each item is one statement or one comment. The SQL sets no password. */
export async function roleSql(connection: Connection, access: Access, role: string): Promise<string[]> {
  const facts = await findFacts(connection, access, role);
  const { administrator, login, ownerRole } = facts;
  const statements = [
    ...schemaGrants(facts),
    ...earlierOwnerRoles(facts),
    ...await migrations(facts),
    ...section("The tables as they are now.", await tableGrants(facts)),
    ...await policies(facts),
    ...await laterTables(facts),
    ...statistics(facts),
  ];
  return [
    ...administrator.find(role) ? [] : [`CREATE ROLE ${login} LOGIN;`],
    ...ownerRole && !administrator.find(access.ownerRole!) ? [`CREATE ROLE ${ownerRole} NOLOGIN;`] : [],
    ...administrator.around(statements),
  ];
}
