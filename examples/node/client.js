// Reads records as lines of JSON, and writes a line with each one's forecast or error:
//   echo '{"id": "a1", "answers": {"age": 45}}' | node client.js
// With --group it writes one line, for the records as a team.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import { parseArgs, promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const PROTO = fileURLToPath(new URL("../../proto/poissa/v1/absence.proto", import.meta.url));
const LOOPBACK = /^(127\.0\.0\.1|localhost|\[::1\]):\d+$/;
const VALUE_FIELDS = { number: "numberValue", string: "stringValue", boolean: "boolValue" };

function connect(address, caFile) {
  // Without `defaults`, a zero or an empty list would be left out of the replies.
  const { poissa } = grpc.loadPackageDefinition(protoLoader.loadSync(PROTO, { defaults: true }));
  const credentials =
    !caFile && LOOPBACK.test(address)
      ? grpc.credentials.createInsecure()
      : grpc.credentials.createSsl(caFile ? readFileSync(caFile) : null);
  return new poissa.v1.AbsenceService(address, credentials);
}

// Answers travel as a google.protobuf.Struct. An unanswered question is left out.
function toRecord({ id = "", answers }) {
  const fields = Object.entries(answers)
    .filter(([, answer]) => answer !== null)
    .map(([question, answer]) => {
      if (!(typeof answer in VALUE_FIELDS)) throw new TypeError();
      return [question, { [VALUE_FIELDS[typeof answer]]: answer }];
    });
  return { id: String(id), answers: { fields: Object.fromEntries(fields) } };
}

async function* readRecords() {
  let number = 0;
  for await (const line of createInterface({ input: process.stdin, crlfDelay: Infinity })) {
    number += 1;
    if (!line.trim()) continue;
    let record;
    try {
      record = toRecord(JSON.parse(line.trim()));
    } catch {
      // The parser's own message would quote the answers.
      throw new Error(`line ${number}: expected {"answers": {QUESTION: number, text or boolean}}`);
    }
    yield record;
  }
}

// Sends and receives at once: the server stops reading while its replies go unread.
async function forecastEach(client, metadata, fields) {
  const call = client.predictStream(metadata);
  async function* requests() {
    for await (const record of readRecords()) yield { records: [record], ...fields };
  }
  async function* lines() {
    for await (const { modelVersion, results } of call) {
      for (const result of results) yield `${JSON.stringify({ modelVersion, ...result })}\n`;
    }
  }
  await Promise.all([pipeline(requests, call), pipeline(lines, process.stdout)]);
}

async function forecastGroup(client, metadata, fields) {
  const records = [];
  for await (const record of readRecords()) records.push(record);
  const call = promisify(client.forecastGroup).bind(client);
  const reply = await call({ records, ...fields }, metadata, { deadline: Date.now() + 30_000 });
  console.log(JSON.stringify(reply));
}

try {
  const { values: flags } = parseArgs({
    options: {
      // A name, because TLS in Node.js wants no bare address.
      server: { type: "string", default: "localhost:50051" },
      "tls-ca": { type: "string" },
      "token-file": { type: "string" },
      model: { type: "string" },
      effects: { type: "boolean" },
      group: { type: "boolean" },
    },
  });
  const client = connect(flags.server, flags["tls-ca"]);
  const metadata = new grpc.Metadata();
  if (flags["token-file"]) {
    metadata.set("authorization", `Bearer ${readFileSync(flags["token-file"], "utf8").trim()}`);
  }
  const { model, effects } = flags;
  if (flags.group) await forecastGroup(client, metadata, { model });
  else await forecastEach(client, metadata, { model, options: { effects } });
  client.close();
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
