// A host on the official TypeScript client. It makes the tool call on each line of its input.
//
// Usage: NODE_PATH=node/node_modules node host.cjs COMMAND [ARG]...

const readline = require("node:readline");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { CreateMessageRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

const say = (message) => console.log(JSON.stringify(message));

async function main([command, ...args]) {
  const client = new Client({ name: "host", version: "1" }, { capabilities: { sampling: {} } });
  client.setRequestHandler(CreateMessageRequestSchema, ({ params }) => ({
    role: "assistant",
    model: "shouter",
    content: { type: "text", text: params.messages[0].content.text.toUpperCase() },
  }));
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  say({ tools: (await client.listTools()).tools.map((tool) => tool.name) });
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const onprogress = ({ progress }) => progress === 1 && say({ progress: true });
    try {
      const result = await client.callTool(JSON.parse(line), undefined, { onprogress });
      say({ text: result.content[0].text });
    } catch (error) {
      say({ error: error.message, data: error.data });
    }
  }
  await client.close();
}

main(process.argv.slice(2));
