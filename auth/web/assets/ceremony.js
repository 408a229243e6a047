// Runs in the browser. It only carries messages between the passkey and the server, which decides everything.
const main = document.querySelector("main");

async function post(step, body) {
  const response = await fetch(`${location.pathname}/${step}`, { method: "POST", body: JSON.stringify(body) })
    .catch(() =>
      Promise.reject(new Error("The program behind this link has stopped. Open the request from `console`."))
    );
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const actions = {
  async create(form) {
    const options = await (await post("creation", form)).json();
    const publicKey = PublicKeyCredential.parseCreationOptionsFromJSON(options);
    return post("create", await navigator.credentials.create({ publicKey }));
  },
  async approve(form) {
    const options = await (await post("options", form)).json();
    const publicKey = PublicKeyCredential.parseRequestOptionsFromJSON(options);
    return post("approve", await navigator.credentials.get({ publicKey }));
  },
  decline: () => post("decline", {}),
};

function explain(error) {
  if (!globalThis.PublicKeyCredential?.parseRequestOptionsFromJSON) {
    return "This browser cannot use passkeys here. Open the link in a current Chrome, Edge, Firefox or Safari.";
  }
  return error instanceof DOMException
    ? "The passkey was cancelled, failed or is not one enrolled here. Nothing was approved. You can try again."
    : error.message;
}

main.addEventListener("submit", (event) => event.preventDefault());
main.addEventListener("click", async ({ target }) => {
  const action = actions[target.dataset.action];
  if (!action) return;
  const problem = document.getElementById("problem");
  const form = new FormData(target.form);
  problem.textContent = "";
  target.disabled = true;
  try {
    const response = await action({ ...Object.fromEntries(form), scopes: form.getAll("scopes") });
    main.innerHTML = await response.text();
    main.focus();
  } catch (error) {
    problem.textContent = explain(error);
    target.disabled = false;
  }
});
