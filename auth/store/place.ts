/**
 * SQLite goes on writing to a file that was deleted, and says that all is well. A server has given up the permission
 * to look at paths, so it asks the handles that it holds.
 *
 * `file` is never closed: closing any handle on a file drops the locks that SQLite holds on it in this process.
 */
export function watchPlace(folder: string, file: Deno.FsFile): () => boolean {
  // Windows opens no folder, and lets nobody remove or move an open file.
  if (Deno.build.os === "windows") return () => true;
  const directory = Deno.openSync(folder);
  let known = directory.statSync();
  let moved = false;
  return () => {
    const now = directory.statSync();
    // A move is the one thing that touches a folder and changes neither its entries nor its permissions.
    moved ||= Number(now.ctime) !== Number(known.ctime) && Number(now.mtime) === Number(known.mtime) &&
      now.mode === known.mode && now.uid === known.uid && now.gid === known.gid;
    known = now;
    return !moved && file.statSync().nlink !== 0;
  };
}
