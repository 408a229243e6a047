// Runs in the browser, on the pages where a person enrols or decides.
import { createPasskey, explain, main, request, session, showLocalTimes, sign, signIn } from "/page.js";

const here = location.pathname;
const post = async (step, body) => (await request(`${here}/${step}`, body)).text();

/** The same page, as the person who is signed in may see it. */
async function reload() {
  const page = await (await request(here + location.search)).text();
  return new DOMParser().parseFromString(page, "text/html").querySelector("main").innerHTML;
}

const actions = {
  create: async (form) => post("create", await createPasskey(JSON.parse(await post("creation", form)))),
  approve: async (form) => (await sign(here, form)).text(),
  decline: () => post("decline", {}),
  withdraw: () => post("withdraw", {}),
  signIn: () => signIn().then(reload),
};

function show(markup) {
  main.innerHTML = markup;
  showLocalTimes(main);
  main.focus();
}

// Enter in a field clicks the form's first button.
main.addEventListener("submit", (event) => event.preventDefault());
main.addEventListener("click", async ({ target }) => {
  const action = actions[target.dataset.action];
  if (!action) return;
  const problem = target.form.querySelector("[role=alert]");
  const form = new FormData(target.form);
  problem.textContent = "";
  target.disabled = true;
  try {
    show(await action({ ...Object.fromEntries(form), scopes: form.getAll("scopes") }));
  } catch (error) {
    problem.textContent = explain(error);
    target.disabled = false;
    target.focus();
  }
});

showLocalTimes(main);
if (session.get() && main.querySelector("[data-sign-in]")) reload().then(show, () => {});
