/** Who must approve is signed into a request, so one that was asked under another policy can no longer run. */
import type { Subject } from "../authority.ts";
import type { Confirmation } from "../store/request.ts";
import type { Store } from "../store/store.ts";

const OUTDATED = "The owner has changed who must approve since it was asked.";

/** What today's config says of a source. Its database's name is known only once that has been opened. */
type Today = Pick<Subject, "source" | "approvers" | "approvals"> & { database?: string };

function isOutdated({ plan }: Confirmation, { approvals, approvers }: Today): boolean {
  return plan?.approvals !== approvals || String(plan.approvers?.toSorted()) !== String(approvers?.toSorted());
}

/** Those of one grant, or of the whole source. */
export function withdrawOutdated({ confirmations, grants }: Store, today: Today, only?: string): void {
  for (const request of confirmations.open(only).filter((request) => isOutdated(request, today))) {
    const { database, source } = grants.byId(request.connection)!;
    if (source !== today.source || database !== (today.database ?? database)) continue;
    confirmations.settle(request, "withdrawn", { outcome: OUTDATED });
  }
}
