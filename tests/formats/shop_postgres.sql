CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TABLE u(id integer PRIMARY KEY GENERATED ALWAYS AS IDENTITY, name text NOT NULL, email text UNIQUE, credit numeric(8, 2));
INSERT INTO u(name, email, credit) VALUES ('Ada', 'a@x.test', 10.50), ('Bo', NULL, 'NaN'), ('Cy', NULL, NULL);
CREATE TABLE o(id serial PRIMARY KEY, uid integer REFERENCES u ON DELETE CASCADE, raw bytea, tags text[], doc jsonb,
  at timestamptz, weight float8, mood mood);
INSERT INTO o(uid, raw, tags, doc, at, weight, mood) VALUES
  (1, '\x00ff', '{a,"b c"}', '{"n": 9007199254740993}', '2024-02-29 23:59:59.123456+00', 0.1, 'calm'),
  (1, NULL, NULL, 'null', 'infinity', '-0', NULL), (2, '', '{}', NULL, NULL, 1e300, 'cross');
CREATE INDEX by_uid ON o(uid);
CREATE TABLE bag(a integer, b text);
INSERT INTO bag VALUES (1, 'x'), (1, 'x'), (2, 'y');
CREATE SCHEMA "Other";
CREATE TABLE "Other"."Keys"(code text, n integer, v text, PRIMARY KEY (code, n));
INSERT INTO "Other"."Keys" VALUES ('a', 1, 'one'), ('b', 2, 'two');
CREATE TABLE note(id serial PRIMARY KEY, uid integer REFERENCES u, body text CHECK (body <> '') DEFAULT 'none');
INSERT INTO note(uid, body) VALUES (2, 'call'), (3, 'write');
CREATE INDEX by_body ON note(lower(body));
COMMENT ON TABLE note IS 'Notes';
CREATE VIEW names AS SELECT id, name FROM u;
