// An official TypeScript client. It takes {sdk, era, command, steps} and prints one outcome a step.
const { sdk, era, command, steps } = JSON.parse(process.env.PLAN);
const [main, stdio] =
  sdk === 1
    ? ["@modelcontextprotocol/sdk/client/index.js", "@modelcontextprotocol/sdk/client/stdio.js"]
    : ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"];
const { Client } = await import(main);
const { StdioClientTransport } = await import(stdio);

const client = new Client({ name: "test", version: "1" }, era === "auto" ? { versionNegotiation: { mode: "auto" } } : {});
await client.connect(new StdioClientTransport({ command: command[0], args: command.slice(1), env: process.env }));

const outcomes = [];
for (const [method, params] of steps) {
  let progress = 0;
  const options = { onprogress: () => progress++ };
  const send = {
    "tools/list": () => client.listTools(),
    "tools/call": () => (sdk === 1 ? client.callTool(params, undefined, options) : client.callTool(params, options)),
    "prompts/get": () => client.getPrompt(params),
    "resources/read": () => client.readResource(params),
  }[method];
  outcomes.push(
    await send().then(
      (result) => ({ result, progress }),
      ({ code, data, message }) => ({ error: { code, data, message } }),
    ),
  );
}
await client.close();
console.log(JSON.stringify(outcomes));
