// Real Chromium, with a virtual authenticator in place of the human's finger.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { startTask } from "./process.ts";
import { World } from "./world.ts";

const executablePath = Deno.env.get("CHROMIUM") ?? Deno.env.get("PATH").split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)))
  .find(existsSync);

export const HOSTILE = `<img src=x onerror=alert(1)>"'</td>&amp;`;

export class Human {
  /** Script errors, dialogs and policy violations, of which a test must cause none. */
  faults = [];

  /** Each has a browser profile and an authenticator of their own. */
  static async arrive(browser, authenticator = {}) {
    const human = new Human();
    const page = human.page = await browser.newPage({ viewport: { width: 900, height: 500 } });
    page.on("pageerror", (error) => human.faults.push(error.message));
    page.on("dialog", (dialog) => (human.faults.push(dialog.message()), dialog.dismiss()));
    page.on("console", (message) => /Content Security/.test(message.text()) && human.faults.push(message.text()));
    const session = await page.context().newCDPSession(page);
    await session.send("WebAuthn.enable");
    const { authenticatorId } = await session.send("WebAuthn.addVirtualAuthenticator", {
      options: {
        protocol: "ctap2",
        transport: "internal",
        hasResidentKey: true,
        hasUserVerification: true,
        isUserVerified: true,
        ...authenticator,
      },
    });
    human.setVerified = (isUserVerified) =>
      session.send("WebAuthn.setUserVerified", { authenticatorId, isUserVerified });
    return human;
  }

  press(name) {
    return this.page.getByRole("button", { name, exact: true }).click();
  }

  sees(text) {
    return this.page.getByText(text).first().waitFor({ timeout: 20_000 });
  }

  async follow(name, within = this.page) {
    await Promise.all([this.page.waitForEvent("load"), within.getByRole("link", { name }).first().click()]);
  }

  /** After the first person, a `sponsor` vouches for each. */
  async enrol(world, person = "owner", sponsor) {
    await using enrolment = await startTask(["enroll", "--name", person, "--config", world.configFile]);
    await this.page.goto(enrolment.link);
    await this.shoot("enrol");
    await this.press("Create passkey");
    await this.sees(sponsor ? "One more step" : "Passkey created");
    await sponsor?.page.goto(enrolment.link);
    await sponsor?.press("Approve");
    await sponsor?.sees(`${person}'s passkey can now approve`);
    await enrolment.status;
  }

  async grant(agent, scopes = ["db:write", "db:delete", "db:schema"]) {
    const { link, token } = await agent.refused("authorization_required", "list_tables");
    await this.page.goto(link);
    for (const scope of scopes) {
      await this.page.getByLabel(scope, { exact: true }).check();
    }
    await this.shoot("grant");
    await this.press("Approve");
    await this.sees("Access granted");
    return Object.assign(agent, { token });
  }

  async approve({ link }) {
    await this.page.goto(link);
    await this.press("Approve");
    await this.sees("Tell the agent to go on");
  }

  /** Approves without opening the page, which is quicker. The tab must show some page of the product. */
  async signs(link, form) {
    const { pathname } = new URL(link);
    await this.page.evaluate(async (args) => void await (await import("/page.js")).sign(...args), [pathname, form]);
  }

  /** On a phone and on a wide screen, nothing may stick out at the side. */
  async fits(name) {
    for (const [size, width] of [["phone", 375], ["wide", 1280]]) {
      await this.page.setViewportSize({ width, height: 700 });
      await this.shoot(`${name}-${size}`);
      assert.equal(await this.page.evaluate(() => document.documentElement.scrollWidth), width, name);
    }
  }

  /** With SCREENSHOTS set to a folder, saves the page there, light and dark. */
  async shoot(name) {
    const folder = Deno.env.get("SCREENSHOTS");
    for (const colorScheme of folder ? ["dark", "light"] : []) {
      await this.page.emulateMedia({ colorScheme });
      await this.page.screenshot({ path: `${folder}/${name}-${colorScheme}.png`, fullPage: true });
    }
  }
}

/** A test whose human has enrolled a passkey in Chromium. `options.skip` is a further reason not to run it. */
export function browserTest(name, options, body) {
  const absent = !executablePath && !Deno.env.get("REQUIRE_CHROMIUM") && "no Chromium on PATH or in CHROMIUM";
  const skip = absent || options.skip;
  Deno.test(skip ? `${name} (skipped: ${skip})` : name, { ignore: Boolean(skip) }, async (context) => {
    const { chromium } = await import("playwright-core");
    const args = ["--disable-background-networking", "--disable-component-update", "--disable-sync"];
    await using world = await World.create({ ...options, prepared: false });
    const browser = world.adopt(await chromium.launch({ executablePath, args }), (browser) => browser.close());
    const human = await Human.arrive(browser, options.authenticator);
    await human.enrol(world);
    await body(world, human, browser, context);
    if (human.faults.length > 0) throw new Error(human.faults.join("\n"));
  });
}
