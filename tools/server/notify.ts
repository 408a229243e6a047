/** Tells a team's chat about each request that is waiting. A slow or dead receiver delays nothing. */
import { brief } from "../../auth/text.ts";

const TIMEOUT_MS = 5000;
const MAX_IN_FLIGHT = 16;
const REMEMBERED_LINKS = 1000;

/** Slack reads `<…>` as a link or a mention, and formats whatever is not in a code span. */
function asText(text: string): string {
  const escaped = brief(text, 400).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  return `\`${escaped.replaceAll("`", "'")}\``;
}

export function notifier(
  url: string | undefined,
  warn: (message: string) => void,
): (summary: string, link: string) => void {
  const told = new Set<string>();
  let inFlight = 0;
  return (summary, link) => {
    if (!url || told.has(link) || inFlight === MAX_IN_FLIGHT) return;
    if (told.add(link).size > REMEMBERED_LINKS) told.delete(told.values().next().value!);
    inFlight++;
    fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ text: `${asText(summary)}\n${link}` }),
      redirect: "manual",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    }).then(async (response) => {
      await response.body?.cancel();
      if (!response.ok) warn(`notify.url answered ${response.status}.`);
      // The URL is a secret, and the error would quote it.
    }).catch(() => warn("notify.url did not answer.")).finally(() => inFlight--);
  };
}
