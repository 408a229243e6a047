/** Reads the config file, and names what is wrong with one that is not YAML. */
const MAX_FILE_BYTES = 1_000_000;

/** A line of the file, without whatever could be a key, a password or a webhook. */
export function withoutSecrets(line: string): string {
  return line.replace(/(aa_(test|live)_|:\/\/|api_key|password).*/, "$1…").replaceAll("\u00a0", "<no-break space>")
    .trim().slice(0, 120);
}

/** Returns undefined if there is no such file. */
export async function readYaml(file: string): Promise<object | undefined> {
  try {
    if (Deno.statSync(file).size > MAX_FILE_BYTES) throw new Error("it is over 1 MB, so it is not a config file");
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) return undefined;
    throw error;
  }
  const source = Deno.readTextFileSync(file);
  if (/[\0\uFFFD]/.test(source)) throw new Error("it is not UTF-8 text; save it as UTF-8");
  const { loadAll, YAMLException } = await import("js-yaml");
  let documents;
  try {
    documents = loadAll(source).filter((document) => document !== null);
  } catch (error) {
    // Its own message quotes the lines around the fault, where the API key may be.
    if (!(error instanceof YAMLException)) throw error;
    const lines = source.split(/\r?\n/);
    // The parser often gives up some lines after the real cause.
    const odd = lines.findIndex((line) => /^\s*```|^[^#]*\u00a0/.test(line));
    const at = odd === -1 ? error.mark?.line ?? 0 : odd;
    const cause = odd === -1
      ? error.reason
      : lines[odd]!.includes("```")
      ? "a code fence was pasted with it"
      : "it has a no-break space";
    throw new Error(`it is not valid YAML: ${cause}, on line ${at + 1}: ${withoutSecrets(lines[at] ?? "")}`);
  }
  const [settings = {}, another] = documents;
  if (typeof settings === "object" && !Array.isArray(settings) && !another) return settings!;
  const first = source.split(/\r?\n/).find((line) => /^\s*[^#\s]/.test(line)) ?? "";
  const cause = first.includes("\u00a0") ? ", and this one has a no-break space" : "";
  throw new Error(`it must be one set of \`key: value\` lines${cause}: ${withoutSecrets(first)}`);
}
