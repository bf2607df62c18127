// Two OpenID providers on loopback that share one signing key, so that their tokens differ only in the issuer.
// Signing in is a visit to the interaction's URL with `?user=NAME`.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const SCOPES = ["mcp", "deploy"];
const USERS = {
  ana: { scopes: ["mcp", "deploy"], groups: ["operators"], seconds: 3600 },
  bob: { scopes: ["mcp"], groups: ["operators"], seconds: 3600 },
  brief: { scopes: ["mcp"], groups: [], seconds: 1 },
  guest: { scopes: [], groups: [], seconds: 3600 },
};
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

async function signIn(provider, request, response) {
  const accountId = new URL(request.url, provider.issuer).searchParams.get("user");
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  for (const scope of SCOPES) {
    const verb = USERS[accountId].scopes.includes(scope) ? "add" : "reject";
    grant[`${verb}OIDCScope`](scope);
    grant[`${verb}ResourceScope`](params.resource, scope);
  }
  grant.addOIDCScope("openid offline_access");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

async function start() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const provider = new Provider(`http://127.0.0.1:${server.address().port}`, {
    jwks: { keys: [key] },
    cookies: { keys: [randomUUID()] },
    scopes: ["openid", "offline_access", ...SCOPES],
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    extraTokenClaims: (_, token) => ({ groups: USERS[token.accountId].groups }),
    ttl: { AccessToken: (_, token) => USERS[token.accountId].seconds },
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      resourceIndicators: {
        useGrantedResource: () => true,
        getResourceServerInfo: () => ({ scope: SCOPES.join(" "), accessTokenFormat: "jwt" }),
      },
    },
  });
  const answer = provider.callback();
  server.on("request", (request, response) =>
    request.url.startsWith("/interaction/") ? signIn(provider, request, response) : answer(request, response),
  );
  return provider.issuer;
}

console.log("issuers", await start(), await start());
