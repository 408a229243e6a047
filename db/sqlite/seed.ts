import { DatabaseSync } from "node:sqlite";

const SHOP = `
  CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT UNIQUE, city TEXT);
  CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers (id) ON DELETE CASCADE,
    item TEXT NOT NULL,
    cents INTEGER NOT NULL CHECK (cents >= 0),
    status TEXT NOT NULL DEFAULT 'open'
  );
  CREATE INDEX orders_by_customer ON orders (customer_id);
  INSERT INTO customers VALUES
    (1, 'Harbour Cafe', 'harbour@example.com', 'Lisbon'),
    (2, 'Northside Books', 'northside@example.com', 'Leeds'),
    (3, 'Maple Dental', 'maple@example.com', 'Toronto'),
    (4, 'Test Account', NULL, NULL);
  INSERT INTO orders VALUES
    (1, 1, 'Kettle', 4900, 'paid'),
    (2, 1, 'Cups, box of 24', 7200, 'paid'),
    (3, 2, 'Reading lamp', 3500, 'open'),
    (4, 2, 'Bookends', 1800, 'cancelled'),
    (5, 3, 'Wall clock', 2400, 'paid'),
    (6, 4, 'Sample item', 0, 'cancelled'),
    (7, 4, 'Sample item', 0, 'cancelled');
`;

/** Makes a small made-up shop. Returns false, having touched nothing, if the file exists. */
export function seed(path: string): boolean {
  try {
    Deno.openSync(path, { write: true, createNew: true }).close();
  } catch (error) {
    if (error instanceof Deno.errors.AlreadyExists) return false;
    throw new Error(`Cannot create ${path}: ${(error as Error).message}. Choose a writable folder with --db.`);
  }
  using db = new DatabaseSync(path, { timeout: 5000 });
  db.exec(`BEGIN; ${SHOP} COMMIT`);
  return true;
}
