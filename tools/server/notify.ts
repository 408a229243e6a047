/** Tells a team's chat about each request that is waiting. A slow or dead receiver delays nothing. */
import { setTimeout as sleep } from "node:timers/promises";
import { WINDOW_MS } from "../../auth/scopes.ts";
import { brief } from "../../auth/text.ts";
import { KeyedMutex } from "../../auth/gate/keyed_mutex.ts";

const TIMEOUT_MS = 5000;
const MAX_IN_FLIGHT = 16;
const MAX_WAITING = 1000;
const REMEMBERED_LINKS = 1000;
const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 60_000;

/** Slack reads `<…>` as a link or a mention, and formats whatever is not in a code span. */
function asText(text: string): string {
  const escaped = brief(text, 400).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  return `\`${escaped.replaceAll("`", "'")}\``;
}

/** Resolves to nothing if there is no answer. The URL is a secret, and an error would quote it. */
async function post(url: string, text: string): Promise<Response | undefined> {
  try {
    const response = await fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ text }),
      redirect: "manual",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    await response.body?.cancel();
    return response;
  } catch {
    return undefined;
  }
}

/** `Retry-After` is a number of seconds, or a date. */
function askedDelay(response: Response | undefined): number {
  const given = response?.headers.get("retry-after") ?? "";
  return (/^\d+$/.test(given) ? Number(given) * 1000 : Date.parse(given) - Date.now()) || 0;
}

export function notifier(
  url: string | undefined,
  warn: (message: string) => void,
): (summary: string, link: string) => void {
  const told = new Set<string>();
  const turns = new KeyedMutex(MAX_IN_FLIGHT);
  let waiting = 0;

  async function deliver(url: string, text: string): Promise<void> {
    const deadline = Date.now() + WINDOW_MS;
    for (let backoff = FIRST_RETRY_MS;; backoff = Math.min(2 * backoff, MAX_RETRY_MS)) {
      const response = await turns.take("", WINDOW_MS, () => post(url, text));
      if (response?.ok) return;
      const what = response ? `notify.url answered ${response.status}` : "notify.url did not answer";
      // Notices that failed together must not all come back together.
      const delay = Math.max(backoff, askedDelay(response)) + Math.random() * backoff / 2;
      const mayPass = !response || [408, 429].includes(response.status) || response.status >= 500;
      if (!mayPass || Date.now() + delay > deadline) return warn(`${what}. The notice is dropped.`);
      warn(`${what}. The notice is sent again in ${Math.round(delay / 1000)} s.`);
      await sleep(delay, undefined, { ref: false });
    }
  }

  return (summary, link) => {
    if (!url || told.has(link)) return;
    if (waiting === MAX_WAITING) return warn(`${MAX_WAITING} notices wait for notify.url. This one is dropped.`);
    if (told.add(link).size > REMEMBERED_LINKS) told.delete(told.values().next().value!);
    waiting++;
    deliver(url, `${asText(summary)}\n${link}`).finally(() => waiting--);
  };
}
