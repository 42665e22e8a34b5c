// An official TypeScript client. It makes each call of the plan, answers questions from `answers`, and prints what it saw.
const { sdk, era, command, calls, answers } = JSON.parse(process.env.PLAN);
const root = sdk === 1 ? "@modelcontextprotocol/sdk" : "@modelcontextprotocol/client";
const { Client } = await import(sdk === 1 ? `${root}/client/index.js` : root);
const { StdioClientTransport } = await import(sdk === 1 ? `${root}/client/stdio.js` : `${root}/stdio`);

const client = new Client(
  { name: "test", version: "1" },
  { capabilities: answers ? { elicitation: {} } : {}, versionNegotiation: { mode: era } },
);
const questions = [];
if (answers) {
  const method = sdk === 1 ? (await import(`${root}/types.js`)).ElicitRequestSchema : "elicitation/create";
  client.setRequestHandler(method, ({ params }) => {
    const action = answers[questions.push(params.message) - 1];
    return action === "accept" ? { action, content: {} } : { action };
  });
}
await client.connect(new StdioClientTransport({ command: command[0], args: command.slice(1), env: process.env }));

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const verdicts = [];
const results = [];
for (const call of calls) {
  try {
    results.push((await client.callTool(call)).content[0].text);
    verdicts.push("admitted");
  } catch (error) {
    verdicts.push(error.data?.reason ?? error.message);
  }
}
await client.close();
console.log(JSON.stringify({ tools, verdicts, results, questions }));
