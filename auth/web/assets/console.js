// Runs in the browser. The server renders every part, so no text from an agent is ever put together here.
import { explain, request, session, showLocalTimes, signIn } from "/page.js";

const [REFRESH_MS, TYPING_MS] = [3000, 200];
const part = (id) => document.getElementById(id);
const post = (step, body) => request(`${location.pathname}/${step}`, body);
const [filters, list] = [part("filters"), document.querySelector("[data-list]")];
const { place } = part("content").dataset;
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const shown = {};
let [latest, timer] = [0, undefined];

/** A part is replaced only if it has changed, and then keeps its focus. */
function replace(id, markup) {
  const element = part(id);
  if (shown[id] === markup) return;
  const focusable = () => [...element.querySelectorAll("a, button")];
  const identity = (item) => `${item.className} ${item.dataset.id} ${item.href}`;
  const focused = focusable().find((item) => item === document.activeElement);
  element.innerHTML = shown[id] = markup;
  showLocalTimes(element, false);
  if (focused) focusable().find((item) => identity(item) === identity(focused))?.focus({ preventScroll: true });
}

/** A head that moves on waits while it is being copied. What says that something is wrong never waits. */
const isBeingCopied = (id, markup) =>
  id === "head" && markup && !getSelection().isCollapsed && getSelection().containsNode(part(id), true);

async function load(turn, resume) {
  const { from, ...query } = Object.fromEntries(new URLSearchParams(location.search));
  const parts = await (await post("view", { ...query, place, zone, resume, from: { [list.id]: from } })).json();
  if (turn !== latest) return;
  const next = /data-resume="(\d+)"/.exec(parts[list.id])?.[1];
  // What an earlier search found stays in view while the same search is made again.
  if (next && !list.ariaBusy) delete parts[list.id];
  for (const [id, markup] of Object.entries(parts)) if (!isBeingCopied(id, markup)) replace(id, markup);
  part("stale").textContent = "";
  [part("content").hidden, part("sign-in").hidden] = [false, true];
  if (next) await load(turn, next);
}

/** It repeats itself, and less often if it takes the server long. */
async function refresh() {
  clearTimeout(timer);
  const [turn, started] = [++latest, performance.now()];
  let rest = REFRESH_MS;
  try {
    await load(turn);
    rest = Math.max(rest, 5 * (performance.now() - started));
  } catch (error) {
    if (turn !== latest) return;
    replace("chain", "");
    if (error.status === 401 || error.status === 403) part("content").hidden = true;
    if (error.status === 401) part("sign-in").hidden = false;
    else if (error.status === 403) part("stale").textContent = error.message;
    else part("stale").textContent = `This page is out of date. ${error.message} It keeps trying.`;
  }
  if (turn !== latest) return;
  list.ariaBusy = null;
  timer = setTimeout(refresh, rest);
}

/** The question names the row that was clicked, whatever moves into its place meanwhile. */
function confirmed(question) {
  const dialog = part("dialog");
  [part("question").textContent, dialog.returnValue] = [question, ""];
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true })
  );
}

async function act({ action, id, question }) {
  part("problem").textContent = "";
  if (action === "signIn") await signIn();
  else if (await confirmed(question)) {
    part("news").textContent = "Revoking…";
    part("news").scrollIntoView({ block: "nearest" });
    part("news").textContent = await (await post("revoke", { id })).text();
  }
  await refresh();
}

function report(error) {
  [part("news").textContent, part("problem").textContent] = ["", explain(error)];
  part("problem").scrollIntoView({ block: "nearest" });
}

document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", ({ target, detail }) => {
  // The second half of a double click must not answer the question that the first half raised.
  if (target.closest("dialog button")) return detail < 2 && part("dialog").close(target.id);
  if (target.dataset.action && !part("dialog").open) act(target.dataset).catch(report);
});

function followFilters() {
  const given = new URLSearchParams(location.search);
  for (const { name } of filters.elements) filters.elements[name].value = given.get(name) ?? "";
  const folded = filters.querySelector("details");
  folded.open = matchMedia("(min-width: 52rem)").matches ||
    [...folded.querySelectorAll("input, select")].some(({ value }) => value);
  filters.classList.toggle("of-a-row", given.has("key"));
  filters.addEventListener("input", () => {
    const wanted = new URLSearchParams([
      ["place", place],
      ...[...new FormData(filters)].filter(([, value]) => value.trim()),
    ]);
    history.replaceState(null, "", `?${wanted}`);
    filters.classList.toggle("of-a-row", wanted.has("key"));
    list.ariaBusy = "true";
    clearTimeout(timer);
    [latest, timer] = [latest + 1, setTimeout(refresh, TYPING_MS)];
  });
}

/** The owner's link is traded, once, for a session. Other tabs of this browser find that the link is used, and share it. */
async function open() {
  const token = await (await post("open", {}).catch(() => undefined))?.text();
  if (!token) return;
  sessionStorage.setItem(location.pathname, token);
  session.set(token);
}

if (filters) followFilters();
part("zone").textContent = `Times are in your time zone, ${zone}.`;
list.ariaBusy = "true";
if (location.pathname !== "/console" && !sessionStorage.getItem(location.pathname)) await open();
await refresh();
