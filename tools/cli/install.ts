import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { NAME } from "../mcp/identity.ts";
import type { Invocation } from "./invocation.ts";
import { permissionFlags, USUAL_HOSTS } from "../server/launch.ts";
import { print } from "./terminal.ts";

/** Installs a copy of the bundle, so that the checkout or the download can be deleted afterwards. */
export async function run({ program, flags, locate }: Invocation): Promise<void> {
  if (!program.entry) throw new Error("This is the standalone binary. Move it to a folder on your PATH.");
  const deno = async (...args: string[]): Promise<void> => {
    const { success, stderr } = await new Deno.Command(program.executable, { args }).output();
    if (!success) throw new Error(`\`deno ${args[0]}\` failed:\n${new TextDecoder().decode(stderr).trim()}`);
  };
  const root = locate(flags.root ?? Deno.env.get("DENO_INSTALL_ROOT") ?? join(homedir(), ".deno"));
  const [source, bundle] = [fileURLToPath(program.entry), join(root, "lib", `${NAME}.js`)];
  Deno.mkdirSync(join(root, "lib"), { recursive: true });
  if (source.endsWith(".ts")) {
    await deno("bundle", "--minify", "--config", join(source, "../deno.json"), "--output", bundle, source);
  } else Deno.writeFileSync(bundle, Deno.readFileSync(source));

  // Where the config and the state will be is not known yet. `serve` gives all file access up before it listens.
  const permissions = permissionFlags(program, { read: true, write: true, net: USUAL_HOSTS })
    // An upgrade can move Deno. Leave to run it is full access already, so naming its path would narrow nothing.
    .map((flag) => flag.startsWith("--allow-run") ? "--allow-run" : flag);
  await deno(
    "install",
    "--global",
    "--force",
    "--no-config",
    "--root",
    root,
    "--name",
    NAME,
    ...permissions,
    bundle,
  );
  print(`Installed ${join(root, "bin", NAME)}. With that folder and deno on your PATH, run \`${NAME} enroll\`.`);
}
