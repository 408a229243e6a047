/** From a source's settings to a `Database`. This is the one place that chooses an engine, and it loads only that one. */
import type { Access, Database, KeptCopy, Limits } from "./database.ts";
import type { RolePlan, RoleRequest } from "./postgres/setup.ts";
import { isPostgresUrl } from "./postgres/url.ts";
import { SqliteDatabase } from "./sqlite/database.ts";
import type { SupervisorClient } from "./sqlite/process/client.ts";
import type { Opening, Ready } from "./sqlite/process/protocol.ts";

export {
  filesOfUrl,
  hostOfUrl,
  isPostgresUrl,
  nameOfUrl,
  passwordOfUrl,
  socketOfUrl,
  withoutPassword,
} from "./postgres/url.ts";
export { readPasswordFile } from "./postgres/password_file.ts";
export type { RolePlan };
export { SupervisorClient } from "./sqlite/process/client.ts";

export interface Location {
  /** A path or a URL. */
  database: string;
  password?: string;
  /** It is read again for each new connection. */
  passwordFile?: string;
}

export interface OpenOptions extends Location {
  limits: Limits;
  access: Access;
  /** The URL that a PostgreSQL database had before it moved, by which grants and records go on knowing it. */
  sameAs?: string;
  /** A SQLite file with this `application_id` is never served. */
  forbiddenApplicationId: number;
  /** Needed for SQLite. */
  supervisor?: SupervisorClient;
  probes?: Opening["probes"];
}

export interface Opened extends AsyncDisposable {
  database: Database;
  held?: Ready["held"];
  /** Why a PostgreSQL server did not answer. Calls are refused until it does. */
  outage?: string;
}

/** `pg` looks for its defaults in the environment, which this process may not read. It is given all that it needs. */
function hideEnvironment(): void {
  process.env = {};
}

/** Rejects with a message for the owner. */
export async function openDatabase(options: OpenOptions): Promise<Opened> {
  const { database: path, limits, access, forbiddenApplicationId, supervisor, probes = {} } = options;
  if (isPostgresUrl(path)) {
    hideEnvironment();
    const database = await (await import("./postgres/database.ts")).openPostgres({ ...options, url: path });
    return { database, outage: database.outage, [Symbol.asyncDispose]: () => database[Symbol.asyncDispose]() };
  }
  const setup = { ...limits, path, forbiddenApplicationId };
  const { realPath, held, run } = await supervisor!.open({ setup, access, probes });
  return { database: new SqliteDatabase(realPath, run), held, [Symbol.asyncDispose]: () => Promise.resolve() };
}

/** Makes a small made-up shop. Returns false, having touched nothing, if there is something there already. */
export async function seedDatabase({ database, ...password }: Location): Promise<boolean> {
  if (!isPostgresUrl(database)) return (await import("./sqlite/seed.ts")).seed(database);
  hideEnvironment();
  return await (await import("./postgres/seed.ts")).seedPostgres({ url: database, ...password });
}

export async function exportSql(database: string, copy: KeptCopy): Promise<Iterable<string>> {
  const engine = isPostgresUrl(database) ? import("./postgres/undo/export.ts") : import("./sqlite/undo/export.ts");
  return (await engine).exportSql(copy);
}

/** Throws if a file has damage that no call has met yet. Returns warnings about what a role cannot see. */
export async function examine({ database, ...password }: Location, access: Access): Promise<string[]> {
  if (!isPostgresUrl(database)) {
    (await import("./sqlite/examine.ts")).examineFile(database);
    return [];
  }
  hideEnvironment();
  return await (await import("./postgres/setup.ts")).findWarnings({ url: database, ...password }, access);
}

/** Reads the database as its administrator, and changes nothing. */
export async function planRole(request: RoleRequest): Promise<RolePlan> {
  hideEnvironment();
  return await (await import("./postgres/setup.ts")).planRole(request);
}
