/** A password in a file, which another program may replace at any time. */

export function readPasswordFile(path: string): string {
  try {
    return Deno.readTextFileSync(path).replace(/^\uFEFF|[\r\n]+$/g, "");
  } catch (error) {
    throw new Error(`Cannot read password_file: ${(error as Error).message}.`);
  }
}

/** Reads the file again for each connection. While it is being replaced, the last password stands. */
export function watchPassword(path: string): () => string {
  let last = readPasswordFile(path);
  return () => {
    try {
      return last = readPasswordFile(path) || last;
    } catch {
      return last;
    }
  };
}
