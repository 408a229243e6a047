/** From an administrator's URL to a role that can do what the source offers, and no more. */
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Config, onlySource, type Source } from "../../config.ts";
import {
  hostOfUrl,
  isPostgresUrl,
  nameOfUrl,
  passwordOfUrl,
  planRole,
  readPasswordFile,
  type RolePlan,
} from "../../db/open.ts";
import { accessOf, openSource } from "../server/assemble.ts";
import { connectedConfig } from "../server/launch.ts";
import type { Invocation } from "./invocation.ts";
import { print, warn } from "./terminal.ts";

/** Where the role's password is, or is to be written. One that belongs to another role is never taken. */
function credentialsOf(config: Config, source: Source, plan: RolePlan): Pick<Source, "database" | "passwordFile"> {
  const { database, passwordFile } = source;
  if (plan.isConfigured && (passwordOfUrl(database) || passwordFile)) return { database, passwordFile };
  const isFree = passwordFile !== undefined && !existsSync(passwordFile);
  const beside = join(dirname(config.file), `${plan.name.replace(/[^\w-]/g, "_")}.password`);
  return { database: plan.url, passwordFile: isFree ? passwordFile : beside };
}

/** The file comes first, so that no role is left with a password that nobody has. */
function passwordFor({ database, passwordFile }: Pick<Source, "database" | "passwordFile">): string {
  const inline = passwordOfUrl(database);
  if (inline) return inline;
  if (!existsSync(passwordFile!)) {
    Deno.writeTextFileSync(passwordFile!, `${randomBytes(24).toString("base64url")}\n`, {
      createNew: true,
      mode: 0o600,
    });
  }
  const password = readPasswordFile(passwordFile!);
  if (password) return password;
  throw new Error(`${passwordFile} is empty. Put a password in it, or delete it to have one made.`);
}

export async function run(invocation: Invocation): Promise<void> {
  const { admin, apply } = invocation.flags;
  if (admin && !isPostgresUrl(admin)) throw new Error("--admin takes a postgres:// URL.");
  const config = await connectedConfig(invocation, admin ? [hostOfUrl(admin)] : []);
  const configured = onlySource(config);
  if (!isPostgresUrl(configured.database) && !(admin && configured.isDemo)) {
    throw new Error("A role is for PostgreSQL. Put its URL in `database`, or an administrator's in --admin.");
  }
  const source = configured.isDemo ? { ...configured, database: admin!, isDemo: false } : configured;
  const { password } = config;
  const passwordFile = !admin && source.passwordFile && existsSync(source.passwordFile)
    ? source.passwordFile
    : undefined;
  const plan = await planRole({
    administrator: { url: admin ?? source.database, password, passwordFile },
    url: source.database,
    source: source.name,
    access: accessOf(source),
  });
  print(...plan.sql.flatMap((statement) => statement.split("\n")));
  if (!apply) {
    const own = plan.isNew ? ` If you run it yourself, give ${plan.name} a password too.` : "";
    return warn("", `Nothing was changed. Add --apply to run this SQL.${own}`);
  }

  const credentials = credentialsOf(config, source, plan);
  await plan.apply(plan.isNew ? passwordFor(credentials) : undefined);
  warn("", `The role ${plan.name} is ${plan.isNew ? "made" : "up to date, and keeps its password"}.`);
  const hasFile = credentials.passwordFile !== undefined && existsSync(credentials.passwordFile);
  if (!plan.isConfigured || (hasFile && credentials.passwordFile !== source.passwordFile)) {
    const where = source.name ? `under sources.${source.name} in ${config.file}` : `in ${config.file}`;
    const lines = Object.entries({ database: plan.url, password_file: credentials.passwordFile });
    warn(`Put these lines ${where}:`, "", ...lines.map(([key, value]) => `${key}: ${JSON.stringify(value)}`), "");
  }
  // Unless --admin holds a password, PGPASSWORD is the administrator's.
  const hasVariable = plan.isConfigured && password && admin && passwordOfUrl(admin);
  if (!hasFile && !hasVariable && !passwordOfUrl(credentials.database)) {
    return warn("Its password is not known here. Put it in password_file or PGPASSWORD, then run `doctor`.");
  }
  const login = { ...source, ...credentials, passwordFile: hasFile ? credentials.passwordFile : undefined };
  await using opened = await openSource(config, login, { warn: () => {} });
  if (opened.outage) throw new Error(opened.outage);
  warn(`It logs in to ${nameOfUrl(plan.url)}, and passes the server's checks.`);
}
