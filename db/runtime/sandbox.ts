const KINDS = ["read", "write", "net", "env", "run", "sys", "ffi", "import"] as const;

/** Gives up every other kind of permission for good. Files, pipes and children that are already open keep working. */
export function keepOnly(...kept: (typeof KINDS)[number][]): void {
  for (const name of KINDS) if (!kept.includes(name)) Deno.permissions.revokeSync({ name });
}

/** Asks the runtime which of these permissions this process holds. */
export function held(probes: Record<string, Deno.PermissionDescriptor>): string[] {
  return Object.keys(probes).filter((name) => Deno.permissions.querySync(probes[name]!).state === "granted");
}
