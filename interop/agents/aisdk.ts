// An agent on the AI SDK, whose user agrees to every question. It prints each question, and the model's last words.
//
//   node aisdk.ts MODEL_URL MCP_URL TIMEOUT_MS PROMPT
import { createAnthropic } from "@ai-sdk/anthropic";
import { createMCPClient, ElicitationRequestSchema, type ElicitResult } from "@ai-sdk/mcp";
import { generateText, isStepCount, type ToolSet } from "ai";

const [modelURL, url, timeout, prompt]: string[] = process.argv.slice(2);

const client = await createMCPClient({ transport: { type: "http", url }, capabilities: { elicitation: {} } });
client.onElicitationRequest(ElicitationRequestSchema, ({ params }): ElicitResult => {
  console.log(`The user is asked: ${params.message}`);
  return { action: "accept", content: { confirm: true } };
});

const { text } = await generateText({
  model: createAnthropic({ baseURL: `${modelURL}/v1`, apiKey: "none" })("claude-sonnet-4-5"),
  tools: (await client.tools()) as ToolSet, // the two packages pin different versions of these types
  timeout: { toolMs: Number(timeout) },
  stopWhen: isStepCount(1000),
  prompt,
});
console.log(text);
await client.close();
