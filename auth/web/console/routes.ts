/** The owner's console. Its link is traded, once, for a session that only one browser tab holds. */
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { type Finding, verifyChain } from "../../audit/verify.ts";
import { randomId, sha256 } from "../../digest.ts";
import type { Store } from "../../store/store.ts";
import { page } from "../layout.ts";
import { asset, Problem, type Routes } from "../site.ts";
import script from "../assets/console.js" with { type: "text" };
import { SHELL, showOverview, showTimeline } from "./view.ts";

const CHECK_EVERY_MS = 10_000;
const request = z.object({ id: z.string().catch(""), search: z.string().trim().catch("") }).catch({
  id: "",
  search: "",
});

/** Each returns a sentence on what it did, or throws the reason. */
export interface Controls {
  revoke(grant: string): Promise<string>;
  restore(copy: string): string;
}

/** Lets other requests in while a long chain is checked. */
async function* politely(lines: Iterable<string>): AsyncGenerator<string> {
  let count = 0;
  for (const line of lines) {
    if (++count % 2000 === 0) await sleep(0);
    yield line;
  }
}

export class OwnerConsole {
  readonly path = `/console/${randomId("")}`;
  #session?: string;
  #check?: { finding: Promise<Finding>; staleAt: number };
  #finding?: Finding;

  constructor(private readonly store: Store, private readonly controls: Controls) {}

  get routes(): Routes {
    const control = (act: (id: string) => string | Promise<string>): Routes[string] =>
      this.#inSession(async ({ body }) => {
        try {
          return asset("plain", await act(request.parse(body).id));
        } catch (error) {
          throw new Problem(409, (error as Error).message);
        }
      });
    return {
      "GET /console.js": () => asset("javascript", script),
      "GET /console/:id": () => page("Console", SHELL, "console"),
      "POST /console/:id/open": ({ id }) => {
        if (this.#session || sha256(`/console/${id}`) !== sha256(this.path)) throw this.#closed();
        return asset("plain", this.#session = randomId(""));
      },
      "POST /console/:id/view": this.#inSession(async ({ body }) =>
        Response.json({
          overview: showOverview(this.store, await this.#chain()).markup,
          timeline: showTimeline(this.store, request.parse(body).search).markup,
        })
      ),
      "POST /console/:id/revoke": control((id) => this.controls.revoke(id)),
      "POST /console/:id/restore": control((id) => this.controls.restore(id)),
    };
  }

  #closed(): Problem {
    return new Problem(403, "This link is unknown or was already used. Run `console` for a new one.");
  }

  #inSession(handler: Routes[string]): Routes[string] {
    return (visit) => {
      const presented = sha256(visit.headers.get("authorization") ?? "");
      if (!this.#session || presented !== sha256(`Bearer ${this.#session}`)) throw this.#closed();
      return handler(visit);
    };
  }

  /** The latest finding. A long chain is checked in the background, for at most a tenth of the time. */
  async #chain(): Promise<Finding | undefined> {
    if (!this.#check || this.#check.staleAt < Date.now()) {
      const started = Date.now();
      const check = this.#check = { finding: verifyChain(politely(this.store.audit.lines())), staleAt: Infinity };
      check.finding.catch((error): Finding => ({ ok: false, problem: error.message })).then((finding) => {
        this.#finding = finding;
        check.staleAt = started + Math.max(CHECK_EVERY_MS, 10 * (Date.now() - started));
      });
      await Promise.race([Promise.allSettled([check.finding]), sleep(1500)]);
    }
    return this.#finding;
  }
}
