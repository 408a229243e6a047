/** The service's process. The order is the sandbox: start the supervisor, open the files and the port, give up the rest. */
import type { Gate } from "../../auth/gate/gate.ts";
import { LOOPBACK_HOSTS } from "../../auth/hosted/url.ts";
import { isPostgresUrl, type Opened, SupervisorClient } from "../../db/open.ts";
import { childEnvironment } from "../../db/runtime/program.ts";
import { held, keepOnly } from "../../db/runtime/sandbox.ts";
import { endpointOf } from "../server/endpoint.ts";
import { listen } from "../server/listener.ts";
import type { Invocation } from "./invocation.ts";
import { confine, demand, needsOf, probesFor, readConfig } from "../server/launch.ts";
import type { HttpService } from "../server/service.ts";
import { print, warn } from "./terminal.ts";

export async function run(invocation: Invocation): Promise<void> {
  const { program, flags, words } = invocation;
  const config = await readConfig(invocation, words);
  const endpoint = endpointOf(config);
  const { origin, hosts, port, tls } = endpoint;
  const usual = needsOf(config);
  // A server on stdio needs all of loopback for its pages. The service has its one port for those.
  const outbound = [...usual.net.filter((host) => !LOOPBACK_HOSTS.includes(host)), ...config.http.client_hosts];
  const needs = {
    read: [...usual.read, ...Object.values(tls ?? {})],
    write: usual.write,
    net: [...outbound, ...hosts.map((host) => `${host}:${port}`)],
  };
  demand(program, needs, words);

  await using stack = new AsyncDisposableStack();
  const hasSqlite = config.sources.some(({ database }) => !isPostgresUrl(database));
  const supervisor = hasSqlite ? stack.use(new SupervisorClient(program, childEnvironment())) : undefined;
  // Run permission equals full access.
  Deno.permissions.revokeSync({ name: "run" });
  const [{ assemble, openSource }, { Store }, { stateFile }] = await Promise.all([
    import("../server/assemble.ts"),
    import("../../auth/store/store.ts"),
    import("../../auth/store/state.ts"),
  ]);
  const probes = flags.permissions ? probesFor(program, config, stateFile(config.stateDir), needs) : {};
  const opened: Opened[] = [];
  for (const source of config.sources) opened.push(stack.use(await openSource(config, source, { supervisor, probes })));
  const store = stack.use(new Store(config.stateDir));
  const ready = Promise.withResolvers<HttpService>();
  const servers = flags.permissions
    ? []
    : await listen(endpoint, async (request, address) => (await ready.promise).answer(request, address));
  if (outbound.length === 0) keepOnly();
  else confine(outbound, { config, needs });
  // A bound port needs no permission. But giving one up also gives up a wider one that covers it, which may be needed.
  for (const host of hosts.filter((host) => !outbound.some((kept) => `${kept}:`.startsWith(`${host}:`)))) {
    Deno.permissions.revokeSync({ name: "net", host: `${host}:${port}` });
  }
  if (flags.permissions) return print(JSON.stringify({ gate: held(probes), ...opened.find(({ held }) => held)?.held }));

  const stopped = new Promise<void>((stop) =>
    (["SIGINT", "SIGTERM"] as const).forEach((signal) => Deno.addSignalListener(signal, stop))
  );
  const pages = { rp: new URL(origin).hostname, link: (path: string) => Promise.resolve(origin + path) };
  if (store.state.note("backup")) (await import("./backup.ts")).startFromBackup(config, store, opened);
  const log = new (await import("../server/log.ts")).Log(warn);
  const gates: Gate[] = [];
  for (const [i, source] of config.sources.entries()) {
    const parts = { config, source, database: opened[i]!.database, store, pages, warn: log.warner(source.name) };
    gates.push(stack.use(await assemble(parts)).gate);
  }
  const { pathOf } = await import("../../auth/oauth/resources.ts");
  const service = new (await import("../server/service.ts")).HttpService({ config, origin, store, gates, log });
  ready.resolve(service);
  warn(...config.sources.map(({ name }) => `Serving ${origin}${pathOf(name)}`), `The console is at ${origin}/console`);
  if (!config.account && store.passkeys.list(pages.rp).length === 0) {
    warn(`Nobody has a passkey for ${pages.rp} yet, so nothing can be granted. Run \`enroll\` in another terminal.`);
  }
  await stopped;
  await service.stop(servers);
}
