import { seed } from "../../db/sqlite/seed.ts";
import type { Invocation } from "./invocation.ts";
import { print } from "./terminal.ts";

export async function run({ config }: Invocation): Promise<void> {
  const { database } = await config();
  print(
    seed(database)
      ? `Made ${database}, with a few customers and orders.`
      : `${database} exists and was left as it is. To seed it anew, delete it first.`,
  );
}
