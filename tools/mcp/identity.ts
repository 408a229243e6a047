import manifest from "../../deno.json" with { type: "json" };

export const NAME = "demo-database-mcp";
export const VERSION: string = manifest.version;
