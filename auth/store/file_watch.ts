import { fstatSync, openSync, statSync } from "node:fs";

/**
 * SQLite goes on writing to a file that was deleted, and says that all is well. A server has given up the permission
 * to look at paths, so this asks the descriptors that it holds. It creates the file if need be.
 *
 * The file's descriptor is never closed: closing any one drops the locks that SQLite holds in this process.
 */
export function watchFile(folder: string, path: string): (thorough: boolean) => boolean {
  const file = openSync(path, "a", 0o600);
  // Windows opens no folder, and lets nobody remove or move an open file.
  if (Deno.build.os === "windows") return () => true;
  const directory = openSync(folder, "r");
  let known = fstatSync(directory);
  let moved = false;
  return (thorough) => {
    const now = thorough ? fstatSync(directory) : known;
    // A move touches a folder, and changes neither its entries nor its permissions.
    moved ||= now.ctimeMs !== known.ctimeMs && now.mtimeMs === known.mtimeMs && now.mode === known.mode &&
      now.uid === known.uid && now.gid === known.gid;
    known = now;
    // An owner's command may still look, and so also notices a file that was moved aside.
    const mayLook = thorough && Deno.permissions.querySync({ name: "read", path }).state === "granted";
    moved ||= mayLook && statSync(path, { throwIfNoEntry: false })?.ino !== fstatSync(file).ino;
    return !moved && fstatSync(file).nlink !== 0;
  };
}
