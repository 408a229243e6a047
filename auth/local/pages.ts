import type { Store } from "../store.ts";
import type { Routes } from "../web/site.ts";
import { Ceremonies } from "./ceremony.ts";
import { confirmRoutes } from "./confirm_page.ts";
import { grantRoutes } from "./grant_page.ts";

/** The pages that an agent's links lead to. Enrolment is not among them, or an agent could enrol a key of its own. */
export function approvalRoutes(store: Store): Routes {
  const ceremonies = new Ceremonies(store);
  return { ...grantRoutes(store, ceremonies), ...confirmRoutes(store, ceremonies) };
}
