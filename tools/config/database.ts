/** Tells the path of a SQLite file from what only looks like one. No message repeats the text, which may hold a password. */

const URL_FORM = "Give a postgres:// URL";
const VARIABLE = /\$\{\{?\s*[A-Za-z_][\w.]*(:?-[^}]*)?\s*\}|^\$[A-Z_][A-Z\d_]*\b|^%\w+%|^env\(/;

/** Why this is no path, if it is not. A URL that can be served is none either. */
export function whyNoPath(text: string): string | undefined {
  const scheme = /^(?:jdbc:)?([a-z][a-z\d+.-]+):(?=\/\/)|^(file|sqlite3?|jdbc|postgres(?:ql)?):/i.exec(text);
  if (scheme) {
    const name = scheme[1] ?? scheme[2]!;
    const next = /^(file|sqlite)/i.test(name) ? ". Give the file's path alone" : "";
    return `must be a SQLite path or a postgres:// URL, and starts with "${name}:"${next}`;
  }
  if (text.includes("://")) return "has other text before its URL. Give the URL alone, with no command, name or quotes";
  if (/(^|[\s;])(host|server|dbname|password|pwd)\s*=/i.test(text)) return `is a list of keywords. ${URL_FORM}`;
  if (/^[^/\\:]{2,}:.*@/.test(text)) return `looks like a URL with no scheme. ${URL_FORM}`;
  return findVariable(text);
}

/** In a URL, a password may hold anything, so there only a whole part is taken for a variable. */
export function findVariable(text: string): string | undefined {
  const parts = text.includes("://") ? text.match(/(?<=[:/@=])\$\{[A-Z_][A-Z\d_]*\}(?=[:/@?&]|$)/g) ?? [] : [text];
  const found = parts.map((part) => VARIABLE.exec(part)).find(Boolean);
  if (!found) return undefined;
  const name = /[A-Za-z_][\w.]*/.exec(found.input.slice(found.index).replace(/^env\(/, ""))?.[0] ?? "";
  return `names the variable ${name}, and variables are not expanded here. ` +
    "Write its value, or pass that in DEMO_DB_PATH. A password can go in password_file or PGPASSWORD";
}

/** For an error that may repeat what was typed. */
export function withoutPasswords(text: string): string {
  return text.replace(/(?<!\bhttps?)(:\/\/[^:@\s/]*):[^\n]*@/g, "$1@").replace(/(:\/[^:@\s/]+):\S*@/g, "$1@")
    .replace(/\b(password|pwd)=[^&\s"']+/gi, "$1=…");
}
