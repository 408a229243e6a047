import assert from "node:assert/strict";
import { filesOfUrl, hostOfUrl, nameOfUrl, parseUrl, withoutPassword } from "../../../db/postgres/url.ts";

Deno.test("a URL gives its name, host and files, and a bad one is refused without its password", () => {
  const url = "postgresql://gate:p%40ss@[::1]/my%20shop?sslmode=verify-full&sslrootcert=/a/ca.pem";
  assert.deepEqual([nameOfUrl(url), hostOfUrl(url), filesOfUrl(url)], [
    "postgres://gate@[::1]:5432/my%20shop",
    "[::1]:5432",
    ["/a/ca.pem"],
  ]);
  for (
    const rest of [
      "gate:12/hunter2@h/db",
      "gate:hunter2#@h/db",
      "gate:1?hunter2@h/db",
      "gate:hunter2%@h/db",
      "gate:hunter2@/db",
      "gate:hunter2@a,b/db",
      "gate@h/db?hunter2",
    ]
  ) {
    assert.throws(
      () => nameOfUrl(`postgres://${rest}`),
      ({ message }) => /PostgreSQL URL/.test(message) && !message.includes("hunter2"),
    );
  }
});

Deno.test("the URLs that providers and frameworks print name their database, and are shown without the password", () => {
  for (
    const [url, name] of [
      ["postgresql://o:hush@ep-1-pooler.test/db?sslmode=require&channel_binding=require", "o@ep-1-pooler.test:5432/db"],
      ["postgres://o:hush@h/db?options=endpoint%3Dep-1&connect_timeout=15", "o@h:5432/db"],
      ["postgres://o.ref:hush@h:6543/db?sslmode=require&supa=base-pooler.x&pgbouncer=true", "o.ref@h:6543/db"],
      ["postgresql://o:hush@h/db?schema=public&connection_limit=5&pool_timeout=2", "o@h:5432/db"],
      [" postgresql+psycopg2://o:hush@H/db\n", "o@h:5432/db"],
      ["postgresql+asyncpg://o:hush@h/db?ssl=require", "o@h:5432/db"],
      ["jdbc:postgresql://h:5433/db?user=o&password=hush&currentSchema=app", "o@h:5433/db"],
      ["postgresql://o:hush@/db?host=/var/run/postgresql/", "o@%2Fvar%2Frun%2Fpostgresql:5432/db"],
      ["postgresql://o:hush@localhost/db?host=/cloudsql/p:r:i", "o@%2Fcloudsql%2Fp%3Ar%3Ai:5432/db"],
      ["postgresql://o:hush@%2FTmp:5433/db", "o@%2FTmp:5433/db"],
      ["postgresql:///?host=h&port=5433&dbname=db&user=o&password=hush", "o@h:5433/db"],
    ]
  ) {
    const shown = withoutPassword(url);
    assert.deepEqual([nameOfUrl(url), parseUrl(url).password], [`postgres://${name}`, "hush"]);
    assert.deepEqual(parseUrl(shown), { ...parseUrl(url), password: undefined });
    assert.equal(nameOfUrl(nameOfUrl(url)), nameOfUrl(url));
    assert.doesNotMatch(shown, /hush/);
  }
});

Deno.test("each client's way to ask for a checked certificate gets one", () => {
  const tls = (options) => {
    const { sslmode, files } = parseUrl(`postgres://o@h/db?${options}`);
    return [sslmode, files.sslrootcert];
  };
  assert.deepEqual(tls("sslrootcert=system"), ["verify-full", "system"]);
  assert.deepEqual(tls("sslaccept=strict&sslcert=ca.pem"), ["verify-full", "ca.pem"]);
  assert.deepEqual(tls("ssl=true"), ["verify-full", undefined]);
  assert.deepEqual(tls("sslmode=require&sslcert=me.pem&sslkey=me.key"), ["require", undefined]);
});

Deno.test("an option that is not supported is named, unless it may be part of the password", () => {
  for (
    const [rest, why] of [
      ["o:hush@h/db?sslmod=require", /"sslmod".*Did you mean "sslmode"/],
      ["o:hush@h/db?sslcrl=a.crl", /"sslcrl", which is not supported/],
      ["o:hush@h/db?sslmode=hush", /sslmode.*verify-full/],
      ["o:hush@h/db?gssencmode=require", /gssencmode/],
      ["o:hush@h/db?connect_timeout=soon", /connect_timeout/],
      ["o:hush@h/db?options=-hush", /`options`/],
      ["o:[YOUR-PASSWORD]@h/db", /placeholder/],
      ["o@h/db?password=a&hush=b", /not known/],
      ["o:a@b?hush=c@h/db", /not known/],
    ]
  ) assert.throws(() => nameOfUrl(`postgres://${rest}`), ({ message }) => why.test(message) && !/hush/.test(message));
});
