// Runs in the browser, on the page of a change. It keeps the page current, and the server draws every part of it.
import { handleActions, main, request, session, showLocalTimes, sign, signIn } from "/page.js";

const [BUSY_POLL_MS, POLL_MS] = [400, 2000];

const article = () => main.querySelector("article");
const statusAlert = () => main.querySelector(".status [role=alert]");
const base = location.pathname.split("/", 3).join("/");
/** The markup of each part as the server sent it. */
let parts = partsOf(main);
/** An answer that was asked for before the latest press is out of date. */
let turn = 0;

function partsOf(root) {
  return new Map([...root.querySelectorAll("[id]:not(#note)")].map(({ id, innerHTML }) => [id, innerHTML]));
}

/** Replaces only the parts that have changed, so that focus, a selection and a half-written note stay. */
function show(markup) {
  const { body } = new DOMParser().parseFromString(markup, "text/html");
  const root = body.querySelector("main") ?? body;
  const [now, next, fresh] = [article(), root.querySelector("article"), partsOf(root)];
  const note = main.querySelector("#note")?.value ?? "";
  if (now && next) {
    Object.assign(now.dataset, next.dataset);
    if (parts.get("title") !== fresh.get("title")) statusAlert().textContent = "";
    for (const [id, part] of fresh) if (parts.get(id) !== part) document.getElementById(id).innerHTML = part;
  } else main.replaceChildren(...root.childNodes);
  parts = new Map([...now && next ? parts : [], ...fresh]);
  const field = main.querySelector("#note");
  if (field && field.value !== note) field.value = note;
  if (next) {
    history.replaceState(null, "", next.dataset.path);
    document.title = `${main.querySelector("h1").textContent} · Demo Database MCP`;
  }
  showLocalTimes(main);
}

async function refresh() {
  const [asked, shown] = [turn, article()?.dataset.review];
  const markup = await (await request(location.pathname + (shown ? `?shown=${shown}` : location.search))).text();
  if (asked === turn) show(markup);
}

const post = (step, form) => request(`${base}/${step}`, form);
const signedIn = (send) => async (form) => {
  const pressedOn = parts.get("title");
  try {
    const response = await send(form).catch((error) =>
      error.status === 401 ? signIn().then(() => send(form)) : Promise.reject(error)
    );
    return await response.text();
  } catch (error) {
    if (error.status !== 409) throw error;
    turn++;
    await refresh();
    if (parts.get("title") === pressedOn) throw error;
    statusAlert().textContent = "That press came too late, and did nothing. This is how it stands now.";
    scrollTo({ top: 0 });
  }
};
const step = (name) => signedIn((form) => post(name, form));

handleActions({
  approve: signedIn((form) => sign(base, form)),
  approveAndRun: signedIn((form) => sign(base, { ...form, run: true })),
  decline: step("decline"),
  withdraw: step("withdraw"),
  stop: step("stop"),
  undo: step("undo"),
  runUndo: step("undo/run"),
  cancelUndo: step("undo/cancel"),
  signIn: () => signIn().then(refresh),
}, (markup) => {
  turn++;
  show(markup);
  main.focus({ preventScroll: true });
  scrollTo({ top: 0 });
});

async function keepCurrent() {
  for (let waited = 0;; waited += BUSY_POLL_MS) {
    await new Promise((resolve) => setTimeout(resolve, BUSY_POLL_MS));
    if (!article() || document.hidden || (article().dataset.tone !== "busy" && waited < POLL_MS)) continue;
    waited = 0;
    const { status } = await refresh().then(() => ({ status: 200 }), (error) => error);
    // A rehearsal that was refused leaves no request behind.
    if (status === 404) return location.reload();
    const isOffline = status === undefined || status > 500;
    const banner = document.getElementById("offline");
    if (!banner) continue;
    // What a press was told while nothing answered is no longer true.
    if (!isOffline && !banner.hidden) main.querySelectorAll("[role=alert]").forEach((alert) => alert.textContent = "");
    banner.hidden = !isOffline;
  }
}

showLocalTimes(main);
// The first request carried no session, since that is not a cookie.
if (session.get()) refresh().catch(() => {});
keepCurrent();
