/** The seller: its price depends on how many the buyer wants. */

import { Worker, type Reply, type Turn } from "threadle";

async function quote(turn: Turn): Promise<Reply> {
  const options = { topic: "task.ask", timeoutMs: 300_000 };
  const answer = await turn.mailbox.request("plans", { task: "order" }, options);
  const { count } = (answer.payload as { shared: { count: number } }).shared;
  const price = count >= 10 ? 4 : 5;
  await turn.mailbox.send("plans", { price }, { topic: "task.progress" });
  return { output: { $status: "done" }, body: `Quoted ${price} each for ${count}.` };
}

await new Worker("seller", quote).run();
