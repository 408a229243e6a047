// @ts-nocheck: the demo borrows this file, and tests carry no type annotations.
// A passkey in software, and the requests that the pages' script would make with it.
import { Buffer } from "node:buffer";
import { createHash, generateKeyPairSync, randomBytes, sign } from "node:crypto";

const sha256 = (data) => createHash("sha256").update(data).digest();
const bytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const text = (data) => Buffer.from(data).toString("base64url");
const [PRESENT, VERIFIED, HAS_KEY] = [1, 4, 64];

export function post(url, body = {}, headers = {}) {
  return fetch(url, {
    method: "POST",
    headers: { origin: new URL(url).origin, ...headers },
    body: JSON.stringify(body),
  })
    .then(async (response) => ({ status: response.status, text: await response.text() }));
}

async function mustPost(url, body) {
  const { status, text } = await post(url, body);
  if (status !== 200) throw new Error(`${status} ${text}`);
  return text;
}

export class Passkey {
  id = text(randomBytes(16));
  #keys = generateKeyPairSync("ec", { namedCurve: "P-256" });

  create({ challenge }, origin) {
    const { x, y } = this.#keys.publicKey.export({ format: "jwk" });
    const [id, px, py] = [this.id, x, y].map((part) => Buffer.from(part, "base64url"));
    // CBOR, by hand: {1: 2, 3: -7, -1: 1, -2: x, -3: y}, and then {fmt: "none", attStmt: {}, authData}.
    const key = bytes([0xa5, 1, 2, 3, 0x26, 0x20, 1, 0x21, 0x58, 32], px, [0x22, 0x58, 32], py);
    const data = bytes(sha256("localhost"), [PRESENT | VERIFIED | HAS_KEY], Buffer.alloc(20), [0, id.length], id, key);
    const object = bytes([0xa3, 0x63], "fmt", [0x64], "none", [0x67], "attStmt", [0xa0, 0x68], "authData", [
      0x58,
      data.length,
    ], data);
    const clientDataJSON = text(JSON.stringify({ type: "webauthn.create", challenge, origin }));
    return {
      id: this.id,
      rawId: this.id,
      type: "public-key",
      response: { clientDataJSON, attestationObject: text(object) },
    };
  }

  assert({ challenge }, origin, { verified = true, rp = "localhost" } = {}) {
    const data = bytes(sha256(rp), [PRESENT | (verified ? VERIFIED : 0)], Buffer.alloc(4));
    const client = JSON.stringify({ type: "webauthn.get", challenge, origin });
    const signature = sign("sha256", bytes(data, sha256(client)), this.#keys.privateKey);
    return {
      id: this.id,
      response: { authenticatorData: text(data), clientDataJSON: text(client), signature: text(signature) },
    };
  }

  async enrol(link, name) {
    const options = JSON.parse(await mustPost(`${link}/creation`, { name }));
    return await mustPost(`${link}/create`, this.create(options, new URL(link).origin));
  }

  async approve(link, form) {
    const options = JSON.parse(await mustPost(`${link}/options`, form));
    return await mustPost(`${link}/approve`, this.assert(options, new URL(link).origin));
  }

  decline(link) {
    return mustPost(`${link}/decline`);
  }
}
