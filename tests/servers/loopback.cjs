// Keeps a Node server on 127.0.0.1, whatever host it asks for: `node --require ./loopback.cjs ...`.
// @ts-check
"use strict";

const net = require("node:net");

const LOOPBACK = "127.0.0.1";

/**
 * Rewrites the arguments of `listen`. A Unix socket has no host, so it is left alone.
 *
 * @param {any[]} given
 * @returns {any[]}
 */
function confined(given) {
  const [first, ...rest] = given;
  if (typeof first === "object" && first !== null) {
    return "port" in first ? [{ ...first, host: LOOPBACK }, ...rest] : given;
  }
  if (typeof first === "string" && Number.isNaN(Number(first))) {
    return given;
  }
  const port = typeof first === "function" ? 0 : Number(first ?? 0);
  return [{ port, host: LOOPBACK }, ...given.filter((item) => typeof item === "function")];
}

const listen = net.Server.prototype.listen;

/**
 * @this {net.Server}
 * @param {any[]} given
 * @returns {net.Server}
 */
net.Server.prototype.listen = function (...given) {
  return Reflect.apply(listen, this, confined(given));
};
