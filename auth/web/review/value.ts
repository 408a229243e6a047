/** One stored value, or its two sides with every edit marked. */
import { type Cell, plainText, showCell } from "../../../db/database.ts";
import { counted } from "../../text.ts";
import { type Content, html } from "../html.ts";
import { type Edit, findEdits } from "./edits.ts";
import { changedPaths, type PathChange } from "./json_paths.ts";
import { boundary, countCharacters, CUT, looksAlike, revealed, shortened, verbatim } from "./text.ts";

/** Among other rows, a longer value is cut to its edits. */
const INLINE_LENGTH = 400;
const [CONTEXT_LENGTH, EDIT_LENGTH] = [40, 200];
const [EDITS_INLINE, PATHS_IN_FULL] = [10, 1000];
const SIDES = ["before", "after"] as const;

type Sides = Record<keyof Edit, string>;

export interface Room {
  /** Opens the value in full. Without it, nothing is cut. */
  link?: string;
  /** Until when the page may spend time on finding edits, by `performance.now`. */
  deadline: number;
}

/** With the length of the whole value that `link` opens. */
type SizedRoom = Room & { size: number };

/** Of a text, without the quotation marks in which it is shown. */
function lengthOf(cell: Cell = "null"): number {
  return cell.startsWith('"') ? countCharacters(plainText(cell)) : showCell(cell).length;
}

function openInFull(link: string, length: number, more: Content = ""): Content {
  return html`<span class="more">${more} <a href="${link}">Open in full (${counted(length, "character")})</a></span>`;
}

export function showValue(cell: Cell, link: string | undefined, limit: number = INLINE_LENGTH / 2): Content {
  const text = showCell(cell);
  if (link === undefined || text.length <= 2 * limit) {
    return html`<code class="${cell === "null" && "null"}">${verbatim(text)}</code>`;
  }
  return [html`<code>${shortened(text, limit)}</code>`, openInFull(link, lengthOf(cell))];
}

/** With `isCut`, only the edits and what stands around them. */
function showEdits(texts: Sides, edits: Edit[], isCut: boolean): Content {
  const [before, after] = SIDES.map((side, i) => {
    const [text, other] = [texts[side], SIDES[1 - i]!];
    const from = isCut ? boundary(text, edits[0]![side][0] - CONTEXT_LENGTH, "before") : 0;
    const to = isCut ? boundary(text, edits.at(-1)![side][1] + CONTEXT_LENGTH, "after") : text.length;
    const marked = edits.map((edit, n) => {
      const [own, theirs] = [text.slice(...edit[side]), texts[other].slice(...edit[other])];
      const show = (part: string): Content => revealed(part, theirs.slice(0, INLINE_LENGTH));
      const mark = html`<mark>${shortened(own, isCut ? EDIT_LENGTH : Infinity, show)}</mark>`;
      return [verbatim(text.slice(edits[n - 1]?.[side][1] ?? from, edit[side][0])), mark];
    });
    return [from > 0 && CUT, marked, verbatim(text.slice(edits.at(-1)?.[side][1] ?? 0, to)), to < text.length && CUT];
  });
  return html`<span class="pair"><del>${before}</del><ins>${after}</ins></span>`;
}

/** Edits whose surroundings overlap are shown together. */
function groupsOf(edits: Edit[]): Edit[][] {
  const groups: Edit[][] = [];
  for (const [i, edit] of edits.entries()) {
    if (edit.before[0] - (edits[i - 1]?.before[1] ?? -Infinity) > 2 * CONTEXT_LENGTH) groups.push([]);
    groups.at(-1)!.push(edit);
  }
  return groups;
}

function showTexts(texts: Sides, { link, deadline, size }: SizedRoom): Content {
  const { before, after } = texts;
  const { edits, isRough } = findEdits(before, after, deadline);
  const length = Math.max(before.length, after.length);
  const rough = isRough && "The edits are too many to mark one by one.";
  if (link === undefined || length <= INLINE_LENGTH) {
    // To mark all that stands between the quotation marks would say nothing.
    const isAll = edits.length === 1 && edits[0]!.before[1] - edits[0]!.before[0] >= before.length - 2 &&
      length <= EDIT_LENGTH && !looksAlike(before, after) && /^[ -~]*$/.test(before + after);
    return [showEdits(texts, isAll ? [] : edits, false), rough && html`<span class="more">${rough}</span>`];
  }
  const left = edits.length - EDITS_INLINE;
  const count = left > 0 ? `And ${counted(left, "more edit")}.` : `${counted(edits.length, "edit")}.`;
  return [
    groupsOf(edits.slice(0, EDITS_INLINE)).map((group) => showEdits(texts, group, true)),
    openInFull(link, size, rough || count),
  ];
}

/** A key that is replaced by one that looks the same is found among `others`. */
function showPath({ path, before, after }: PathChange, others: PathChange[], room: SizedRoom): Content {
  const twin = others.find((other) => other.path !== path && looksAlike(other.path, path))?.path ?? "";
  const name = shortened(path, room.link ? EDIT_LENGTH : Infinity, (text) => revealed(text, twin));
  const side = (text: string): Content => shortened(text, room.link ? EDIT_LENGTH : Infinity);
  const change = before === undefined
    ? html`<span class="pair"><em>added</em><ins>${side(after!)}</ins></span>`
    : after === undefined
    ? html`<span class="pair"><del>${side(before)}</del><em>removed</em></span>`
    : before.startsWith('"') && after.startsWith('"')
    ? showTexts({ before, after }, room)
    : showEdits({ before, after }, [], false);
  return html`<span class="path"><code>${name}</code>${change}</span>`;
}

/** A side that is absent belongs to a column that is added or dropped. */
export function showChange(before: Cell | undefined, after: Cell | undefined, given: Room): Content {
  const room = { ...given, size: Math.max(lengthOf(before), lengthOf(after)) };
  const { link, size } = room;
  if (!before?.startsWith('"') || !after?.startsWith('"')) {
    const texts = [before, after].map((cell) => cell === undefined ? "" : showCell(cell));
    const length = Math.max(...texts.map(({ length }) => length));
    const isCut = link !== undefined && length > INLINE_LENGTH;
    // Part of a number means nothing by itself, and part of a long blob does.
    if (length > INLINE_LENGTH && before?.startsWith("{") && after?.startsWith("{")) {
      return showTexts({ before: texts[0]!, after: texts[1]! }, room);
    }
    const [old, now] = texts.map((text) => shortened(text, isCut ? EDIT_LENGTH : Infinity));
    const sides = [
      before === undefined ? html`<em>new column</em>` : html`<del>${old}</del>`,
      after === undefined ? html`<em>column dropped</em>` : html`<ins>${now}</ins>`,
    ];
    return [html`<span class="pair">${sides}</span>`, isCut && openInFull(link, size)];
  }
  const texts = { before: showCell(before), after: showCell(after) };
  const paths = performance.now() < room.deadline ? changedPaths(plainText(before), plainText(after)) : [];
  if (paths.length === 0) return showTexts(texts, room);
  const limit = link ? EDITS_INLINE : PATHS_IN_FULL;
  const more = paths.length > limit && `And ${counted(paths.length - limit, "more path")}.`;
  const listed = paths.slice(0, limit).map((path) => showPath(path, paths.slice(0, 2 * EDITS_INLINE), room));
  if (link) return [listed, openInFull(link, size, more)];
  return [listed, more && html`<span class="more">${more}</span>`, showTexts(texts, room)];
}
