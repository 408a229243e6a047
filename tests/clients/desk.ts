// A user's machine for one trial: an empty home, the clients on PATH, and a browser in which a human approves.
import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { ENV, until } from "../support/process.ts";
import { Service } from "../support/service.ts";

export const FOLDER = Deno.env.get("CLIENTS") ?? `${tmpdir()}/demo-database-clients`;
const PLATFORM = `linux-${Deno.build.arch === "aarch64" ? "arm64" : "x64"}`;
/** No install script is run, so these two are taken from the packages that hold the binaries. */
const BINARIES = [`@anthropic-ai/claude-code-${PLATFORM}`, `opencode-${PLATFORM}/bin`, ".bin"];

export class Desk {
  static async create(world, transport) {
    const service = transport === "http" ? await Service.start(world) : undefined;
    const home = `${world.folder}/home`;
    const path = [`${home}/bin`, ...BINARIES.map((folder) => `${FOLDER}/node_modules/${folder}`), Deno.env.get("PATH")];
    const { denoDir } = JSON.parse(
      new TextDecoder().decode(new Deno.Command(Deno.execPath(), { args: ["info", "--json"] }).outputSync().stdout),
    );
    const env = { ...ENV, HOME: home, PATH: path.join(":"), BROWSER: "xdg-open", DISPLAY: ":0", DENO_DIR: denoDir };
    const desk = Object.assign(new Desk(), { world, service, home, env, printed: await world.output("connect") });
    desk.write("opened", "");
    desk.write("bin/xdg-open", '#!/bin/sh\necho "$1" >> "$HOME/opened"\n', 0o755);
    // Some clients pass few variables on to a server, which must still find the modules that Deno has cached.
    Deno.mkdirSync(`${home}/.cache`);
    Deno.symlinkSync(denoDir, `${home}/.cache/deno`);
    return desk;
  }

  write(path, content, mode) {
    Deno.mkdirSync(dirname(`${this.home}/${path}`), { recursive: true });
    const text = typeof content === "string" ? content : JSON.stringify(content);
    Deno.writeTextFileSync(`${this.home}/${path}`, text, { mode });
  }

  /** What `connect` printed under the heading that names this client. */
  entryFor(client) {
    const parts = this.printed.trim().split("\n\n");
    return parts[parts.findIndex((part) => part.endsWith(":") && part.includes(client)) + 1];
  }

  /** Runs a line in a terminal, and resolves to what that showed. With `signsIn` the human approves meanwhile. */
  async type(line, { signsIn } = {}) {
    const child = new Deno.Command("script", {
      args: ["--quiet", "--return", "--command", line, "/dev/null"],
      ...{ cwd: this.home, env: this.env, clearEnv: true, stdin: "piped", stdout: "piped" },
      signal: AbortSignal.timeout(120_000),
    }).spawn();
    let shown = "";
    const reading = (async () => {
      for await (const text of child.stdout.pipeThrough(new TextDecoderStream())) shown += text;
    })();
    try {
      if (signsIn) await this.approve(() => shown);
      const [{ code }] = await Promise.all([child.status, reading]);
      assert.equal(code, 0);
      return stripVTControlCharacters(shown);
    } catch (error) {
      await Promise.try(() => child.kill()).catch(() => {});
      throw new Error(`${line}\n${error.message}\n${shown}`);
    }
  }

  /** Follows the address that the client has opened or shown, approves, and takes the answer back to the client. */
  async approve(shown = () => "") {
    const { service, home } = this;
    const pattern = new RegExp(`${service.origin}/authorize\\?[!-~]+(?=[^!-~])`);
    const [address] = await until(() => pattern.exec(Deno.readTextFileSync(`${home}/opened`) + shown()), "a sign-in");
    const { redirect } = await service.consent(await service.open(address));
    assert.match(redirect.hostname, /^(localhost|127\.0\.0\.1)$/);
    await (await fetch(redirect, { redirect: "manual" })).text();
    await until(() => service.sql("SELECT 1 FROM oauth_secrets WHERE kind = 'access'").length > 0, "it takes a token");
  }
}
