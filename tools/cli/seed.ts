import { onlySource } from "../../config.ts";
import { isPostgresUrl, nameOfUrl, seedDatabase } from "../../db/open.ts";
import { locationOf } from "../server/assemble.ts";
import type { Invocation } from "./invocation.ts";
import { connectedConfig } from "../server/launch.ts";
import { print } from "./terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
  const config = await connectedConfig(invocation);
  const source = onlySource(config);
  const name = isPostgresUrl(source.database) ? nameOfUrl(source.database) : source.database;
  print(
    await seedDatabase(locationOf(config, source))
      ? `Made ${name}, with a few customers and orders.`
      : `${name} exists and was left as it is. To seed it anew, delete it or its tables first.`,
  );
}
