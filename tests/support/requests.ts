// Following one request, also while no server is there to ask.
import { Store } from "../../auth/store/store.ts";
import { until } from "./process.ts";

export function approveAndRun(world, { link }) {
  return world.passkey.approve(link, { run: true });
}

export function stateOf(world, { attestation }) {
  using store = new Store(world.stateDir);
  return store.confirmations.byId(attestation);
}

export async function reaches(world, asked, state) {
  await until(() => stateOf(world, asked).state === state).catch(() => {
    const { state: actual, outcome } = stateOf(world, asked);
    throw new Error(`It is ${actual}, not ${state}. ${outcome} ${world.log}`);
  });
  return stateOf(world, asked);
}
