/** The settings that every transaction starts with. Behind a pooler, the next one may run in another session. */
import { quoteName, quoteText } from "./sql_text.ts";
import type { Address } from "./url.ts";

/** The statements that make them. The server's own come last, so that a URL cannot undo them. */
export function settingsOf({ settings, searchPath }: Address, seconds: number): string[] {
  const milliseconds = Math.ceil(seconds * 1000);
  const own = {
    statement_timeout: milliseconds,
    lock_timeout: Math.ceil(Math.min(2000, milliseconds / 2)),
    // The server ends a transaction whose client has stalled, and stops a query whose client has hung up.
    idle_in_transaction_session_timeout: milliseconds + 10_000,
    client_connection_check_interval: 100,
    // Values travel as text. These make that text exact, and make the server read SQL as sql_text.ts does.
    client_encoding: "UTF8",
    DateStyle: "ISO",
    IntervalStyle: "postgres",
    extra_float_digits: 1,
    bytea_output: "hex",
    standard_conforming_strings: "on",
    client_min_messages: "error",
    // Compiling a query cannot be interrupted.
    jit: "off",
  };
  // The transaction has begun by now. A URL may make it read-only, and may not change its mode in any other way.
  const isMode = (name: string): boolean => /^(default_)?transaction_(read_only|isolation|deferrable)$/.test(name);
  const isReadOnly = [...settings].some(([name, value]) =>
    isMode(name) && name.endsWith("read_only") && /^(on|t|y|1)/i.test(value)
  );
  const all = [
    ...[...settings].filter(([name]) => !isMode(name)),
    ...Object.entries({ ...own, ...isReadOnly && { transaction_read_only: "on" } }),
  ];
  return [
    ...all.map(([name, value]) => `SET LOCAL ${quoteName(name)} = ${quoteText(String(value))}`),
    ...searchPath ? [`SET LOCAL search_path = ${searchPath.map(quoteName)}`] : [],
  ];
}
