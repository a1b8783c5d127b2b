// Makes the TypeScript SDK's calls. It reads one a line, and answers with a line of JSON.
// Usage: node client.mjs SERVER, with the token in the data folder

import { createInterface } from "node:readline";
import { Client, workflowFromFile } from "../../../sdk/typescript/dist/index.js";

const client = new Client({ server: process.argv[2] });
const { plans, statuses } = client;
const owners = { client, plans, statuses, mailbox: client.mailbox("bench") };

function* calls() {
  for (const [name, owner] of Object.entries(owners)) {
    let type = Object.getPrototypeOf(owner);
    for (; type !== Object.prototype; type = Object.getPrototypeOf(type)) {
      for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(type))) {
        if (value && key !== "constructor") yield `${name}.${key}`;
      }
    }
  }
}

async function make([call, first]) {
  const names = { ...owners, file: workflowFromFile };
  const run = new Function(...Object.keys(names), `return (async () => ${call})()`);
  const result = await run(...Object.values(names));
  for await (const item of result?.[Symbol.asyncIterator] ? result : []) {
    if (first && item) break;
  }
  return "";
}

console.log(JSON.stringify([...calls()]));
for await (const line of createInterface(process.stdin)) {
  console.log(JSON.stringify(await make(JSON.parse(line)).catch(String)));
}
client.close();
