// Runs in the browser, on the pages where a person enrols or grants access.
import { createPasskey, handleActions, main, request, showLocalTimes, sign, signIn } from "/page.js";

const POLL_MS = 1000;
const ANSWERED = `<section class="notice plain" role="status">
  <h1>Back to your client</h1><p>It is being given the answer. You can close this page afterwards.</p></section>`;

const here = location.pathname;
const post = async (step, body) => (await request(`${here}/${step}`, body)).text();

/** Only the tab in which an OAuth client made its request has one. Whoever copies the address must not get it too. */
function takeTicket() {
  if (location.hash.startsWith("#ddm_ticket_")) {
    sessionStorage.setItem(`ticket ${here}`, location.hash.slice(1));
    history.replaceState(null, "", here);
  }
  return sessionStorage.getItem(`ticket ${here}`) ?? main.querySelector("[name=ticket]")?.value;
}

let ticket = takeTicket();

/** Goes back to the client if the request is over. This page stays in view if the client is a program of its own. */
async function answerClient(step, form) {
  const { redirect, person } = await (await request(`/authorize/${step}`, { ...form, ticket })).json();
  // This changes the field only until someone types in it.
  if (person) main.querySelector("[name=for]")?.setAttribute("value", person);
  if (!redirect) return;
  ticket = undefined;
  sessionStorage.removeItem(`ticket ${here}`);
  show(ANSWERED);
  location.replace(redirect);
}

/** The answer may be given on another device. */
async function waitForAnswer() {
  while (ticket) {
    await answerClient("wait").catch((error) => error.status === 410 && (ticket = undefined));
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

const signedIn = (step) =>
  post(step, {}).catch((error) => error.status === 401 ? signIn().then(() => post(step, {})) : Promise.reject(error));

const actions = {
  create: async (form) => post("create", await createPasskey(JSON.parse(await post("creation", form)))),
  approve: async (form) => (await sign(here, form)).text(),
  paste: (form) => answerClient("paste", form),
  decline: () => ticket ? answerClient("decline") : signedIn("decline"),
};

function show(markup) {
  main.innerHTML = markup;
  showLocalTimes(main);
  main.focus();
}

handleActions(actions, show);
showLocalTimes(main);
if (here.startsWith("/grant/")) waitForAnswer();
