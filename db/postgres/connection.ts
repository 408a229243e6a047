/**
 * One connection. Statements go by the extended protocol, which refuses a text that holds several. A pooler may change
 * the session behind it whenever no transaction is open, so all work is done between `begin` and `RESET`.
 */
import pg from "pg";
import { Rejection } from "../rejection.ts";
import type { Login } from "./login.ts";

/** The driver holds a whole row in memory before handing it over. */
const MAX_ROW_BYTES = 64_000_000;
const POOLER_FAULT = "08P01";

/** A value in PostgreSQL's text form, which nothing on the way parses or rounds. */
export type Text = string | null;
export type Field = { name: string; dataTypeID: number };

export interface Step {
  sql: string;
  values?: Text[];
  /** The server checks it, and does not run it. It has to be sent alone. */
  isOnlyParsed?: boolean;
  onFields?(fields: Field[]): void;
  /** Throwing closes the connection, which is the only way to stop rows that are on their way. */
  onRow?(row: Text[], fields: Field[]): void;
  /** Takes the number of rows that the statement wrote. */
  onDone?(count: number): void;
  /** Says what the server's error in this step stands for. */
  onError?(error: ServerError): Error;
}

/** The server could not be reached, or stopped answering. */
export class Disconnected extends Error {
  constructor(override readonly cause: Error & { code?: string }) {
    super(cause.message || cause.code);
  }

  /** Whether waiting may help. It does not for a wrong password, database name or certificate. */
  get isOutage(): boolean {
    const { code, message } = this.cause;
    if (code === undefined) return /timeout|terminated|disconnected/.test(message);
    // PgBouncer gives one code for every fault.
    if (code === POOLER_FAULT) return !/authenticat|password|no such|not allowed|unsupported|ssl/i.test(message);
    return /^(E(?!RR_|ACCES|PROTO)[A-Z_]+|(08|53|57P)\w+)$/.test(code);
  }
}

export const ServerError = pg.DatabaseError;
export type ServerError = pg.DatabaseError;

function endsSession(error: Error): boolean {
  if (!(error instanceof ServerError)) return true;
  // The server uses the pooler's code too, for a wrong number of values. Only the server names its source file.
  return error.code === POOLER_FAULT ? !error.file : /^(57P|25P03|25P04|08)/.test(error.code ?? "");
}

/** Settings, advisory locks and whatever else outlives a transaction. */
export const DISCARD: Step = { sql: "DISCARD ALL" };
export const RESET: Step[] = [{ sql: "ROLLBACK" }, DISCARD];

export class Connection {
  /** Why it can no longer be used. */
  #closed?: unknown;
  readonly #waiting = new Set<(error: unknown) => void>();
  #rowBytes = 0;
  /** True once it has been reset, until the next statement. */
  isClean = true;
  roundTrips = 0;

  private constructor(private readonly client: pg.Client, readonly settings: Step[]) {
    client.on("error", (error) => this.close(new Disconnected(error)));
  }

  /** `settings` are the statements with which each transaction starts. */
  static async open(login: Login, settings: string[], signal?: AbortSignal): Promise<Connection> {
    const client = await login.connect(signal).catch((error) => {
      throw signal?.aborted ? signal.reason : new Disconnected(error);
    });
    const connection = new Connection(client, settings.map((sql) => ({ sql })));
    connection.client.connection.stream.on("data", ({ length }: Uint8Array) => {
      if ((connection.#rowBytes += length) <= MAX_ROW_BYTES) return;
      const next = "Read it in pieces with substr(); only the owner can change such a row.";
      connection.close(new Rejection("sql_error", `One row exceeds the memory limit of 64 MB. ${next}`));
    });
    return connection;
  }

  get isOpen(): boolean {
    return this.#closed === undefined;
  }

  /** Sends all the steps at once. After an error the server skips the rest. */
  run(steps: Step[]): Promise<void> {
    // A pooler takes the session back when the transaction ends, so a reset that is sent later would miss it.
    if (/^(COMMIT|ROLLBACK)$/.test(steps.at(-1)?.sql ?? "")) steps = [...steps, DISCARD];
    return this.#exchange(steps, [steps]);
  }

  /** For steps that leave the transaction. The reset is sent with them, and runs even after an error. */
  async runAndReset(steps: Step[]): Promise<void> {
    const [work, reset] = [this.#exchange(steps, [steps, RESET]), this.#exchange(RESET, [])];
    await Promise.allSettled([work, reset]);
    await work;
  }

  /** Sends `flights`, and takes the answers to `steps`. */
  #exchange(steps: Step[], flights: Step[][]): Promise<void> {
    if (!this.isOpen) return Promise.reject(this.#closed);
    this.isClean = false;
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    let at = 0, fields: Field[] = [];
    const deliver = (work: (step: Step) => void): void => {
      try {
        if (this.isOpen) work(steps[at]!);
      } catch (error) {
        this.close(error);
      }
    };
    this.#waiting.add(reject);
    const exchange = {
      submit: (wire: pg.Connection): void => send(wire, flights),
      handleRowDescription: (message: { fields: Field[] }): void =>
        deliver((step) => void (fields = message.fields, step.onFields?.(fields))),
      handleDataRow: (message: { fields: Text[] }): void => {
        this.#rowBytes = 0;
        deliver((step) => step.onRow?.(message.fields, fields));
      },
      handleCommandComplete: ({ text }: { text: string }): void => {
        deliver((step) => step.onDone?.(Number(text.split(" ").at(-1))));
        at++;
      },
      handleEmptyQuery: (): void => void at++,
      handleError: (error: Error): void => {
        if (endsSession(error)) this.close(new Disconnected(error));
        else reject(steps[at]?.onError?.(error as ServerError) ?? error);
      },
      handleReadyForQuery: (): void => {
        this.#rowBytes = 0;
        this.roundTrips++;
        this.isClean = steps.at(-1) === DISCARD;
        resolve();
      },
    };
    this.client.query(exchange);
    return promise.finally(() => this.#waiting.delete(reject));
  }

  /** The steps that start a transaction. They take no snapshot, so a lock or another's snapshot can still follow. */
  begin(mode: string): Step[] {
    return [{ sql: `BEGIN ${mode}` }, ...this.settings];
  }

  execute(...statements: string[]): Promise<void> {
    return this.run(statements.map((sql) => ({ sql })));
  }

  async rows(sql: string, ...values: Text[]): Promise<Text[][]> {
    const rows: Text[][] = [];
    await this.run([{ sql, values, onRow: (row) => void rows.push(row) }]);
    return rows;
  }

  /** For the catalogs, whose values JSON can carry. */
  async records<T>(sql: string, ...values: Text[]): Promise<T[]> {
    return (await this.rows(`SELECT to_json(r) FROM (${sql}) AS r`, ...values)).map(([json]) => JSON.parse(json!));
  }

  /** Hangs up, at which the server stops the query and rolls back. Whoever waits for an answer gets `reason`. */
  close(reason: unknown = new Disconnected(new Error("The connection was closed"))): void {
    if (!this.isOpen) return;
    this.#closed = reason;
    for (const fail of this.#waiting) fail(reason);
    this.client.connection.stream.destroy();
  }

  /** Says goodbye first, which keeps a complaint out of the server's log. */
  async end(): Promise<void> {
    if (!this.isOpen) return;
    const timer = setTimeout(() => this.close(), 1000);
    await this.client.end();
    clearTimeout(timer);
    this.close();
  }
}

function send(wire: pg.Connection, flights: Step[][]): void {
  wire.stream.cork();
  for (const steps of flights) {
    for (const { sql, values = [], onRow, isOnlyParsed } of steps) {
      wire.parse({ name: "", text: sql, types: [] }, true);
      if (isOnlyParsed) continue;
      wire.bind({ values }, true);
      if (onRow) wire.describe({ type: "P" }, true);
      wire.execute({}, true);
    }
    wire.sync();
  }
  wire.stream.uncork();
}
