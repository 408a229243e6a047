// Runs in the browser. The server renders every part, so no text from an agent is ever put together here.
import { explain, request, session, showLocalTimes, signIn } from "/page.js";

const REFRESH_MS = 3000;
const part = (id) => document.getElementById(id);
const post = (step, body) => request(`${location.pathname}/${step}`, body);
const shown = {};
/** For each list, where its pages start: the first, and each that was opened since. */
const pages = {};
let latest = 0;

/** A part is replaced only if it has changed, and then keeps its focus and its place. */
function replace(id, markup) {
  const element = part(id);
  if (shown[id] === markup || (!getSelection().isCollapsed && element.contains(getSelection().anchorNode))) return;
  const focusable = () => [...element.querySelectorAll("a, button, .scroll")];
  const identity = (item) =>
    `${item.tagName} ${item.dataset.action} ${item.dataset.id} ${item.dataset.list} ${item.href}`;
  const focused = focusable().find((item) => item === document.activeElement);
  const [left, top] = [element.querySelector(".scroll")?.scrollLeft ?? 0, scrollY];
  element.innerHTML = shown[id] = markup;
  showLocalTimes(element);
  element.querySelector(".scroll")?.scrollTo({ left });
  if (focused) focusable().find((item) => identity(item) === identity(focused))?.focus({ preventScroll: true });
  scrollTo({ top });
}

async function refresh() {
  const turn = ++latest;
  const from = Object.fromEntries(Object.entries(pages).map(([list, starts]) => [list, starts.at(-1)]));
  try {
    const parts = await (await post("view", { ...Object.fromEntries(new FormData(part("filters"))), from })).json();
    if (turn !== latest) return;
    for (const [id, markup] of Object.entries(parts)) replace(id, markup);
    part("stale").textContent = "";
    [part("content").hidden, part("sign-in").hidden] = [false, true];
  } catch (error) {
    if (error.status === 401) [part("content").hidden, part("sign-in").hidden] = [true, false];
    else {part("stale").textContent = error.status === 403
        ? error.message
        : `This page is out of date. ${error.message} It keeps trying.`;}
  }
}

/** The question names the row that was clicked, whatever moves into its place meanwhile. */
function confirmed(question, answer) {
  const dialog = part("dialog");
  [part("question").textContent, part("yes").textContent, dialog.returnValue] = [question, answer, ""];
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true })
  );
}

async function act({ action, id, list, question }) {
  part("problem").textContent = "";
  if (action === "signIn") await signIn();
  else if (action === "older") (pages[list] ??= []).push(Number(id));
  else if (action === "newer") pages[list].pop();
  else if (await confirmed(question, `Yes, ${action}`)) {
    part("news").textContent = "";
    const response = await post(action, { id }).catch(async (error) => {
      if (error.status !== 428) throw error;
      return await confirmed(error.message, "Yes, it is the same") && post(action, { id, accept: true });
    });
    part("news").textContent = response ? await response.text() : "";
    part("news").scrollIntoView({ block: "nearest" });
  }
  await refresh();
}

function report(error) {
  part("problem").textContent = explain(error);
  part("problem").scrollIntoView({ block: "nearest" });
}

document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", ({ target, detail }) => {
  // The second half of a double click must not answer the question that the first half raised.
  if (target.closest("dialog button")) return detail < 2 && part("dialog").close(target.id);
  if (target.dataset.action && !part("dialog").open) act(target.dataset).catch(report);
});
part("filters").addEventListener("input", () => {
  delete pages.timeline;
  refresh();
});

async function start() {
  // The owner's link is traded, once, for a session that only this tab holds.
  if (location.pathname !== "/console" && !sessionStorage.getItem(location.pathname)) {
    sessionStorage.setItem(location.pathname, await (await post("open", {})).text());
    session.set(session.get());
  }
  for (;;) {
    await refresh();
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

start().catch(report);
