// Approves one email and rejects the next through the JavaScript SDK. Usage: node client.mjs SDK_FOLDER SERVER_URL
import { createRequire } from "node:module";

const [folder, apiUrl] = process.argv.slice(2);
const { Client } = createRequire(`${folder}/`)("@langchain/langgraph-sdk");
const client = new Client({ apiUrl, apiKey: null, defaultHeaders: { Authorization: "Bearer alice-token" } });

const { thread_id } = await client.threads.create();
const input = { messages: [{ role: "user", content: "email js-yes@example.com and js-no@example.com" }] };
let result = await client.runs.wait(thread_id, "agent", { input });
for (const decision of [{ type: "approve" }, { type: "reject", message: "Wrong person." }]) {
  const [{ id }] = result.__interrupt__;
  result = await client.runs.wait(thread_id, "agent", { command: { resume: { [id]: decision } } });
}
console.log(result.messages.at(-1).content);
