// Several people around one service: who may see, confirm, decline, revoke and restore, and how they hear of it.
import assert from "node:assert/strict";
import { Passkey, post } from "../../support/passkey.ts";
import { startTask, task, until } from "../../support/process.ts";
import { Service } from "../../support/service.ts";
import { test } from "../../support/world.ts";

const order = (id) => ({ table: "o", where: `id = ${id}` });

test("people", async (world, { step }) => {
  const keys = { ana: new Passkey(), anaPhone: new Passkey(), raj: new Passkey() };
  for (const [name, key] of Object.entries(keys)) await world.enrol(key, name.replace("Phone", ""));
  const service = await Service.start(world, {
    sources: {
      strict: { database: "data.db", approvers: ["ana", "raj"], approvals: 2 },
      anas: { database: "data.db", approvers: ["ana"] },
    },
  });
  const [ana, anaPhone, raj, owner] = await Promise.all(
    [...Object.values(keys), world.passkey].map((key) => service.signIn(key)),
  );
  const tokens = await service.grant({ source: "strict", passkey: keys.ana });
  const agent = await service.agent(tokens);
  const stillWaits = async (asked) =>
    assert.equal((await world.unchanged(() => asked.retry())).code, "confirmation_required");
  let undoId;

  await step("only an approver grants, and no more than the source offers", async () => {
    const request = await service.authorize({ source: "anas" });
    await assert.rejects(service.consent(request, { passkey: keys.raj }), /403 .*only ana/);
    assert.equal((await raj.decline(request)).status, 403);
    assert.deepEqual((await service.tab("wait", request)).body, {});
  });

  await step("the link alone shows no row and decides nothing", async () => {
    const asked = await agent.ask("delete_rows", order(10));
    for (const link of ["", "/rows/0", "/rows/0/0/2"].map((path) => asked.link + path)) {
      for (const headers of [{}, { authorization: `Bearer ${tokens.access_token}` }]) {
        const { text } = await service.get(link, headers);
        assert.match(text, /Sign in/);
        assert.doesNotMatch(text, /kettle/);
      }
      assert.doesNotMatch(await owner.sees({ link }), /kettle/);
      assert.match(await ana.sees({ link }), /kettle/);
    }
    for (const action of ["decline", "options"]) assert.equal((await post(`${asked.link}/${action}`)).status, 401);
    for (const action of ["decline", "approve"]) assert.equal((await owner[action](asked)).status, 403);
    assert.equal((await ana.approve(asked, world.passkey)).status, 403);
    await stillWaits(asked);
  });

  await step("two approvals take two people, not two passkeys", async () => {
    const asked = await agent.ask("delete_rows", order(10));
    assert.match((await ana.approve(asked)).text, /needs 1 more/);
    assert.equal((await anaPhone.approve(asked)).status, 409);
    assert.equal((await raj.approve(asked, keys.anaPhone)).status, 409);
    await stillWaits(asked);
    await raj.approve(asked);
    undoId = (await asked.retry()).value.undo_id;
    assert.deepEqual(world.column("SELECT id FROM o"), [11, 12]);
    const { granted_by, confirmed_by } = world.records().at(-1);
    assert.deepEqual([granted_by, confirmed_by], ["ana", ["ana", "raj"]]);
    assert.match(await raj.sees(asked), /Confirmed by <b>ana, raj/);
  });

  await step("one decline ends it", async () => {
    const asked = await agent.ask("delete_rows", order(11));
    await ana.approve(asked);
    await post(`${asked.link}/decline`, { note: "Keep the lamp" }, raj.headers);
    assert.match(await ana.sees(asked), /Declined by <b>raj.*Keep the lamp/s);
    assert.doesNotMatch((await service.get(asked.link)).text, /lamp/);
    assert.equal((await raj.approve(asked)).status, 409);
    assert.equal((await world.unchanged(() => asked.retry())).code, "confirmation_declined");
  });

  await step("the console needs sign-in, and gives a person a say only over their own sources", async () => {
    const anas = await service.grant({ source: "anas", passkey: keys.ana });
    const { undo_id } = await (await service.agent(anas)).ok("insert_row", { table: "o", data: { id: 13 } });
    await world.unchanged(async () => {
      for (const [action, id] of [["view"], ["revoke", anas.id], ["restore", undo_id]]) {
        for (const headers of [{}, { authorization: `Bearer ${anas.access_token}` }]) {
          assert.equal((await post(`${service.origin}/console/${action}`, { id }, headers)).status, 401);
        }
        if (id) assert.match((await raj.console(action, { id })).text, /only ana/);
      }
      assert.match((await ana.console("restore", { id: undoId })).text, /needs 2 people/);
    });
    const history = async (person) => (await person.console("view", { table: "o", key: "13" })).text;
    assert.match(await history(ana), /Inserted as/);
    assert.match(await history(raj), /No kept change/);
    const page = { link: `${service.origin}/changes/${undo_id}` };
    assert.match(await ana.sees(page), /1 row inserted/);
    assert.match(await raj.sees(page), /not an approver/);
    for (const step of ["undo", "undo/run"]) {
      assert.equal((await post(`${page.link}/${step}`, {}, raj.headers)).status, 403);
      assert.equal((await post(`${page.link}/${step}`)).status, 401);
    }
    assert.match((await post(`${service.origin}/changes/${undoId}/undo`, {}, ana.headers)).text, /needs 2 people/);
    assert.ok(await service.isLive(anas));
    assert.equal((await ana.console("restore", { id: undo_id })).status, 200);
    assert.deepEqual(world.column("SELECT id FROM o"), [11, 12]);
    assert.equal((await ana.console("revoke", { id: anas.id })).status, 200);
    assert.ok(!await service.isLive(anas));
    assert.deepEqual(world.records().slice(-2).map(({ event, by }) => [event, by]), [["restore", "ana"], [
      "revocation",
      "ana",
    ]]);
  });

  await step("two people who press Approve together both succeed", async () => {
    const together = async (link, form, headersOf) => {
      const people = [[ana, keys.ana], [raj, keys.raj]];
      const answers = [];
      for (const [person, key] of people) {
        answers.push(
          key.assert(JSON.parse((await post(`${link}/options`, form, headersOf(person))).text), service.origin),
        );
      }
      const replies = await Promise.all(
        people.map(([person], i) => post(`${link}/approve`, answers[i], headersOf(person))),
      );
      assert.deepEqual(replies.map(({ status }) => status), [200, 200]);
      return replies.map(({ text }) => text);
    };
    const { link } = await service.authorize({ source: "strict" });
    for (const text of await together(link, { scopes: ["db:read"], duration: "1h" }, () => ({}))) {
      assert.match(text, /Access granted/);
    }
    assert.equal(
      world.records().filter(({ event, connection }) => event === "grant" && link.endsWith(connection)).length,
      1,
    );
    const asked = await agent.ask("delete_rows", { table: "u", where: "id = 3" });
    await together(asked.link, {}, ({ headers }) => headers);
    assert.equal((await asked.retry()).value.deleted, 1);
  });

  await step("no other process on this machine shows the service's requests without a sign-in", async () => {
    const asked = await agent.ask("delete_rows", order(12));
    const request = await service.authorize({ source: "strict" });
    const on = ({ link: own }, { link }) => new URL(new URL(link).pathname, own).href;
    await using enrolment = await startTask(["enroll", "--config", world.configFile]);
    await using console = await startTask(["console", "--config", world.configFile]);
    const stdio = await (await world.connect({ source: "strict" })).refused("authorization_required", "list_tables");
    for (const [other, status] of [[enrolment, 404], [console, 401], [stdio, 401]]) {
      for (const path of ["", "/rows/0"]) assert.doesNotMatch((await service.get(on(other, asked) + path)).text, /mug/);
      for (const page of [asked, request]) assert.equal((await post(`${on(other, page)}/decline`)).status, status);
    }
    await stillWaits(asked);
  });

  await step("signing out ends that session and no other", async () => {
    const second = await service.signIn(keys.ana);
    assert.match((await service.get("/sign-in", second.headers)).text, /<b>ana<.*Sign out/);
    await post(`${service.origin}/sign-out`, {}, second.headers);
    assert.deepEqual([(await second.console("view")).status, (await ana.console("view")).status], [401, 200]);
  });

  await step("a grant says whom it is for, and ends with them though a colleague signed it", async () => {
    const lee = await service.signIn(await world.enrol(new Passkey(), "lee"));
    const askAsLee = async () => {
      const request = await service.authorize({ source: "anas" });
      await service.json("/authorize/wait", { ticket: request.ticket }, lee.headers);
      return request;
    };
    const [request, waiting] = [await askAsLee(), await askAsLee()];
    assert.match(await ana.sees(request), /name="for" value="lee"/);
    const { answer } = await service.consent(request, { passkey: keys.ana });
    const signedIn = {
      ...(await service.redeem(request, answer.code)).body,
      client: request.client,
      path: "/mcp/anas",
    };
    const [named, kims] = [
      await service.grant({ source: "anas", passkey: keys.ana, for: "Lee" }),
      await service.grant({ source: "anas", passkey: keys.ana, for: "kim" }),
    ];
    assert.ok(await service.isLive(named));
    assert.deepEqual([world.records().at(-1).granted_by, world.records().at(-1).for], ["ana", "lee"]);
    assert.equal((await world.output("grants")).match(/ana +lee$/gm).length, 2);
    await using enrolment = await startTask(["enroll", "--name", "lee", "--config", world.configFile]);

    assert.match(await world.output("passkeys", "remove", "lee"), /revoked the 2 grants/);
    for (const tokens of [signedIn, named]) {
      assert.deepEqual([(await service.call(tokens, "list_tables")).status, (await service.refresh(tokens)).status], [
        401,
        400,
      ]);
    }
    assert.equal((await service.tab("wait", waiting)).answer.error, "access_denied");
    assert.equal((await enrolment.status).code, 1);
    assert.ok(await service.isLive(kims));
    await world.output("passkeys", "remove", "kim");
    assert.ok(!await service.isLive(kims) && await service.isLive(tokens));
  });

  await step("removing a person ends their grants, their sign-in and their approvals", async () => {
    const rajs = await service.grant({ source: "strict", passkey: keys.raj });
    const asked = await agent.ask("delete_rows", order(12));
    for (const person of [ana, raj]) await person.approve(asked);
    assert.match(await world.output("passkeys", "remove", "raj"), /to strict needs 2 approvals, and only ana is left/);
    assert.equal((await service.call(rajs, "list_tables")).status, 401);
    assert.equal((await service.refresh(rajs)).status, 400);
    assert.equal((await raj.console("view")).status, 401);
    await stillWaits(asked);
    assert.match(await ana.sees(await asked.retry()), /cannot be approved as things stand.*only <b>ana/s);
  });

  await step("the offline verifier accepts all that, and not a record that names someone else", async () => {
    const [file, trail] = [`${world.folder}/trail.jsonl`, await world.output("audit", "export")];
    const verify = async (text) => (Deno.writeTextFileSync(file, text), (await task(["audit", "verify", file])).code);
    assert.equal(await verify(trail), 0);
    assert.equal(await verify(trail.replace('"by":"raj"', '"by":"ana"')), 1);
  });
});

test("today's approvers decide on a request for access, and a grant ends when its signer is not one", async (world) => {
  const [ana, raj] = [await world.enrol(new Passkey(), "ana"), await world.enrol(new Passkey(), "raj")];
  const service = await Service.start(world, { approvers: ["raj"] });
  const [tokens, request] = [await service.grant({ passkey: raj }), await service.authorize()];
  const restart = async (approvers) => {
    await service.stop();
    world.configure({ approvers, http: { url: service.origin } });
    await service.launch();
  };
  await restart(["ana"]);
  assert.match(world.records().at(-1).summary, /raj, who granted it, is no longer an approver/);
  assert.equal((await service.call(tokens, "list_tables")).status, 401);
  await assert.rejects(service.consent(request, { passkey: raj }), /403 .*raj's passkey, and only ana/);
  assert.equal((await (await service.signIn(raj)).decline(request)).status, 403);
  assert.ok((await service.consent(request, { passkey: ana })).answer.code);

  world.passkey = ana;
  const { token } = await world.agent();
  world.configure({ approvers: ["raj"] });
  await (await world.connect()).refused(
    "not_authorized",
    "list_tables",
    { agentadmit_token: token },
    /no longer an approver/,
  );
  await world.output("audit", "verify");
});

test("someone who is taken off `approvers` sees no rows of an earlier change, and cannot undo it", async (world) => {
  const raj = await world.enrol(new Passkey(), "raj");
  const service = await Service.start(world);
  const asked = await (await service.agent(await service.grant())).ask("delete_rows", order(10));
  await (await service.signIn(raj)).approve(asked);
  const { undo_id } = (await asked.retry()).value;
  await service.stop();
  world.configure({ approvers: ["owner"], http: { url: service.origin } });
  await service.launch();
  const [former, present] = [await service.signIn(raj), await service.signIn()];
  for (const link of [asked.link, `${service.origin}/changes/${undo_id}`]) {
    assert.match(await present.sees({ link }), /kettle/);
    assert.doesNotMatch(await former.sees({ link }), /kettle/);
    assert.equal((await world.unchanged(() => post(`${link}/undo`, {}, former.headers))).status, 403);
  }
});

test("notify tells of each waiting request as text, and a slow or dead receiver delays nothing", async (world) => {
  const [texts, released] = [[], Promise.withResolvers()];
  const receiver = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    texts.push((await request.json()).text);
    await released.promise;
    return new Response("ok");
  });
  const close = () => (released.resolve(), receiver.shutdown());
  world.defer(close);
  const service = await Service.start(world, { notify: { url: `http://127.0.0.1:${receiver.addr.port}/hook-secret` } });

  // The receiver answers nothing until all of this is done.
  const client = await service.register({ client_name: "<!channel> `*now*`" });
  const tokens = await service.grant({ client });
  const agent = await service.agent(tokens);
  const asked = await agent.ask("delete_rows", order(10));
  await asked.retry();
  await until(() => texts.length === 2);
  assert.equal(texts[0], `\`&lt;!channel&gt; '*now*' asks for access.\`\n${service.origin}/grant/${tokens.id}`);
  assert.match(texts[1], /^`[^`<\n]+`\n\S+$/);
  assert.ok(texts[1].endsWith(asked.link));
  assert.doesNotMatch(texts.join() + service.log, /kettle|ddm_|did not answer/);

  for (let i = 0; i < 30; i++) await service.authorize();
  const { link } = await agent.ask("delete_rows", order(11));
  await until(() => texts.some((text) => text.endsWith(link)), "strangers' requests crowd out no confirmation");
  assert.equal(texts.filter((text) => text.endsWith(asked.link)).length, 1);

  await close();
  const last = await agent.ask("delete_rows", order(12));
  await until(() => service.log.includes("notify.url did not answer"));
  await (await service.signIn()).approve(last);
  assert.equal((await last.retry()).value.deleted, 1);
  assert.doesNotMatch(service.log, /hook-secret/);
});

test("a notice that meets 429 or an outage is sent later, and one that is rejected is not", async (world) => {
  const [posts, answers] = [[], [[429, { "retry-after": "2" }], [404], [200], [503], [200]]];
  const receiver = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const [status, headers] = answers.shift();
    posts.push({ ...await request.json(), at: Date.now() });
    return new Response("", { status, headers });
  });
  world.defer(() => receiver.shutdown());
  const service = await Service.start(world, { notify: { url: `http://127.0.0.1:${receiver.addr.port}/` } });
  const links = [];
  for (const count of [1, 3, 5]) {
    links.push((await service.authorize()).link);
    await until(() => posts.length >= count);
  }
  assert.deepEqual(posts.map(({ text }) => links.indexOf(text.split("\n")[1])), [0, 1, 0, 2, 2]);
  assert.ok(posts[2].at - posts[0].at >= 2000);
  assert.match(service.log, /answered 404\. The notice is dropped/);
});
