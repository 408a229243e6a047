/** What a schema change will do to the running application, from the locks that it took and the files that it wrote. */
import type { Relation } from "../catalog.ts";
import type { Observation } from "../change/observe.ts";
import { wasRewritten } from "../change/unreadable.ts";
import { wordsOf } from "../sql_text.ts";
import { describeSize, sizeOfTable } from "./size.ts";

const FILL = "fill it with batch_rows";
/** Each holds only for a table that the server locked, and some only for one that it rewrote. */
const SAFER_FORMS: { form: RegExp; rewrites?: true; advice: string }[] = [
  { form: /^create (unique )?index /, advice: "CREATE INDEX CONCURRENTLY, sent on its own, does not block writes." },
  { form: /^drop index /, advice: "DROP INDEX CONCURRENTLY, sent on its own, blocks nothing." },
  {
    form: / add (constraint \S+ )?(foreign key|check) (?!.* not valid)/,
    advice: "Add the constraint NOT VALID, then VALIDATE CONSTRAINT in another change, which blocks nothing.",
  },
  {
    form: / add (constraint \S+ )?(unique|primary key) (?!using index)/,
    advice: "Build the key's index with CREATE UNIQUE INDEX CONCURRENTLY, then add the constraint USING INDEX.",
  },
  {
    form: / set not null/,
    advice: "SET NOT NULL reads no rows once a CHECK (… IS NOT NULL) has been added NOT VALID and then validated.",
  },
  { form: / type /, rewrites: true, advice: `Add a column of the new type, ${FILL}, and drop the old one.` },
  {
    form: / add .*(default|serial|generated)/,
    rewrites: true,
    advice: `Add the column bare, ${FILL}, then set its default.`,
  },
];
/** Of a statement that has not run, the server has taken no lock to ask about. */
const BLOCKS_ONLY_WRITES = /^create |^alter table [^,]* foreign key (?!.* , (add|alter|drop) )/;

interface Impact {
  blocksReads: boolean;
  scans?: boolean;
  rewrites?: boolean;
}

function impactsOf({ before, after, blocked, locked, notes, redefinitions }: Observation): Map<Relation, Impact> {
  const impacts = new Map<Relation, Impact>();
  for (const oid of redefinitions.length > 0 || locked.size > 0 ? blocked : []) {
    const table = before.catalog.get(oid);
    if (!table || !/^(table|materialized view)$/.test(table.kind) || before.hidden.hasTable(table)) continue;
    impacts.set(table, { blocksReads: locked.has(oid), rewrites: wasRewritten(oid, before.catalog, after.catalog) });
  }
  for (const { table, sql, rewrites } of notes.postponed) {
    const known = impacts.get(table);
    impacts.set(table, {
      blocksReads: known?.blocksReads || !BLOCKS_ONLY_WRITES.test(wordsOf(sql).join(" ")),
      rewrites: known?.rewrites || rewrites,
      scans: true,
    });
  }
  return impacts;
}

/** Call this once the rehearsal is rolled back. It leaves a transaction open. */
export async function reportLocks(observation: Observation): Promise<string[]> {
  const { before: { connection }, notes } = observation;
  const impacts = [...impactsOf(observation)].sort(([a], [b]) => a.name < b.name ? -1 : 1);
  if (impacts.length === 0) return [];
  await connection.run(connection.begin("READ ONLY"));
  const tablesByImpact = new Map<string, string[]>();
  for (const [{ oid, name }, { blocksReads, scans, rewrites }] of impacts) {
    const work = rewrites ? " and rewritten" : scans ? ", while all rows are read" : ", and not rewritten";
    const impact = `Locked against ${blocksReads ? "reads and writes" : "writes"} until it commits${work}`;
    tablesByImpact.getOrInsert(impact, []).push(`${name} (${describeSize(await sizeOfTable(connection, oid))})`);
  }
  const advice = notes.statements.flatMap((words) => {
    const concerned = impacts.filter(([{ bareName }]) => words.includes(bareName) || words[0] === "drop");
    return SAFER_FORMS.filter(({ form, rewrites, advice }) =>
      /^(create|alter|drop)$/.test(words[0]!) && form.test(`${words.join(" ")} `) &&
      concerned.some(([table, impact]) =>
        (!rewrites || impact.rewrites) && !(table.partitioned && /CONCURRENTLY/.test(advice))
      )
    );
  });
  return [
    ...[...tablesByImpact].map(([impact, tables]) => `${impact}: ${tables.join(", ")}.`),
    ...[...new Set(advice)].map(({ advice }) => `Safer on a busy table: ${advice}`),
  ];
}
