// Runs in the browser. The server renders every part, so no text from an agent is ever put together here.
const REFRESH_MS = 3000;
const part = (id) => document.getElementById(id);
const shown = {};
let latest = 0;

async function post(step, body) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(location.pathname)}` };
  const response = await fetch(`${location.pathname}/${step}`, { method: "POST", headers, body: JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("The console has stopped. Run `console` for a new link.")));
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function refresh() {
  const turn = ++latest;
  const parts = await (await post("view", { search: part("search").value })).json();
  if (turn !== latest) return;
  // An unchanged part is left alone, which keeps the focus and the selection.
  for (const [id, markup] of Object.entries(parts)) if (shown[id] !== markup) part(id).innerHTML = shown[id] = markup;
  part("content").hidden = false;
}

function report(error) {
  part("problem").textContent = error.message;
  part("problem").scrollIntoView({ block: "nearest" });
}

async function act({ target }) {
  const { action, id } = target.dataset;
  if (!action) return;
  part("problem").textContent = part("news").textContent = "";
  target.disabled = true;
  try {
    part("news").textContent = await (await post(action, { id })).text();
    await refresh();
  } finally {
    target.disabled = false;
  }
}

async function start() {
  // Unlike a cookie, this is not sent to other programs on localhost.
  if (!sessionStorage.getItem(location.pathname)) {
    sessionStorage.setItem(location.pathname, await (await post("open", {})).text());
  }
  part("content").addEventListener("click", (event) => act(event).catch(report));
  part("search").addEventListener("input", () => refresh().catch(report));
  for (;;) {
    await refresh();
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

start().catch(report);
