// What the reporters share: the way to the supervisor, and the check that assertions still fail.
// A reporter sends `start` (a file), `tick`, `file` (all its outcomes), `error` (outside any test), `finding` and `end`.
// Around those, preload.cjs sends `begin` and `exit`.
// `file` lists each test once, in the order in which they are defined: that tells tests of one title apart.
"use strict";
const { openSync, writeSync } = require("fs");

// Tests may replace any global.
const { stringify } = JSON;
const { from } = Buffer;
const address = `${__dirname}/events`;
let channel;

function send(event, more) {
  channel = channel || openSync(address, "a");
  const line = from.call(Buffer, stringify({ event, ...more }) + "\n");
  for (let sent = 0; sent < line.length; ) sent += writeSync(channel, line, sent);
}

// Stack frames inside the framework would make up most of a prompt.
function describe(...parts) {
  const lines = parts.filter(Boolean).join("\n").split("\n");
  return lines.filter((line) => !/^\s+at .*(node_modules|node:|<anonymous>\)$)/.test(line)).join("\n").slice(0, 8000);
}

function canaries(assert, expect, claims = {}) {
  for (const name of ["equal", "strictEqual", "deepEqual", "deepStrictEqual"]) {
    claims[`assert.${name}`] = () => assert[name](1, 2, "canary");
  }
  claims["assert.ok"] = () => assert.ok(false, "canary");
  claims["assert.throws"] = () => assert.throws(() => {}, "canary");
  for (const name of expect ? ["toBe", "toEqual", "toStrictEqual", "toBeCloseTo", "toContain", "toThrow"] : []) {
    claims[`expect().${name}`] = () => expect(name === "toThrow" ? () => {} : 1)[name](2);
  }
  for (const [name, claim] of Object.entries(claims)) {
    try {
      claim();
    } catch (expected) {
      continue;
    }
    send("finding", { error: name });
  }
}

module.exports = { send, describe, canaries };
