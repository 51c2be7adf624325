// Lets `listen` on 127.0.0.1 bind before it returns, as it does with no host. Load it beside loopback.cjs.
//
// Node looks up any host first, even an address, and some of the conformance suite's scenarios
// ask for their port without waiting.
// @ts-check
"use strict";

const dns = require("node:dns");

const lookup = dns.lookup;

Object.assign(dns, {
  /** @param {any[]} given */
  lookup(...given) {
    const [address, options, found] = given;
    return address === "127.0.0.1" && options?.all
      ? found(null, [{ address, family: 4 }])
      : Reflect.apply(lookup, dns, given);
  },
});
