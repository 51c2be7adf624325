// oidc-provider on 127.0.0.1, with rotating refresh tokens. Run it in the folder of its ledger.
// Usage: node issuer.mjs PACKAGES PORT
//
// Each grant adds a line with its type to the file `ledger`. A login's access token lasts 3 s.

import { appendFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [packages, port] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(`${packages}/oidc-provider/lib/index.js`));

const provider = new Provider(`http://127.0.0.1:${port}`, {
  scopes: ["openid", "offline_access", "mcp"],
  rotateRefreshToken: true,
  ttl: { AccessToken: (context) => (context.oidc.params.grant_type === "refresh_token" ? 3600 : 3) },
  features: {
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ scope: "mcp", audience, accessTokenFormat: "jwt" }),
    },
  },
});
provider.on("grant.success", (context) => appendFileSync("ledger", `${context.oidc.params.grant_type}\n`));
provider.on("grant.error", (_, error) => appendFileSync("ledger", `${error.error}\n`));
provider.listen(Number(port), "127.0.0.1");
