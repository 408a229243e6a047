// A stand-in for the hosted service, on loopback. It keeps state and enforces the documented rules: a confirmation
// is bound to one call and spent once, a decline holds, and a request that breaks the schema gets a 400.
const LIMITS = {
  scope_used: 120,
  endpoint: 500,
  method: 20,
  action_attestation_id: 120,
  request_digest: 128,
  action_summary: 200,
};
const WINDOW_MS = 15 * 60_000;

const newId = (prefix) => prefix + crypto.randomUUID().replaceAll("-", "");
const reply = (body, status = 200) => Response.json(body, { status });
const iso = (time) => new Date(time).toISOString();

export class FakeService {
  appId = "app_fake";
  apiKey = newId("aa_test_");
  /** Every request, as `{path, body, port}`. */
  requests = [];
  /** Set by a test to answer in the service's place, or to spoil its answer. */
  tamper = (_path, _body, answer) => answer();
  scopes = new Map();
  outcomes = [];
  consentGranted = true;
  hasPasskey = true;
  #sessions = new Map();
  #pasted = new Map();
  #connections = new Map();
  #actions = new Map();
  #server = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {} },
    (request, info) => this.#serve(request, info),
  );
  url = `http://127.0.0.1:${this.#server.addr.port}`;

  close() {
    return this.#server.shutdown();
  }

  sent(ending) {
    return this.requests.filter(({ path }) => path.endsWith(ending)).map(({ body }) => body);
  }

  /** The human completes a consent page, and is shown the one-time token. */
  grant(link, { scopes, seconds = 3600, ceiling = Infinity, agent, user }) {
    const session = this.#sessions.get(link);
    if (!scopes.every((scope) => session.allowed_scopes.includes(scope))) throw new Error("beyond allowed_scopes");
    const token = newId("ag_ct_");
    const expires = Date.now() + seconds * 1000;
    this.#pasted.set(token, {
      id: newId("conn_"),
      user: user ?? session.user_id,
      scopes,
      expires,
      ceiling,
      agent,
      session,
    });
    return token;
  }

  actionAt(link) {
    return this.#actions.get(link.split("/").at(-1));
  }

  approve(link) {
    this.actionAt(link).status = "confirmed";
  }

  decline(link) {
    Object.assign(this.actionAt(link), { status: "declined", holdUntil: Date.now() + WINDOW_MS });
  }

  async #serve(request, info) {
    const path = new URL(request.url).pathname.replace("/api/v1/", "");
    const body = await request.json();
    this.requests.push({ path, body, port: info.remoteAddr.port });
    return await this.tamper(path, body, () => {
      const key = request.headers.get("authorization");
      if (Object.values(body).includes(null)) return reply({ error: "invalid_request" }, 400);
      if (path === "exchange") return key ? reply({ error: "invalid_request" }, 400) : this.#exchange(body);
      return key === `Bearer ${this.apiKey}` ? this.#manage(path, body) : reply({ error: "invalid_api_key" }, 401);
    });
  }

  #manage(path, body) {
    if (path === "verify") return this.#verify(body);
    if (path === "consent/check") return reply({ granted: this.consentGranted, caller_class: body.caller_class });
    if (path === `apps/${this.appId}/consent-sessions`) {
      const session_url = `${this.url}/connect/${newId("csess_")}`;
      this.#sessions.set(session_url, body);
      return reply({ session_url, expires_at: iso(Date.now() + WINDOW_MS) }, 201);
    }
    if (path === `apps/${this.appId}/scopes`) {
      for (const scope of body.scopes) this.scopes.set(scope.name, scope);
      return reply({ count: body.scopes.length });
    }
    if (path === "revoke") {
      const connection = [...this.#connections.values()].find(({ id }) => id === body.connection_id);
      if (connection) connection.revoked = true;
      return connection ? reply({ ok: true }) : reply({ error: "not_found" }, 404);
    }
    if (/^audit\/row_\w+\/outcome$/.test(path)) return reply({ outcome_row_id: this.outcomes.push(body.outcome) }, 201);
    const action = this.#actions.get(/^action-sessions\/(\w+)\/owner-link$/.exec(path)?.[1]);
    if (action?.user !== body.app_user_id || !action) return reply({ error: "not_found" }, 404);
    return reply(
      { owner_session_url: `${this.url}/owner/${newId("olt_")}`, enrollment_required: !this.hasPasskey },
      201,
    );
  }

  #exchange({ token, agent_label }) {
    const connection = this.#pasted.get(token);
    if (!this.#pasted.delete(token)) return reply({ error: "invalid_token" }, 400);
    const access_token = newId("ag_at_");
    this.#connections.set(access_token, { ...connection, label: agent_label });
    return reply({ access_token, token_type: "bearer", scopes: connection.scopes, connection_id: connection.id });
  }

  #verify(body) {
    if (Object.entries(LIMITS).some(([field, limit]) => body[field]?.length > limit)) {
      return reply({ error: "invalid_request" }, 400);
    }
    const connection = this.#connections.get(body.token);
    const dead = !connection
      ? "invalid_token"
      : connection.revoked
      ? "connection_revoked"
      : connection.expires <= Date.now() && "token_expired";
    if (dead) return reply({ active: false, error: dead });
    if (body.scope_used && !connection.scopes.includes(body.scope_used)) {
      return reply({ active: true, error: "insufficient_scope", granted_scopes: connection.scopes });
    }
    if (connection.ceiling-- <= 0) return reply({ active: true, error: "bound_exceeded", bound: {}, renewal: "" });
    const confirmed = this.scopes.get(body.scope_used)?.confirm_each_time ? this.#confirm(connection, body) : {};
    return reply(
      confirmed.error ? { active: true, ...confirmed } : {
        active: true,
        user_id: connection.user,
        connection_id: connection.id,
        scopes: connection.scopes,
        exp: Math.floor(connection.expires / 1000),
        agent_label: connection.label,
        designated_agent: connection.agent ? { name: connection.agent, source: "user_declared" } : null,
        consent: { granted: this.consentGranted },
        presence: { verified: connection.session.presence === "required" },
        audit_row_id: newId("row_"),
        ...confirmed,
      },
    );
  }

  #confirm(connection, { scope_used: scope, method, endpoint, request_digest, action_summary, action_attestation_id }) {
    const summary = action_summary?.trim();
    const binding = JSON.stringify([connection.id, scope, method, endpoint, request_digest, summary]);
    const same = [...this.#actions.values()].filter((action) => action.binding === binding);
    const held = same.find(({ holdUntil }) => holdUntil > Date.now());
    if (held) {
      return {
        error: "confirmation_declined",
        declined: { action_session_id: held.id, hold_until: iso(held.holdUntil), scope },
      };
    }
    const presented = same.find(({ id, expires }) => id === action_attestation_id && expires > Date.now());
    if (presented?.status === "confirmed") {
      presented.status = "consumed";
      return { action_confirmation: { action_session_id: presented.id, consumed: true } };
    }
    // Whether the real service reuses an open link is not known, so this takes the harder case: only when it is named.
    const action = presented?.status === "open" ? presented : {
      id: newId("asess_"),
      user: connection.user,
      binding,
      summary,
      status: "open",
      expires: Date.now() + WINDOW_MS,
    };
    this.#actions.set(action.id, action);
    return {
      error: "confirmation_required",
      confirmation: {
        action_session_id: action.id,
        action_session_url: `${this.url}/confirm/action/${action.id}`,
        expires_at: iso(action.expires),
        scope,
        enrollment_required: !this.hasPasskey,
      },
    };
  }
}
