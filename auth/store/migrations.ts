/** Step N takes a file from version N to N + 1. Users hold these files: add a step, never edit a released one. */
export const MIGRATIONS = [
  `
  CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
  CREATE TABLE audit (seq INTEGER PRIMARY KEY, record TEXT NOT NULL, strangers INTEGER NOT NULL DEFAULT 0) STRICT;
  CREATE INDEX audit_by_intent ON audit (record ->> 'intent') WHERE record ->> 'intent' IS NOT NULL;
  CREATE TABLE grants (
    id TEXT PRIMARY KEY, authority TEXT NOT NULL, tokenHash TEXT NOT NULL UNIQUE, database TEXT NOT NULL,
    user TEXT NOT NULL, agent TEXT NOT NULL, scopes TEXT NOT NULL, status TEXT NOT NULL, expiresAt INTEGER,
    ceiling INTEGER, calls INTEGER NOT NULL DEFAULT 0, passkey TEXT
  ) STRICT;
  CREATE TABLE confirmations (
    id TEXT PRIMARY KEY, connection TEXT NOT NULL, tool TEXT NOT NULL, digest TEXT NOT NULL, summary TEXT NOT NULL,
    argumentsKey TEXT NOT NULL, aimKey TEXT NOT NULL, link TEXT NOT NULL, preview TEXT, status TEXT NOT NULL,
    expiresAt INTEGER NOT NULL, passkey TEXT
  ) STRICT;
  CREATE INDEX confirmations_by_connection ON confirmations (connection, expiresAt);
  CREATE TABLE passkeys (
    fingerprint TEXT PRIMARY KEY, credentialId TEXT NOT NULL UNIQUE, publicKey TEXT NOT NULL,
    counter INTEGER NOT NULL, name TEXT NOT NULL, createdAt INTEGER NOT NULL
  ) STRICT;
  CREATE TABLE copies (
    id TEXT PRIMARY KEY, database TEXT NOT NULL, agent TEXT NOT NULL, summary TEXT NOT NULL, status TEXT NOT NULL,
    manifest TEXT, createdAt INTEGER NOT NULL, expiresAt INTEGER NOT NULL
  ) STRICT;
  CREATE TABLE copy_parts (copy TEXT NOT NULL REFERENCES copies ON DELETE CASCADE, part TEXT NOT NULL) STRICT;
  CREATE INDEX copy_parts_by_copy ON copy_parts (copy);
`,
  `
  DROP INDEX IF EXISTS audit_by_intent;
  CREATE INDEX audit_by_intent ON audit (record ->> 'intent') WHERE instr(record, '"intent":') AND json_valid(record);

  ALTER TABLE grants ADD source TEXT NOT NULL DEFAULT '';
  ALTER TABLE grants ADD offer TEXT;
  ALTER TABLE grants ADD person TEXT;
  UPDATE grants SET person = 'owner' WHERE passkey NOTNULL;

  ALTER TABLE passkeys ADD person TEXT NOT NULL DEFAULT 'owner';
  ALTER TABLE passkeys ADD rp TEXT NOT NULL DEFAULT 'localhost';
  CREATE TABLE enrolments (
    secretHash TEXT PRIMARY KEY, person TEXT NOT NULL, user TEXT NOT NULL, expiresAt INTEGER NOT NULL, passkey TEXT
  ) STRICT;

  ALTER TABLE confirmations ADD plan TEXT;
  ALTER TABLE confirmations ADD copy TEXT;
  ALTER TABLE confirmations ADD outcome TEXT;
  UPDATE confirmations SET status = 'withdrawn', preview = NULL WHERE status IN ('waiting', 'approved');
  CREATE TABLE approvals (
    confirmation TEXT NOT NULL REFERENCES confirmations ON DELETE CASCADE, person TEXT NOT NULL, passkey TEXT NOT NULL,
    PRIMARY KEY (confirmation, person)
  ) STRICT;

  ALTER TABLE copies ADD source TEXT NOT NULL DEFAULT '';
  ALTER TABLE copies ADD tool TEXT;
  ALTER TABLE copies ADD connection TEXT;
  ALTER TABLE copy_parts ADD layout INTEGER;
  ALTER TABLE copy_parts ADD kind TEXT;
  ALTER TABLE copy_parts ADD count INTEGER;
  CREATE INDEX copy_parts_by_table ON copy_parts (copy, layout, kind, count);

  CREATE TABLE oauth_clients (id TEXT PRIMARY KEY, metadata TEXT NOT NULL, createdAt INTEGER NOT NULL, usedAt INTEGER) STRICT;
  CREATE TABLE oauth_secrets (
    hash TEXT PRIMARY KEY, kind TEXT NOT NULL, client TEXT NOT NULL, source TEXT NOT NULL, grantId TEXT,
    sealed TEXT, expiresAt INTEGER NOT NULL, usedAt INTEGER
  ) STRICT;
  CREATE INDEX oauth_secrets_by_grant ON oauth_secrets (grantId);
  CREATE INDEX oauth_secrets_by_expiry ON oauth_secrets (expiresAt);
`,
  `
  ALTER TABLE confirmations ADD createdAt INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE confirmations ADD unattended INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE confirmations ADD note TEXT;
  ALTER TABLE confirmations ADD endedBy TEXT;
  ALTER TABLE confirmations ADD endedAt INTEGER;
  ALTER TABLE confirmations ADD progress TEXT;
  ALTER TABLE confirmations ADD aliveUntil INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE confirmations ADD result TEXT;
  ALTER TABLE confirmations ADD delivered INTEGER NOT NULL DEFAULT 0;
  CREATE TABLE declined_rows (
    confirmation TEXT PRIMARY KEY REFERENCES confirmations ON DELETE CASCADE, marks BLOB NOT NULL
  ) STRICT;
  UPDATE confirmations SET createdAt = expiresAt - 900000;
  UPDATE confirmations SET status = 'withdrawn', preview = NULL, outcome = 'The server was upgraded.'
    WHERE status IN ('waiting', 'approved');
  UPDATE confirmations SET status = iif(outcome = 'executed', 'done', iif(outcome ISNULL, 'stopped', 'failed')),
    outcome = iif(outcome ISNULL, 'It is not known whether it ran.', nullif(outcome, 'executed')) WHERE status = 'spent';
  UPDATE confirmations SET status = 'undone' WHERE status = 'done' AND copy IN (SELECT id FROM copies WHERE status = 'restored');
  UPDATE confirmations SET delivered = 1, result = json_object(
    'effect', plan -> 'effect', 'undo_id', (SELECT id FROM copies WHERE id = copy AND status IN ('kept', 'restored')),
    'confirmed_by', coalesce((SELECT group_concat('passkey:' || a.passkey, ', ') FROM approvals AS a WHERE confirmation = id), '')
  ) WHERE status IN ('done', 'undone') AND plan NOTNULL;
  CREATE INDEX confirmations_by_status ON confirmations (status);
  CREATE INDEX confirmations_by_copy ON confirmations (copy);
  CREATE INDEX confirmations_by_digest ON confirmations (digest, createdAt);
  CREATE INDEX confirmations_without_rows ON confirmations (coalesce(endedAt, createdAt))
    WHERE preview ISNULL OR copy ISNULL;

  ALTER TABLE copies ADD undoes TEXT;
  ALTER TABLE copies ADD indexed INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE copy_parts ADD batch INTEGER;
  CREATE INDEX copies_by_time ON copies (createdAt);
  CREATE INDEX copies_by_expiry ON copies (expiresAt);
  CREATE INDEX copies_by_undoes ON copies (undoes) WHERE undoes NOTNULL;
  CREATE INDEX copies_not_indexed ON copies (createdAt) WHERE NOT indexed;
  CREATE INDEX copy_parts_by_batch ON copy_parts (copy, batch) WHERE batch NOTNULL;
  CREATE TABLE copy_batches (
    copy TEXT NOT NULL REFERENCES copies ON DELETE CASCADE, batch INTEGER NOT NULL, manifest TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (copy, batch)
  ) STRICT;
  CREATE TABLE changed_rows (
    mark TEXT NOT NULL, copy TEXT NOT NULL REFERENCES copies ON DELETE CASCADE, PRIMARY KEY (mark, copy)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX changed_rows_by_copy ON changed_rows (copy);
  CREATE TABLE open_commits (
    intent INTEGER PRIMARY KEY, database TEXT NOT NULL, source TEXT NOT NULL, copy TEXT, keeps INTEGER NOT NULL,
    undoes TEXT, confirmation TEXT, aliveUntil INTEGER NOT NULL, batch INTEGER, undoesBatch INTEGER
  ) STRICT;

  ALTER TABLE grants ADD holder TEXT;
  UPDATE grants SET holder = person;
`,
];
