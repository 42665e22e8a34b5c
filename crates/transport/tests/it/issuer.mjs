// npm's oidc-provider on a free loopback port, with a user who agrees to everything.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;
const keys = [generateKeyPairSync("rsa", { modulusLength: 2048 }), generateKeyPairSync("ec", { namedCurve: "P-256" })];
const provider = new Provider(issuer, {
  jwks: { keys: keys.map((pair) => pair.privateKey.export({ format: "jwk" })) },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: () => ({ scope: "mcp", accessTokenFormat: "jwt", jwt: { sign: { alg: process.env.ALG } } }),
    },
  },
});
const handle = provider.callback();
server.on("request", async (request, response) => {
  if (!request.url.startsWith("/interaction/")) return handle(request, response);
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "user", clientId: params.client_id });
  grant.addOIDCScope("offline_access");
  grant.addResourceScope(params.resource, "mcp");
  await provider.interactionFinished(request, response, {
    login: { accountId: "user" },
    consent: { grantId: await grant.save() },
  });
});
console.log(issuer);
