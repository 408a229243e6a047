// The owner's console, in a browser and without one.
import { post } from "./passkey.ts";
import { startTask } from "./process.ts";

const start = async (world) => world.use(await startTask(["console", "--config", world.configFile]));

/** `view` resolves to the markup of each part. */
export async function consoleOf(world) {
  const { link } = await start(world);
  const headers = { authorization: `Bearer ${(await post(`${link}/open`)).text}` };
  const send = (step, body) => post(`${link}/${step}`, body, headers);
  const read = async (path) => await (await fetch(new URL(path, link), { headers })).text();
  return { link, send, read, view: async (query) => JSON.parse((await send("view", query)).text) };
}

export class ConsoleTab {
  static async open(world, human) {
    const tab = Object.assign(new ConsoleTab(), { human, page: human.page, task: await start(world) });
    await tab.page.setViewportSize({ width: 1280, height: 700 });
    await tab.page.goto(tab.task.link);
    await tab.settled();
    return tab;
  }

  settled() {
    return this.page.locator("[data-list]:not([aria-busy])").waitFor();
  }

  async follow(name, within = this.page) {
    await this.human.follow(name, within);
    if (new URL(this.page.url()).pathname.startsWith("/console")) await this.settled();
  }

  go(place) {
    return this.follow(place, this.page.getByRole("navigation", { name: "Console" }));
  }

  /** Resolves to the text of each row, once the list shows what these fields ask for. */
  async filter(fields = {}) {
    for (const [label, value] of Object.entries(fields)) await this.page.getByLabel(label, { exact: true }).fill(value);
    await this.settled();
    return await this.page.locator("[data-list] > .list:first-child tbody tr").allInnerTexts();
  }
}
