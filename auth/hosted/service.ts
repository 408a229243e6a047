/** HTTP to the AgentAdmit service. Nothing here throws: whatever goes wrong is a reply that is not `ok`. */
import { setTimeout as sleep } from "node:timers/promises";

const TIMEOUT_MS = 5000;
/** An MCP client may give up after 60 s, and a destructive call verifies twice. */
const MAX_RETRY_WAIT_MS = 10_000;

export interface Account {
  appId: string;
  apiKey: string;
  apiUrl: string;
  verifyUrl?: string;
  maxRetries: number;
}

export type Reply =
  | { ok: true; body: unknown }
  | { ok: false; reason: string; status?: number; code?: string; retryAfter?: string | null };

/** The service's error code, if it looks like one. Its prose is never passed on, to an agent or a terminal. */
export function codeOf(error: unknown): string | undefined {
  return typeof error === "string" && /^[a-z][a-z_]{0,63}$/.test(error) ? error : undefined;
}

export class Service {
  constructor(private readonly account: Account) {}

  /** A path under this app, such as `scopes`. */
  postToApp(path: string, body: object): Promise<Reply> {
    return this.post(`apps/${encodeURIComponent(this.account.appId)}/${path}`, body);
  }

  post(path: string, body: object): Promise<Reply> {
    return this.#send(this.#url(path), body, true);
  }

  checkConsent(user: string): Promise<Reply> {
    return this.post("consent/check", { app_user_id: user, caller_class: "external_agent" });
  }

  /** The one request that goes without the API key. It is never repeated: the token works once. */
  exchange(body: object): Promise<Reply> {
    return this.#send(this.#url("exchange"), body, false);
  }

  /** Repeated after a 429 only. Any other failure may have spent a confirmation. */
  async verify(body: object, signal: AbortSignal): Promise<Reply> {
    for (let retries = 0, waited = 0;; retries++) {
      const reply = await this.#send(this.account.verifyUrl ?? this.#url("verify"), body, true, signal);
      if (reply.ok || reply.status !== 429 || retries === this.account.maxRetries) return reply;
      const seconds = /^\d+(\.\d+)?$/.test(reply.retryAfter ?? "") ? Number(reply.retryAfter) : 2 ** retries;
      const wait = seconds * 1000 + Math.random() * 250;
      if ((waited += wait) > MAX_RETRY_WAIT_MS) return reply;
      if (!await sleep(wait, true, { signal }).catch(() => false)) return reply;
    }
  }

  #url(path: string): string {
    return `${this.account.apiUrl.replace(/\/+$/, "")}/api/v1/${path}`;
  }

  async #send(url: string, body: object, withKey: boolean, signal?: AbortSignal): Promise<Reply> {
    const stop = new AbortController();
    const timer = setTimeout(() => stop.abort(), TIMEOUT_MS);
    try {
      const response = await fetch(url, {
        method: "POST",
        headers: {
          "content-type": "application/json",
          ...withKey && { authorization: `Bearer ${this.account.apiKey}` },
        },
        body: JSON.stringify(body),
        // A redirect would carry the key and the token to a host that nobody configured.
        redirect: "manual",
        signal: signal ? AbortSignal.any([signal, stop.signal]) : stop.signal,
      });
      const parsed = await response.json().catch(() => undefined);
      if (response.ok) return { ok: true, body: parsed };
      const { status, headers } = response;
      const hint = status === 401 && withKey ? "; the owner should check api_key" : "";
      const code = codeOf(parsed?.error);
      const reason = `AgentAdmit answered ${[status, code].join(" ").trim()}${hint}`;
      return { ok: false, reason, status, code, retryAfter: headers.get("retry-after") };
    } catch {
      const late = stop.signal.aborted;
      return { ok: false, reason: late ? "AgentAdmit did not answer in time" : "AgentAdmit cannot be reached" };
    } finally {
      clearTimeout(timer);
    }
  }
}
