/** WebAuthn. The relying party is the host name of the page. The library is slow to load, so it loads with the first ceremony. */
import { Buffer } from "node:buffer";
import type { RegistrationResponseJSON } from "@simplewebauthn/server";
import type { Proof } from "../audit/record.ts";
import { randomId, sha256 } from "../digest.ts";

/** ES256 and RS256, which every authenticator offers and every language can verify. */
const ALGORITHMS = [-7, -257];
const TIMEOUT_MS = 120_000;

export interface Credential {
  credentialId: string;
  /** A COSE key, as base64url. */
  publicKey: string;
  counter: number;
}

export type Assertion = Pick<Proof, "authenticator_data" | "client_data" | "signature">;

const encode = (hex: string): string => Buffer.from(hex, "hex").toString("base64url");

export function fingerprintOf(publicKey: string): string {
  return sha256(Buffer.from(publicKey, "base64url")).slice(0, 32);
}

/** The challenge that an answer says it is for. Only `verifyAssertion` makes that a fact. */
export function challengeIn(clientData: string): string {
  const [, challenge = ""] = /"challenge":\s*"([\w-]+)"/.exec(Buffer.from(clientData, "base64url").toString()) ?? [];
  return Buffer.from(challenge, "base64url").toString("hex");
}

function descriptorsOf(credentials: Credential[]): object[] {
  return credentials.map(({ credentialId }) => ({ type: "public-key", id: credentialId }));
}

/** Challenges are hex throughout. */
export function creationOptions(
  challenge: string,
  rp: string,
  { person, name }: { person: string; name: string },
  enrolled: Credential[],
): object {
  return {
    challenge: encode(challenge),
    rp: { id: rp, name: "Demo Database MCP" },
    // A new user handle each time, or the authenticator would overwrite a passkey that another state folder relies on.
    user: { id: encode(randomId("")), name: `${name} (Demo Database MCP)`, displayName: person },
    excludeCredentials: descriptorsOf(enrolled),
    pubKeyCredParams: ALGORITHMS.map((alg) => ({ type: "public-key", alg })),
    authenticatorSelection: { residentKey: "preferred", userVerification: "required" },
    attestation: "none",
    timeout: TIMEOUT_MS,
  };
}

export function requestOptions(challenge: string, rp: string, credentials: Credential[]): object {
  return {
    challenge: encode(challenge),
    rpId: rp,
    allowCredentials: descriptorsOf(credentials),
    userVerification: "required",
    timeout: TIMEOUT_MS,
  };
}

export async function verifyCreation(
  response: unknown,
  expected: { challenge: string; origin: string },
): Promise<Credential | undefined> {
  const { verifyRegistrationResponse } = await import("@simplewebauthn/server");
  const result = await verifyRegistrationResponse({
    response: response as RegistrationResponseJSON,
    expectedChallenge: encode(expected.challenge),
    expectedOrigin: expected.origin,
    expectedRPID: new URL(expected.origin).hostname,
    requireUserVerification: true,
    supportedAlgorithmIDs: ALGORITHMS,
  }).catch(() => undefined);
  if (!result?.verified) return undefined;
  const { id, publicKey, counter } = result.registrationInfo.credential;
  return { credentialId: id, publicKey: Buffer.from(publicKey).toString("base64url"), counter };
}

/** Returns the authenticator's new counter. With no `origin`, as for an old record, any port of its host will do. */
export async function verifyAssertion(
  { authenticator_data, client_data, signature }: Assertion,
  expected: { challenge: string; publicKey: string; counter: number; rp: string; origin?: string },
): Promise<number | undefined> {
  const { verifyAuthenticationResponse } = await import("@simplewebauthn/server");
  const claimed = /"origin":"(https?:\/\/([^":]+)(:\d+)?)"/.exec(Buffer.from(`${client_data}`, "base64url").toString());
  const isOwn = claimed?.[2] === expected.rp && (expected.rp === "localhost" || claimed[1]!.startsWith("https:"));
  // The library takes an id only to hand it back. The key is what identifies the passkey.
  const id = "AA";
  const result = await verifyAuthenticationResponse({
    response: {
      id,
      rawId: id,
      type: "public-key",
      clientExtensionResults: {},
      response: { authenticatorData: authenticator_data, clientDataJSON: client_data, signature },
    },
    credential: { id, publicKey: Buffer.from(expected.publicKey, "base64url"), counter: expected.counter },
    expectedChallenge: encode(expected.challenge),
    expectedOrigin: expected.origin ?? (isOwn ? claimed![1]! : []),
    expectedRPID: expected.rp,
    requireUserVerification: true,
  }).catch(() => undefined);
  // Most faults throw, but a wrong signature is only a false flag.
  return result?.verified ? result.authenticationInfo.newCounter : undefined;
}
