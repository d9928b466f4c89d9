// A real authorization server on loopback: node provider.mjs PORT KEYS_FILE RESOURCE [CLIENT_ID]
// Anyone may register a client and log in under any name.
import { readFileSync } from "node:fs";
import Provider, { errors } from "oidc-provider";

const [port, keysFile, resource, clientId] = process.argv.slice(2);
const scopes = ["tools:echo", "tools:desk"];

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: JSON.parse(readFileSync(keysFile, "utf8")),
  scopes: ["openid", "offline_access", ...scopes],
  cookies: { keys: ["only-for-this-test"] },
  // A client may later ask for more than the scopes that it registered with.
  extraClientMetadata: {
    properties: ["scope"],
    validator: (_context, _key, _value, metadata) => void delete metadata.scope,
  },
  features: {
    registration: { enabled: true, ...(clientId && { idFactory: () => clientId }) },
    resourceIndicators: {
      enabled: true,
      useGrantedResource: () => true,
      getResourceServerInfo(_context, asked) {
        if (asked !== resource) throw new errors.InvalidTarget();
        return { scope: scopes.join(" "), accessTokenFormat: "jwt" };
      },
    },
  },
});
provider.on("grant.success", (context) => console.error(context.oidc.params.grant_type));
provider.listen(Number(port), "127.0.0.1");
