/** SQLite knows the cases of ASCII only, so a pattern spells out both cases of any other letter. */

/** For `lower(column) GLOB ?`, which then holds if the column is this text. */
export function exactly(text: string): string {
  return text.normalize().replace(/[A-Z*?[]|\P{ASCII}/gu, (character) => {
    if (/[A-Z]/.test(character)) return character.toLowerCase();
    const cases = [character, character.toLowerCase(), character.toUpperCase()];
    return `[${[...new Set(cases)].filter((form) => [...form].length === 1).join("")}]`;
  });
}

/** The same, if the text is anywhere in it. Null stands for no filter. */
export function anywhere(text: string | undefined): string | null {
  return text ? `*${exactly(text)}*` : null;
}

/** The same, for a column of JSON. */
export function inJson(text: string | undefined): string | null {
  return anywhere(text && JSON.stringify(text).slice(1, -1));
}
