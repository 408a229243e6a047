/** The sources as OAuth sees them: each is a resource with an address of its own (RFC 8707). */
import type { GateSetup } from "../gate/call_context.ts";

export type Resource = Pick<GateSetup, "authority" | "subject" | "notify">;

export function pathOf(source: string): string {
  return source ? `/mcp/${source}` : "/mcp";
}

export class Resources {
  constructor(readonly origin: string, readonly all: Resource[]) {}

  /** A source that is alone also answers at `/mcp`. Each path may be written with a slash at its end. */
  pathsOf({ subject }: Resource): string[] {
    const paths = new Set([pathOf(subject.source), ...this.all.length === 1 ? ["/mcp"] : []]);
    return [...paths].flatMap((path) => [path, `${path}/`]);
  }

  named(source: string): Resource | undefined {
    return this.all.find(({ subject }) => subject.source === source);
  }

  /** Those that a `resource` parameter can mean. Some clients send none, or only the origin. */
  meantBy(parameter: string = this.origin): Resource[] {
    const address = URL.parse(parameter)?.href.replace(/\/$/, "");
    if (address === this.origin) return this.all;
    return this.all.filter((resource) => this.pathsOf(resource).some((path) => this.origin + path === address));
  }
}
