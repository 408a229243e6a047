/** What the demo's agent asks for, on each database that it can play on. */
export const SHOP = {
  read: { sql: "SELECT name, count(*) AS orders FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY c.id" },
  insert: { table: "customers", data: { name: "New Shop" } },
  broadDelete: { table: "customers", where: "city IS NOT NULL" },
  narrowDelete: { table: "customers", where: "name = 'Test Account'" },
  task: {
    statements: [
      { sql: "UPDATE orders SET cents = round(cents * 1.1) WHERE status = 'open'" },
      { sql: "UPDATE orders SET customer_id = ? WHERE customer_id = ?", params: [2, 3] },
      { sql: "DELETE FROM customers WHERE id = 3" },
    ],
    reason: "Raise open orders by 10%, and merge Maple Dental into Northside Books",
  },
  check: { sql: "SELECT id, customer_id, cents FROM orders" },
};

/** For the Chinook sample database by Luis Rocha (github.com/lerocha/chinook-database, MIT). */
export const CHINOOK = {
  read: { sql: "SELECT BillingCountry, round(sum(Total), 2) AS sales FROM Invoice GROUP BY 1 ORDER BY 2 DESC LIMIT 3" },
  insert: { table: "Artist", data: { Name: "New Band" } },
  broadDelete: { table: "PlaylistTrack", where: "1" },
  narrowDelete: { table: "Playlist", where: "PlaylistId = 2" },
  task: {
    statements: [
      { sql: "UPDATE Track SET UnitPrice = round(UnitPrice * 1.1, 2) WHERE AlbumId = 1" },
      { sql: "UPDATE Invoice SET CustomerId = ? WHERE CustomerId = ?", params: [1, 2] },
      { sql: "DELETE FROM Customer WHERE CustomerId = 2" },
    ],
    reason: "Raise the first album's prices by 10%, and merge customer 2 into customer 1",
  },
  check: { sql: "SELECT UnitPrice, (SELECT count(*) FROM Customer) AS customers FROM Track WHERE TrackId = 1" },
};
