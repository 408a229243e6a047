// Runs in the browser: what every page's script shares. The server renders all markup and decides everything.
export const main = document.querySelector("main");

/** Unlike a cookie, this is not sent to other programs on the same host. */
export const session = {
  get: () => sessionStorage.getItem(location.pathname) ?? localStorage.getItem("session"),
  set: (token) => localStorage.setItem("session", token),
};

export async function request(path, body) {
  const headers = { authorization: `Bearer ${session.get()}` };
  const response = await fetch(
    path,
    body === undefined ? { headers } : { method: "POST", headers, body: JSON.stringify(body) },
  )
    .catch(() => Promise.reject(new Error("The program behind this page does not answer.")));
  if (response.ok) return response;
  throw Object.assign(new Error(await response.text()), { status: response.status });
}

/** In the form that the console's filters take, so that a time on the screen can be pasted there. */
export function showLocalTimes(root, withZone = true) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    const instant = new Date(time.dateTime);
    const offset = -instant.getTimezoneOffset() * 60_000;
    const local = new Date(+instant + offset).toISOString().slice(0, time.dataset.seconds ? 19 : 16).replace("T", " ");
    const zone = offset ? (offset < 0 ? "-" : "+") + new Date(Math.abs(offset)).toISOString().slice(11, 16) : "UTC";
    time.textContent = withZone ? `${local} ${zone}` : local;
  }
}

const decode = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const encode = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const withIds = (list) => list.map((item) => ({ ...item, id: decode(item.id) }));

/** Field by field: a password manager hands over an object that only looks like a credential, and whose toJSON throws. */
function plain({ id, type, response }, fields) {
  return { id, rawId: id, type, response: Object.fromEntries(fields.map((name) => [name, encode(response[name])])) };
}

export async function createPasskey({ challenge, user, excludeCredentials, ...options }) {
  const publicKey = {
    ...options,
    challenge: decode(challenge),
    user: { ...user, id: decode(user.id) },
    excludeCredentials: withIds(excludeCredentials),
  };
  return plain(await navigator.credentials.create({ publicKey }), ["clientDataJSON", "attestationObject"]);
}

/** Has a passkey sign what the server proposes at `path`, and sends that back. */
export async function sign(path, form) {
  const { challenge, allowCredentials, ...options } = await (await request(`${path}/options`, form)).json();
  const publicKey = { ...options, challenge: decode(challenge), allowCredentials: withIds(allowCredentials) };
  const credential = await navigator.credentials.get({ publicKey });
  return request(`${path}/approve`, plain(credential, ["authenticatorData", "clientDataJSON", "signature"]));
}

export async function signIn() {
  session.set(await (await sign(`/sign-in/${crypto.randomUUID()}`, {})).text());
  await showSession();
}

const signedIn = document.getElementById("session");

async function showSession() {
  signedIn.innerHTML = await (await request("/sign-in")).text();
}

signedIn.addEventListener("click", async ({ target }) => {
  if (target.tagName !== "BUTTON") return;
  // If the server cannot be told, this browser still forgets the session, and nobody else has it.
  await request("/sign-out", {}).catch(() => {});
  localStorage.removeItem("session");
  location.reload();
});
// Rows must not stay on view in this browser's other tabs.
addEventListener("storage", ({ key, newValue }) => key === "session" && !newValue && location.reload());
if (session.get()) showSession().catch(() => {});

export function explain(error) {
  if (!navigator.credentials) {
    return "This browser cannot use passkeys here. Open the link in a current Chrome, Edge, Firefox or Safari.";
  }
  if (error.name === "InvalidStateError") {
    return "Already enrolled: this authenticator holds a passkey for this server. Use another one.";
  }
  return error instanceof DOMException
    ? "The passkey was cancelled, failed or is not one enrolled here. Nothing was approved. You can try again."
    : error.message;
}

/** A button's `data-action` names one of `actions`, which resolves to what the page shows next, if that changes. */
export function handleActions(actions, show) {
  // Enter in a field clicks the form's first button. Only a search is sent by the browser itself.
  main.addEventListener("submit", (event) => event.target.role === "search" || event.preventDefault());
  main.addEventListener("click", async ({ target, detail }) => {
    const action = actions[target.dataset.action];
    // The second half of a double click must not press the button that the first half brought up.
    if (!action || detail > 1) return;
    const problem = target.form.querySelector("[role=alert]");
    const form = new FormData(target.form);
    problem.textContent = "";
    target.disabled = true;
    try {
      const markup = await action({ ...Object.fromEntries(form), scopes: form.getAll("scopes") });
      if (markup) show(markup);
    } catch (error) {
      problem.textContent = explain(error);
    }
    target.disabled = false;
    if (problem.textContent) target.focus();
  });
}
