import type { Store } from "../store/store.ts";
import type { Routes } from "./site.ts";
import { Ceremonies } from "../local/ceremony.ts";
import { confirmRoutes } from "./pages/confirm.ts";
import { grantRoutes } from "./pages/grant.ts";

/** The pages that an agent's links lead to. Enrolment is not among them, or an agent could enrol a key of its own. */
export function approvalRoutes(store: Store): Routes {
  const ceremonies = new Ceremonies(store);
  return { ...grantRoutes(store, ceremonies), ...confirmRoutes(store, ceremonies) };
}
