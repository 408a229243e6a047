/** PostgreSQL refuses some statements inside a transaction. A change that holds one runs in pieces, as psql would run it. */
import type { Statement } from "../../database.ts";
import { tokenize } from "../sql_text.ts";

const ALONE =
  /^(vacuum|(create( unique)?|drop) index concurrently|reindex (.* )?(concurrently|schema|database)|alter table .* detach partition .* concurrently) /s;
/** Such as a block that commits after each step of a backfill. */
const COMMITS = /^(do .*\bcommit\s*;|(reindex|alter table) .*concurrently )/is;
const SETTING = /^(set (?!constraints|transaction)|reset |select (pg_catalog \. )?set_config )/;
const NEW_LABEL = /^alter type .* add value (?:if not exists )?('.*?') /s;

/** The numbers are positions in the change. */
export interface Piece {
  indexes: number[];
  /** The earlier SET statements, which have to be repeated since no session is kept. */
  settings: number[];
  /** It is one statement, which runs outside a transaction. */
  isAlone: boolean;
  /** It commits as it goes, so a failure can leave some of its work. */
  commits?: boolean;
}

const textOf = (statement: Statement): string => statement.kind === "sql" ? statement.sql : "";

export function piecesOf(statements: Statement[]): Piece[] {
  const [pieces, settings] = [[] as Piece[], [] as number[]];
  let open: Piece | undefined;
  for (const [index, statement] of statements.entries()) {
    const words = tokenize(textOf(statement)).map(({ text, word }) => `${/^['"]/.test(text) ? text : word} `).join("");
    const [isAlone, label] = [
      ALONE.test(words) || (words.startsWith("do ") && COMMITS.test(words)),
      NEW_LABEL.exec(words)?.[1],
    ];
    if (SETTING.test(words)) {
      settings.push(index);
      open?.indexes.push(index);
      continue;
    }
    if (!open || isAlone) {
      pieces.push(open = { indexes: [], settings: [...settings], isAlone, commits: isAlone && COMMITS.test(words) });
    }
    open.indexes.push(index);
    // A value that is added to an enum cannot be used until it is committed.
    const isUsed = label && statements.slice(index + 1).some((later) => textOf(later).includes(label));
    if (isAlone || isUsed) open = undefined;
  }
  return pieces.length > 0 ? pieces : [{ indexes: [], settings, isAlone: false }];
}
