/** What the role that runs the set-up may do. On a hosted server it can create roles, and is no superuser. */
import type { Connection } from "./connection.ts";

/** From version 16 on, being able to create roles is not enough to grant one that somebody else made. */
const ROLES = `
  SELECT r.oid::int8, r.rolname AS name, quote_ident(r.rolname) AS sql, r.rolinherit AS inherits,
    r.oid = me.oid AS "isSelf", r.rolsuper OR r.rolcreaterole AS "isAdministrator",
    pg_has_role(r.oid, 'USAGE') AS "hasRights",
    me.rolsuper OR NOT r.rolsuper AND r.oid <> me.oid
      AND (me.rolcreaterole AND old OR pg_has_role(r.oid, 'MEMBER WITH ADMIN OPTION')) AS "mayGrant",
    pg_has_role(r.oid, me.oid, 'MEMBER') OR EXISTS (SELECT FROM pg_auth_members
      WHERE roleid = r.oid AND member = me.oid AND (old OR grantor = me.oid)) AS "isJoined"
  FROM pg_roles r, pg_roles me, LATERAL (SELECT current_setting('server_version_num')::int < 160000 AS old) AS version
  WHERE me.rolname = current_user`;

export interface Role {
  oid: number;
  name: string;
  /** Quoted. */
  sql: string;
  inherits: boolean;
  isSelf: boolean;
  isAdministrator: boolean;
  /** Whether the administrator has this role's rights, may make others its members, and is tied to it already. */
  hasRights: boolean;
  mayGrant: boolean;
  isJoined: boolean;
}

export class Administrator {
  readonly self: Role;
  readonly #borrowed = new Set<string>();

  private constructor(private readonly roles: Role[]) {
    this.self = roles.find(({ isSelf }) => isSelf)!;
  }

  static async load(connection: Connection): Promise<Administrator> {
    return new Administrator(await connection.records<Role>(ROLES));
  }

  find(key: number | string): Role | undefined {
    return this.roles.find(({ oid, name }) => oid === key || name === key);
  }

  /** A role that is no administrator only prints the SQL, for one who may do all of it. */
  mayGrant(role: Role): boolean {
    return role.mayGrant || !this.self.isAdministrator;
  }

  /** Whether it can act as this role. Where that takes a membership, `around` adds one. */
  actFor(oid: number): boolean {
    const role = this.find(oid)!;
    if (role.hasRights || !this.self.isAdministrator) return true;
    if (!role.mayGrant || role.isJoined) return false;
    this.borrow(role.sql);
    return true;
  }

  borrow(role: string): void {
    this.#borrowed.add(role);
  }

  /** The administrator ends with the memberships that it had. */
  around(statements: string[]): string[] {
    const roles = [...this.#borrowed].join(", ");
    return roles
      ? [`GRANT ${roles} TO CURRENT_USER;`, ...statements, `REVOKE ${roles} FROM CURRENT_USER;`]
      : statements;
  }
}
