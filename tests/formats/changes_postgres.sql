INSERT INTO u(name) VALUES ('Di');
UPDATE o SET weight = 2.5, tags = '{z}' WHERE uid = 2;
DELETE FROM u WHERE id = 1;
UPDATE "Other"."Keys" SET code = 'c' WHERE n = 1;
DELETE FROM bag WHERE a = 1;
DROP TABLE note;
ALTER TABLE u ADD mail text; UPDATE u SET mail = name || '@x.test'; ALTER TABLE u DROP credit;
ALTER TABLE o RENAME mood TO temper; ALTER TABLE o RENAME TO orders; DROP INDEX by_uid;
CREATE TABLE k(id integer PRIMARY KEY); INSERT INTO k VALUES (1); CREATE UNIQUE INDEX k_twice ON k((id * 2)); DROP VIEW names;
