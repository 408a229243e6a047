/** Who changed one row, and what it was before. */
import { nameOf } from "../../../db/database.ts";
import { listChanges } from "../../store/change_list.ts";
import type { Copy } from "../../store/copies.ts";
import type { Key, Touch } from "../../store/row_history.ts";
import { counted } from "../../text.ts";
import { type Content, type Html, html } from "../html.ts";
import { instant } from "../layout.ts";
import { changePath, rowPath } from "../paths.ts";
import { Reviewed, type Table } from "../review/reviewed.ts";
import { isChanged, showField, shownColumns } from "../review/rows.ts";
import type { Web } from "../web.ts";
import { showAuthor, showState } from "./changes.ts";
import { aside, changeLink, listing, nothing, paged } from "./listing.ts";
import { addressOf, type Query } from "./query.ts";

const FIELDS_IN_A_ROW = 8;
/** How long the page may spend on finding the edits in long values. */
const EDITS_MS = 300;
const VERBS = { deleted: "Deleted. It was:", updated: "Updated:", inserted: "Inserted as:" };

/** What the text can mean, the most specific first: `a=x, b=1`, or `x, 1`, or one value that may hold a comma. */
function readingsOf(text: string): Key[] {
  const unquoted = (value: string): string =>
    /^'(.*)'$/s.exec(value.trim())?.[1]?.replaceAll("''", "'") ?? value.trim();
  const parts = text.match(/(?:'[^']*'|[^,])+/g) ?? [];
  const pairs = parts.map((part) => /^([^=']+)=(.*)$/s.exec(part));
  const named = pairs.every((pair) => pair !== null)
    ? [Object.fromEntries(pairs.map(([, column, value]) => [column!.trim(), unquoted(value!)]))]
    : [];
  return [...named, [unquoted(text)], parts.map(unquoted)];
}

function reviewedOf({ store, policyOf }: Web, copy: Copy): Reviewed {
  return new Reviewed(store.copies, copy, changePath(copy.id), policyOf?.(copy.source, copy.database)?.hide);
}

const hasHiddenKey = ({ key, columns }: Table): boolean => key.some((i) => columns[i]!.hidden);

function showTouch(web: Web, { copy, row: cells, ...position }: Touch, deadline: number): Content {
  const [reviewed, row] = [reviewedOf(web, copy), { ...cells, ...position }];
  const table = reviewed.manifest.tables[row.at]!;
  const all = shownColumns(table);
  const shown = all.filter((i) => row.kind !== "updated" || isChanged(table, row, i)).slice(0, FIELDS_IN_A_ROW);
  const fields = shown.map((i) => [
    html`<dt>${nameOf(table.columns[i]!)}</dt>`,
    html`<dd>${showField(reviewed, row, i, { link: rowPath(reviewed.path, row, i), deadline })}</dd>`,
  ]);
  const rest = all.length - shown.length;
  const whole = html`<a href="${rowPath(reviewed.path, row)}">The whole row, with ${counted(rest, "more column")}</a>`;
  return [
    html`<strong class="${row.kind}">${VERBS[position.kind]}</strong><dl>${fields}</dl>`,
    aside(rest > 0 && whole),
    aside(html`In ${changeLink(copy.id, copy.summary)}`),
  ];
}

/** Helps whoever has typed a key that cannot be one of this table's. */
function keyHint(web: Web, table: string, maySee: (copy: Copy) => boolean): Content {
  const copy = web.store.copies.kept(listChanges(web.store.state, { table }, 0, 1)[0]?.id ?? "");
  const layout = copy && maySee(copy) &&
    reviewedOf(web, copy).tables.find(([, own]) => nameOf(own).toLowerCase() === table.toLowerCase())?.[1];
  if (!layout) return undefined;
  if (hasHiddenKey(layout)) return html`Its key is kept back by the setting <code>hide</code>.`;
  return html`Its key is <code>${layout.key.map((i) => nameOf(layout.columns[i]!)).join(", ")}</code>.`;
}

function showLimits(table: string, person: string | undefined): Html {
  const lasting = addressOf({ place: "changes", table, kind: "lasting" });
  return html`
    <p class="quiet footnote">
      This covers the changes made through this server whose rows are still kept${person &&
        `, in the sources for which ${person} may approve`}. It knows nothing of what other programs have written,
      or of <a href="${lasting}">changes with no copy</a>.
    </p>
  `;
}

/** `person` is absent for the owner, who may see the rows of every source. */
export async function showHistory(web: Web, query: Query, person: string | undefined): Promise<Content> {
  const { store, policyOf } = web;
  const table = query.table.replace(/^public\./i, "");
  if (!table) return nothing("Name the table too.");
  const maySee = ({ id, source, database }: Copy): boolean => {
    const policy = policyOf?.(source, database) ?? store.confirmations.byCopy(id)?.plan;
    return person === undefined || (policy?.approvers?.includes(person) ?? true);
  };
  const keys = readingsOf(query.key);
  const { items, links } = await paged(query, "copies", (...range) => store.history.of(table, keys, maySee, ...range));
  const deadline = performance.now() + EDITS_MS;
  const rows = items.map((touch) => ({
    when: instant(touch.copy.createdAt),
    what: showTouch(web, touch, deadline),
    who: showAuthor(store, touch.copy),
    result: showState(store, touch.copy),
  }));
  const none = (): Html =>
    nothing(html`No kept change touched this row of <code>${table}</code>.`, keyHint(web, table, maySee));
  const columns = { when: "Time", what: "What happened to the row", who: "By", result: "State" };
  return [rows.length > 0 ? listing("History of the row", columns, rows) : none(), links, showLimits(table, person)];
}
