const NEWLINE = 10;
const decoder = new TextDecoder();
const encoder = new TextEncoder();

/** Splits a byte stream into lines. Of a line longer than `limit` only both ends are kept, marked as `cut`. */
export function lineSplitter(
  onLine: (line: string, cut: boolean) => void,
  limit: number = Infinity,
): (chunk: Uint8Array) => void {
  let line = "";
  let cut = false;
  const streaming = new TextDecoder();
  const add = (text: string): void => {
    line += text;
    if (line.length <= limit) return;
    line = line.slice(0, 256) + line.slice(-256);
    cut = true;
  };
  let partial = false;
  return (chunk) => {
    let start = 0;
    for (let end; (end = chunk.indexOf(NEWLINE, start)) !== -1; start = end + 1) {
      add((partial ? streaming : decoder).decode(chunk.subarray(start, end)));
      const whole = line, wasCut = cut;
      line = "";
      cut = partial = false;
      onLine(whole, wasCut);
    }
    if (start === chunk.length) return;
    add(streaming.decode(chunk.subarray(start), { stream: true }));
    partial = true;
  };
}

/** Resolves at the end of the stream. */
export async function readLines(
  stream: ReadableStream<Uint8Array>,
  onLine: (line: string) => void,
): Promise<void> {
  const push = lineSplitter(onLine);
  // One buffer, passed back and forth. Iterating the stream would allocate 64 kB for each message.
  const reader = stream.getReader({ mode: "byob" });
  for (let buffer = new ArrayBuffer(65536);;) {
    const { value, done } = await reader.read(new Uint8Array(buffer));
    if (done) return;
    push(value);
    buffer = value.buffer;
  }
}

/** Resolves at the end of the input. Plain reads take less time and memory than a stream over them. */
export async function readStdin(onLine: (line: string, cut: boolean) => void, limit?: number): Promise<void> {
  const push = lineSplitter(onLine, limit);
  const buffer = new Uint8Array(65536);
  for (let size; (size = await Deno.stdin.read(buffer)) !== null;) push(buffer.subarray(0, size));
}

export function writeStdout(text: string): void {
  const bytes = encoder.encode(text);
  for (let written = 0; written < bytes.length;) written += Deno.stdout.writeSync(bytes.subarray(written));
}
